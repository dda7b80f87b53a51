//! Code that has to keep compiling, for what a listing cannot see: which types may cross threads,
//! and that no trait gains a required method and no plain struct a field.

use tagbus_salt::client::{self, Feed, Master, Order, Run};
use tagbus_salt::{Data, Decoder, Event, Summary};
use tagbus_tokio::raw::{Heap, Router};
use tagbus_tokio::{
    Delivery, Error, Filter, Label, Limits, LoopBreaker, Occupant, Refused, Regex, Reply, Runaway,
    Tokio, Usage,
};

macro_rules! assert_shared {
    ($($type:ty),* $(,)?) => {$(
        const _: fn() = || {
            fn is_shared<T: Send + Sync + Unpin + 'static>() {}
            is_shared::<$type>();
        };
    )*};
}

macro_rules! assert_handles_shared {
    ($($adapter:ident)::+) => {
        assert_shared!(
            $($adapter)::+::Bus,
            $($adapter)::+::Gather,
            $($adapter)::+::Periodic,
            $($adapter)::+::Reservation,
            $($adapter)::+::Scope,
            $($adapter)::+::Sending,
            $($adapter)::+::Subscription,
            $($adapter)::+::Tick,
            $($adapter)::+::Timer,
            $($adapter)::+::Wait,
        );
    };
}

assert_handles_shared!(tagbus_std);
assert_handles_shared!(tagbus_std::simulated);
assert_handles_shared!(tagbus_tokio);
assert_shared!(tagbus_std::StartError, tagbus_tokio::StartError, tagbus_tokio::link::Link);
assert_shared!(Router<Event, Heap>, Filter<Event>, Label, Limits, LoopBreaker, Regex);
assert_shared!(
    Delivery<Event>,
    Reply<Event>,
    Error,
    Refused<Event>,
    Runaway<Event>,
    Occupant,
    Usage
);
assert_shared!(Data, Decoder, Summary, Master, Feed, Order, Run<Tokio<Event>>, client::Error);

/// Every future can go into `tokio::spawn`.
const _: fn(tagbus_tokio::Scope<Event>, Master, Order) = |scope, mut master, order| {
    fn is_send(_: impl Future + Send + 'static) {}
    is_send(async move {
        let mut events = scope.subscribe("a", 1)?;
        _ = (events.recv().await, events.recv_many(&mut Vec::new(), 1).await);
        _ = scope.gather("a", ["b"], None)?.next().await;
        _ = scope.every(std::time::Duration::MAX)?.tick().await;
        _ = scope.run(scope.reserve(1))?.await;
        let mut feed = master.feed(&[], client::Start::Now).await?;
        _ = (feed.next().await, feed.run(&scope, drop).await, master.fire(&[]).await);
        master.run(&scope, &order).await?.next().await
    });
};

const _: fn() = || {
    use tagbus_tokio::{Cause, Gauge, Pool, Position, Quantity};

    let root = Position { epoch: 0, sequence: 0 };
    _ = (Cause { root, depth: 0 }, Gauge { used: 0, peak: 0, capacity: 0 });
    _ = Refused { error: Error::Full { pool: Pool::Waits, capacity: 0 }, event: () };
    _ = Error::OverQuota { pool: Pool::Waits, quota: 0 };
    _ = (
        Error::TooLarge { what: Quantity::Weight, size: 0, max: 0 },
        Error::Zero { what: Quantity::Runs },
    );
};

/// The least that an implementation of each open trait has.
#[allow(dead_code, reason = "it is only compiled")]
mod implementations {
    use tagbus_core::adapter::{BusState, Launch};
    use tagbus_core::link::Portable;
    use tagbus_core::raw::Heap;
    use tagbus_core::roster::IntoRoster;
    use tagbus_core::{
        Cause, Caused, Clock, HashRoster, Host, Instant, Limits, LimitsError, Tagged, Weigh,
    };

    #[derive(Clone)]
    struct Mine;

    impl Tagged for Mine {
        fn tag(&self) -> &str {
            ""
        }
    }

    impl Weigh for Mine {
        fn heap_bytes(&self) -> usize {
            0
        }
    }

    impl Caused for Mine {
        fn cause(&self) -> Option<Cause> {
            None
        }

        fn set_cause(&mut self, _: Cause) {}
    }

    impl Portable for Mine {
        fn bytes(&self) -> &[u8] {
            &[]
        }

        fn from_parts(_: &str, _: &[u8]) -> Option<Self> {
            None
        }
    }

    impl Clock for Mine {
        const TICKS_PER_SECOND: u32 = 1;

        fn ticks() -> u64 {
            0
        }
    }

    impl IntoRoster<Mine> for Mine {
        type Roster = HashRoster<Mine>;

        fn into_roster(self) -> Self::Roster {
            HashRoster::new()
        }
    }

    #[derive(Clone)]
    struct OneThread(std::rc::Rc<std::cell::RefCell<BusState<Mine, Heap>>>);

    impl Host for OneThread {
        type Event = Mine;
        type Storage = Heap;

        const TICKS_PER_SECOND: u32 = 1;

        fn now(&self) -> Instant {
            Instant::ZERO
        }

        fn lock<R>(&self, work: impl FnOnce(&mut BusState<Mine, Heap>) -> R) -> R {
            work(&mut self.0.borrow_mut())
        }
    }

    impl Launch for OneThread {
        type Error = LimitsError;

        fn launch(limits: Limits) -> Result<Self, LimitsError> {
            Ok(Self(std::rc::Rc::new(BusState::with_limits(limits)?.into())))
        }
    }
}
