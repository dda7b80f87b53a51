//! What all of the daemon's tasks share, and the one way by which events get onto the bus.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use tagbus_reactor::{Outlet, Reactor};
use tagbus_salt::Event;
use tagbus_salt::internal::JobTag;
use tagbus_tokio::{Error, Filter, Tagged};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use crate::admission::HoldClock;
use crate::budget::Shares;
use crate::clients::Clients;
use crate::config::Policies;
use crate::endpoints::Endpoints;
use crate::fleet::{self, Bridge};
use crate::heap::Heap;
use crate::jobs::Jobs;
use crate::stats::Counters;
use crate::writer::{Intake, Room};
use crate::{Bus, Config, Scope};

/// A heavier event of the daemon's own takes room as a frame does.
const LIGHT_WEIGHT_MAX: usize = 16 << 10;

pub(crate) struct Hub {
    pub(crate) bus: Bus,
    pub(crate) config: Config,
    pub(crate) policies: Mutex<Policies>,
    pub(crate) reactor: Reactor,
    pub(crate) endpoints: Endpoints,
    pub(crate) shares: Shares,
    pub(crate) held: HoldClock,
    pub(crate) intake: Intake,
    /// An event that waits for the rules is in no budget, so only one large one does at a time.
    large_offer: tokio::sync::Mutex<()>,
    pub(crate) heap: Heap,
    pub(crate) clients: Clients,
    pub(crate) counters: Counters,
    pub(crate) jobs: Jobs,
    pub(crate) bridge: OnceLock<Bridge>,
    pub(crate) salts_view: Option<Filter<Event>>,
    pub(crate) stopping: CancellationToken,
    /// The time for stopping is running out, so no reader may hold writers any longer.
    pub(crate) hurrying: CancellationToken,
    /// The tasks that may yet publish, and those that only deliver.
    pub(crate) inbound: TaskTracker,
    pub(crate) outbound: TaskTracker,
}

impl Hub {
    pub(crate) fn start(endpoints: Endpoints, config: &Config) -> Result<Arc<Self>, crate::Error> {
        let shares = Shares::of(config);
        let bus = Bus::try_new(shares.limits(config))?;
        let way_back = Arc::new(OnceLock::new());
        let hub = Arc::new(Self {
            reactor: Reactor::new(&config.reactor, outlet(way_back.clone()))?,
            policies: Mutex::new(Policies::of(config)),
            held: HoldClock::default(),
            intake: Intake::new(&bus, &shares).expect("a new bus has room for a scope"),
            large_offer: tokio::sync::Mutex::default(),
            heap: Heap::new(config.budget),
            clients: Clients::default(),
            counters: Counters::new(),
            jobs: Jobs::new(config, endpoints.syndics),
            bridge: OnceLock::new(),
            salts_view: fleet::salts_view(config, &endpoints),
            stopping: CancellationToken::new(),
            hurrying: CancellationToken::new(),
            inbound: TaskTracker::new(),
            outbound: TaskTracker::new(),
            config: config.clone().without_rules(),
            bus,
            endpoints,
            shares,
        });
        _ = way_back.set(Arc::downgrade(&hub));
        Ok(hub)
    }

    /// Publishes an event whose tag Salt can carry, waiting while there is no room for it.
    /// `room` is what its frame had reserved.
    pub(crate) async fn publish(
        self: &Arc<Self>,
        scope: &Scope,
        event: Event,
        room: Room,
    ) -> Result<(), Error> {
        let for_rules = self.reactor.is_listening().then(|| event.clone());
        let is_large = for_rules.is_some() && room.reservation.is_some();
        let _turn = if is_large { Some(self.large_offer.lock().await) } else { None };
        self.publish_to_readers(scope, event, room).await?;
        if let Some(event) = for_rules {
            self.reactor.offer(event).await;
        }
        Ok(())
    }

    /// Publishes an event that did not come as a frame, and so has yet to take its room.
    pub(crate) async fn publish_whole(
        self: &Arc<Self>,
        scope: &Scope,
        event: Event,
    ) -> Result<(), String> {
        let room = self.room_for(scope, &event).await?;
        self.publish(scope, event, room).await.map_err(|error| error.to_string())
    }

    async fn publish_to_readers(
        self: &Arc<Self>,
        scope: &Scope,
        event: Event,
        room: Room,
    ) -> Result<(), Error> {
        self.counters.note_event(&event);
        let of_job =
            (self.config.job_done && JobTag::parse(event.tag()).is_some()).then(|| event.clone());
        // The rest of `room` is its turn, which ends only once the event is in the store.
        let sending = match room.reservation {
            Some(reservation) => reservation.send(event),
            None => scope.send(event),
        };
        self.admit(sending.deadline(None)).await.map_err(|refused| refused.error)?;
        if let Some(event) = &of_job
            && let Some(tag) = JobTag::parse(event.tag())
        {
            self.jobs.see(tag, event.payload());
        }
        Ok(())
    }

    /// Says that an event has not reached the bus, so that no job calls a minion missing.
    pub(crate) fn note_gap(&self) {
        self.reactor.note_gap();
        self.jobs.note_gap();
    }

    /// Whether the `[[limit]]`s let an event from outside in.
    pub(crate) fn lets_in(&self, event: &Event, source: &dyn std::fmt::Display) -> bool {
        let is_let_in = self.reactor.admit(event, source);
        if let (false, Some(tag)) = (is_let_in, JobTag::parse(event.tag())) {
            self.jobs.note_dropped(tag.jid());
        }
        is_let_in
    }

    pub(crate) async fn end_jobs(self: Arc<Self>, scope: Scope) {
        loop {
            let done = self.jobs.next_done().await;
            if let Err(error) = self.publish_whole(&scope, done.clone()).await {
                warn!(tag = done.tag(), "a job gets no done event: {error}");
            }
        }
    }

    /// An event that the daemon has made may be large, so it is held to the limits of a frame.
    async fn room_for(&self, scope: &Scope, event: &Event) -> Result<Room, String> {
        let mut room = Room::default();
        if event.payload().as_msgpack().len() > self.config.frame_len_max() {
            return Err("it would be larger than max_frame".into());
        } else if event.weight() > LIGHT_WEIGHT_MAX {
            room.grow_to(event.weight(), self, scope).await.map_err(|error| error.to_string())?;
        }
        Ok(room)
    }
}

/// The rules publish in turn, so that however many are held back, they take one scope.
fn outlet(hub: Arc<OnceLock<Weak<Hub>>>) -> Outlet {
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    Outlet::Local(Box::new(move |event| {
        let (hub, turn) = (hub.get().and_then(Weak::upgrade), turn.clone());
        Box::pin(async move {
            let (hub, _turn) = (hub.ok_or("the daemon has stopped")?, turn.lock().await);
            let scope = hub.bus.scope("reactor").map_err(|error| error.to_string())?;
            let room = hub.room_for(&scope, &event).await?;
            hub.publish_to_readers(&scope, event, room).await.map_err(|error| error.to_string())
        })
    }))
}
