//! The reactor on the daemon's bus. It is one more reader, so no writer waits for a rule until
//! the rules' part of the store is full.

use std::fmt::Display;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tagbus_reactor::{Options, Outlet, Reactor};
use tagbus_salt::Event;
use tagbus_salt::internal::JobTag;
use tagbus_service::lock;
use tagbus_tokio::{Overflow, Pattern, Queue, QueueStats, StartError};
use tokio::time::sleep;
use tracing::error;

use crate::bus::{Bus, Scope, Sending, Subscription};
use crate::inlet::Inlet;

/// Before each event of a loop, while some reader is behind.
const LOOP_PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Rules {
    pub(crate) reactor: Reactor,
    pub(crate) inlet: Arc<Inlet>,
    tap: Arc<Tap>,
}

/// The rules' place on the bus. They take none until they need it.
struct Tap {
    bus: Bus,
    scope: OnceLock<Scope>,
    events: Mutex<Option<Subscription>>,
    /// The rules publish in turn, so that however many are held back, they take one wait.
    turn: tokio::sync::Mutex<()>,
}

impl Tap {
    fn scope(&self) -> &Scope {
        self.scope.get_or_init(|| self.bus.scope("reactor").expect("one is kept for it"))
    }

    /// The reactor shows its own events to the rules by itself, with their chains.
    fn keep_out(&self, sending: Sending) -> Sending {
        lock(&self.events).iter().fold(sending, Sending::except)
    }
}

impl Rules {
    pub(crate) fn new(bus: Bus, inlet: Arc<Inlet>, options: &Options) -> Result<Self, StartError> {
        let (scope, events, turn) = Default::default();
        let tap = Arc::new(Tap { bus, scope, events, turn });
        let way_out = (inlet.clone(), tap.clone());
        let outlet = Outlet::Local(Box::new(move |event, is_in_loop| {
            let (inlet, tap) = way_out.clone();
            Box::pin(async move {
                // A loop can fire faster than any reader reads, and would bury all other events.
                if is_in_loop && Arc::strong_count(&inlet.intake.clock.readers_behind) > 1 {
                    sleep(LOOP_PAUSE).await;
                }
                let _turn = tap.turn.lock().await;
                inlet.publish_whole(tap.scope(), event, |it| tap.keep_out(it)).await
            })
        }));
        Ok(Self { reactor: Reactor::new(options, outlet)?, inlet, tap })
    }

    /// Subscribes, if any rule has come to need events. So many may wait, of so many bytes.
    pub(crate) fn listen(self: &Arc<Self>, (events, bytes): (usize, usize)) {
        if !self.reactor.is_listening() || lock(&self.tap.events).is_some() {
            return;
        }
        let queue = Queue::new(events).bytes(bytes).overflow(Overflow::Hold);
        match self.tap.scope().subscribe(Pattern::ALL, queue) {
            Ok(events) => *lock(&self.tap.events) = Some(events),
            Err(problem) => return error!("no reaction can see events: {problem}; reload again"),
        }
        let rules = self.clone();
        tokio::spawn(async move {
            let mut next = |cx: &mut std::task::Context<'_>| {
                lock(&rules.tap.events).as_mut().expect("it stays").poll_recv(cx)
            };
            while let Ok(delivery) = poll_fn(&mut next).await {
                rules.reactor.offer(delivery.event).await;
            }
        });
    }

    /// The events that the rules have yet to be shown.
    pub(crate) fn backlog(&self) -> QueueStats {
        lock(&self.tap.events).as_ref().and_then(Subscription::stats).unwrap_or_default()
    }

    /// Says that an event has not reached the bus, so that no job calls a minion missing.
    pub(crate) fn note_gap(&self) {
        self.reactor.note_gap();
        self.inlet.jobs.iter().for_each(|jobs| jobs.note_gap());
    }

    /// Whether the `[[limit]]`s let an event from outside in.
    pub(crate) fn lets_in(&self, event: &Event, source: &dyn Display) -> bool {
        let is_let_in = self.reactor.admit(event, source);
        if !is_let_in
            && let Some((jobs, tag)) = self.inlet.jobs.as_ref().zip(JobTag::parse(event.tag()))
        {
            jobs.note_dropped(tag.jid());
        }
        is_let_in
    }
}
