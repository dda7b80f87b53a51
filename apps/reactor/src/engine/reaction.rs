//! The task of one reaction.
//!
//! It reads its subscription whether or not it is busy, so that events which fail its condition
//! take no place in its queue.

use std::sync::Arc;
use std::time::Duration;

use tagbus_core::{Delivery, Error, Overflow, Queue, RecvError, Subscription, Tagged};
use tagbus_salt::{Event, TagPattern};
use tokio::sync::watch;
use tokio::task::coop::{consume_budget, unconstrained};

use super::backlog::Backlog;
use super::runs::{Held, Runs};
use super::{Task, World};
use crate::chain::Chain;
use crate::config::ReactionSpec;
use crate::template::Context;
use crate::trigger::{self, Trigger};

const KEY_LEN_MAX: usize = 4096;

/// With this much that a rule has yet to look at, publishers wait for it.
pub(super) const UNREAD_EVENTS_MAX: usize = 64;
const UNREAD_BYTES_MAX: usize = 256 << 10;

struct Reacting<W: World> {
    spec: Arc<ReactionSpec>,
    events: Subscription<W::Host>,
    backlog: Backlog<Held<W::Host>>,
    runs: Runs<W>,
}

pub(super) fn start<W: World>(
    runs: Runs<W>,
    mut specs: watch::Receiver<Arc<ReactionSpec>>,
) -> Result<Task, Error> {
    let spec = specs.borrow_and_update().clone();
    let events = subscribe(&runs, &spec)?;
    Ok(Box::pin(Reacting { spec, events, backlog: Backlog::new(), runs }.run(specs)))
}

fn subscribe<W: World>(
    runs: &Runs<W>,
    spec: &ReactionSpec,
) -> Result<Subscription<W::Host>, Error> {
    let queue = Queue::new(UNREAD_EVENTS_MAX).bytes(UNREAD_BYTES_MAX).overflow(Overflow::Hold);
    runs.scope.subscribe(Vec::from_iter(spec.patterns.iter().map(TagPattern::as_pattern)), queue)
}

impl<W: World> Reacting<W> {
    async fn run(mut self, mut specs: watch::Receiver<Arc<ReactionSpec>>) {
        while let Ok(is_outdated) = specs.has_changed() {
            // Nothing begins under a rule that a reload has changed or removed.
            let wake_at = if is_outdated { None } else { self.start_what_is_due() };
            // Runs come first, so that the queue grows only while they are really waiting. For the same
            // reason this task's turn may end between runs, but not in the middle of a run.
            tokio::select! {
                biased;
                () = unconstrained(self.runs.progress(&self.spec.rule, wake_at)) => {}
                changed = specs.changed() => match changed {
                    Ok(()) => self.change(specs.borrow_and_update().clone()),
                    Err(_) => break,
                },
                next = self.events.recv() => match next {
                    Err(RecvError::Ended(_)) => break,
                    next => self.receive(next),
                },
            }
            consume_budget().await;
        }
        self.receive_all();
        for (held, _) in self.backlog.take_all() {
            self.runs.lose(&self.spec.rule, 1, self.runs.engine.why_removed(), Some(&held.chain));
        }
        self.runs.end(&self.spec.rule).await;
    }

    fn receive(&mut self, next: Result<Delivery<Trigger>, RecvError>) {
        match next {
            Ok(trigger) if trigger::is_report(trigger.tag()) && !self.wants(trigger.tag()) => {}
            Ok(trigger) => {
                let engine = self.runs.engine.clone();
                self.take(trigger.event.event(), false, || engine.chain_of(&trigger));
            }
            Err(_) => {}
        }
    }

    fn receive_all(&mut self) {
        while let Some(next) =
            self.events.try_recv().transpose().filter(|it| !matches!(it, Err(RecvError::Ended(_))))
        {
            self.receive(next);
        }
    }

    /// A report is only for a pattern that asks for it by name.
    fn wants(&self, tag: &str) -> bool {
        let is_report = trigger::is_report(tag);
        (self.spec.patterns.iter())
            .any(|it| it.as_pattern().matches(tag) && (!is_report || it.text().contains("tagbus")))
    }

    fn take(&mut self, event: &Event, has_settled: bool, chain: impl FnOnce() -> Chain) {
        let (key, problem) = match self.screen(event) {
            Ok(None) => return,
            Ok(Some(key)) => (key, None),
            Err(problem) => (String::new(), Some(problem)),
        };
        let (spec, chain) = (&self.spec, chain());
        let debounce = spec.debounce.filter(|_| problem.is_none() && !has_settled);
        if self.backlog.len() >= spec.queue
            && !(debounce.is_some() && self.backlog.is_settling(&key))
        {
            return self.runs.lose(
                &spec.rule,
                1,
                "its queue is full; raise `queue`, or the `concurrency` or `rate` that holds it up",
                Some(&chain),
            );
        }
        let Some(_room) = self.runs.reserve(Trigger::weight_of(event) + 2 * key.len()) else {
            return self.runs.lose(
                &spec.rule,
                1,
                "it has its share of the reactor's budget",
                Some(&chain),
            );
        };
        let held = Held { event: event.clone(), chain, problem, _room };
        match debounce {
            Some(quiet) => {
                let due = self.runs.engine.now().saturating_add(quiet);
                self.runs.account.counts().debounced +=
                    u64::from(self.backlog.settle(key, due, held));
            }
            None => self.backlog.push(held),
        }
    }

    /// If it passes the condition, what it is debounced by.
    fn screen(&self, event: &Event) -> Result<Option<String>, String> {
        let ReactionSpec { when, debounce_by, .. } = &*self.spec;
        if when.is_none() && debounce_by.is_none() {
            return Ok(Some(String::new()));
        }
        let context = Context::of(event);
        if let Some(when) = when
            && !when.holds(&context)?
        {
            return Ok(None);
        }
        match debounce_by.as_ref().map(|by| by.key(&context)).transpose()?.unwrap_or_default() {
            key if key.len() > KEY_LEN_MAX => {
                Err(format!("its debounce_by is longer than {KEY_LEN_MAX} bytes"))
            }
            key => Ok(Some(key)),
        }
    }

    /// Returns when to look again.
    fn start_what_is_due(&mut self) -> Option<Duration> {
        let ReactionSpec { rule, rate, debounce, .. } = &*self.spec;
        let now = if rate.is_some() || debounce.is_some() {
            self.runs.engine.now()
        } else {
            Duration::ZERO
        };
        self.backlog.advance(now);
        while self.runs.has_room(rule)
            && let Some(held) = self.backlog.pop(*rate, now)
        {
            match held.chain.follow(&rule.name) {
                Ok(chain) => {
                    self.backlog.passed(rate.filter(|_| held.problem.is_none()), now);
                    self.runs.start(rule, Held { chain, ..held });
                }
                Err(stop) => {
                    self.runs.account.counts().stopped += 1;
                    if let Some(stop) = stop {
                        self.runs.report_stop(stop, &held.chain);
                    }
                }
            }
        }
        self.runs.account.counts().queued = self.backlog.len();
        self.backlog.next_due(*rate, now)
    }

    /// Its runs go on as they began. What waits is kept, if the rule as it is now wants it.
    fn change(&mut self, spec: Arc<ReactionSpec>) {
        self.receive_all();
        match subscribe(&self.runs, &spec) {
            Ok(events) => (self.events, self.spec) = (events, spec),
            Err(error) => return tracing::error!("{} stays as it was: {error}", spec.rule),
        }
        for (held, is_ready) in self.backlog.take_all() {
            let Held { event, chain, _room, .. } = held;
            drop(_room);
            if self.wants(event.tag()) {
                self.take(&event, is_ready, || chain);
            }
        }
    }
}
