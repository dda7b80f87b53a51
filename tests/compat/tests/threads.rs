//! Which types may cross threads. The listings leave that out, so it is compiled here.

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
