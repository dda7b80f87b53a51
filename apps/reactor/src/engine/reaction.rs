//! The task of one reaction.
//!
//! It reads its subscription whether or not it is busy, so that events which fail its condition
//! take no place in its queue. One that cannot go there at once waits in the inbox: for a costly
//! condition, or while the rule has `credit`, for room.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tagbus_core::{
    Delivery, Error, Host, Overflow, Queue, RecvError, Reservation, Subscription, Tagged,
};
use tagbus_salt::{Event, TagPattern};
use tokio::sync::watch;
use tokio::task::coop::{consume_budget, unconstrained};

use super::account::bytes_in;
use super::backlog::Backlog;
use super::runs::{Held, OVER_SHARE, Runs, Task};
use super::{Engine, UNREAD_EVENTS_MAX, World};
use crate::action::Action;
use crate::chain::Chain;
use crate::config::ReactionSpec;
use crate::template::{Context, Cost, Expression};
use crate::trigger::{self, Trigger};

const KEY_LEN_MAX: usize = 4096;
const UNREAD_BYTES_MAX: usize = 256 << 10;
const INBOX_MAX: usize = 10_000;

/// How often it asks again for room that other rules have.
const RETRY: Duration = Duration::from_millis(10);

const QUEUE_FULL: &str =
    "its queue is full; raise `queue`, or the `concurrency` or `rate` that holds it up";
const TOO_SLOW: &str = "it cannot keep up; narrow its patterns, or simplify its condition";

/// If an event passes the condition, what it is debounced by.
type Verdict = Result<Option<String>, String>;

struct Arrival<H: Host> {
    event: Event,
    chain: Chain,
    has_settled: bool,
    verdict: Option<Verdict>,
    room: Option<Reservation<H>>,
}

struct Reacting<W: World> {
    spec: Arc<ReactionSpec>,
    events: Subscription<W::Host>,
    inbox: VecDeque<Arrival<W::Host>>,
    /// Of the first in the inbox.
    screening: Option<BoxFuture<'static, Verdict>>,
    backlog: Backlog<Held<W::Host>>,
    runs: Runs<W>,
}

pub(super) fn start<W: World>(
    runs: Runs<W>,
    mut specs: watch::Receiver<Arc<ReactionSpec>>,
) -> Result<Task, Error> {
    let spec = specs.borrow_and_update().clone();
    let events = subscribe(&runs, &spec)?;
    let (inbox, backlog) = (VecDeque::new(), Backlog::new());
    Ok(Box::pin(Reacting { spec, events, inbox, screening: None, backlog, runs }.run(specs)))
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
            let wake_at = if is_outdated { None } else { self.advance() };
            let paused_until = self.is_full().then(|| self.retry_time()).flatten();
            let wake_at = wake_at.into_iter().chain(paused_until).min();
            // Runs come first, so that the queue grows only while they are really waiting. For the same
            // reason this task's turn may end between runs, but not in the middle of a run.
            tokio::select! {
                biased;
                () = unconstrained(self.runs.progress(&self.spec.rule, wake_at)) => {}
                changed = specs.changed() => match changed {
                    Ok(()) => self.change(specs.borrow_and_update().clone()),
                    Err(_) => break,
                },
                Some(verdict) = async { Some(self.screening.as_mut()?.await) } => {
                    (self.inbox[0].verdict, self.screening) = (Some(verdict), None);
                    self.runs.credit.earn(false);
                }
                next = self.events.recv(), if paused_until.is_none() => match next {
                    Err(RecvError::Ended(_)) => break,
                    next => self.receive(next),
                },
            }
            consume_budget().await;
        }
        self.receive_all();
        for (_, _, chain) in self.take_all() {
            self.runs.lose(&self.spec.rule, 1, self.runs.engine.why_removed(), Some(&chain));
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

    fn wants(&self, tag: &str) -> bool {
        self.spec.patterns.iter().any(|pattern| trigger::asks_for(pattern, tag))
    }

    fn take(&mut self, event: &Event, has_settled: bool, chain: impl FnOnce() -> Chain) {
        let ReactionSpec { when, debounce_by, .. } = &*self.spec;
        let cost: Cost = when.iter().chain(debounce_by).map(Expression::cost).sum();
        let verdict =
            (cost == Cost::default() || cost.is_light(event)).then(|| screen(&self.spec, event));
        if verdict == Some(Ok(None)) {
            return;
        } else if self.is_full() && self.retry_time().is_none() {
            return self.runs.lose(&self.spec.rule, 1, TOO_SLOW, Some(&chain()));
        }
        let room = self.runs.reserve(Trigger::weight_of(event));
        self.inbox.push_back(Arrival {
            event: event.clone(),
            chain: chain(),
            has_settled,
            verdict,
            room,
        });
        self.empty_inbox();
    }

    fn is_full(&mut self) -> bool {
        let len = self.inbox.len();
        let Some(last) = self.inbox.back_mut() else { return false };
        last.room = last.room.take().or_else(|| self.runs.reserve(Trigger::weight_of(&last.event)));
        last.room.is_none() || len >= INBOX_MAX
    }

    /// When to look again at what is waiting for room, unless the rule may keep nothing waiting.
    fn retry_time(&mut self) -> Option<Duration> {
        let now = self.runs.engine.now();
        let end = self.runs.credit.lasts_until(now)?;
        Some(if self.runs.is_idle() { end.min(now + RETRY) } else { end })
    }

    /// Moves events on to the queue, in their order. Returns when to try again.
    fn empty_inbox(&mut self) -> Option<Duration> {
        while let Some(mut first) = self.inbox.pop_front() {
            let spec = self.spec.clone();
            let (key, problem) = match &first.verdict {
                Some(Ok(None)) => continue,
                Some(Ok(Some(key))) => (key.clone(), None),
                Some(Err(problem)) => (String::new(), Some(problem.clone())),
                None => {
                    let event = first.event.clone();
                    self.screening.get_or_insert_with(|| {
                        Box::pin(Engine::<W>::aside(false, move || screen(&spec, &event)))
                    });
                    self.inbox.push_front(first);
                    return None;
                }
            };
            let debounce = spec.debounce.filter(|_| problem.is_none() && !first.has_settled);
            let has_place = self.backlog.len() < spec.queue
                || debounce.is_some() && self.backlog.is_settling(&key);
            let weight = Trigger::weight_of(&first.event);
            let room = has_place
                .then(|| first.room.take().or_else(|| self.runs.reserve(weight)))
                .flatten();
            let Some(mut room) = room else {
                // A loop's own events must not wait, since it could only be for themselves.
                let waits_only_for_processor =
                    spec.rule.actions.iter().all(|it| matches!(it, Action::Fire { .. }))
                        && spec.rate.is_none()
                        && spec.debounce.is_none()
                        && !first.chain.has_cycle()
                        && weight <= bytes_in(&self.runs.engine.budget).capacity / 2;
                if let Some(time) = waits_only_for_processor.then(|| self.retry_time()).flatten() {
                    self.inbox.push_front(first);
                    return Some(time);
                }
                self.runs.lose(
                    &spec.rule,
                    1,
                    if has_place { OVER_SHARE } else { QUEUE_FULL },
                    Some(&first.chain),
                );
                continue;
            };
            if !key.is_empty() && room.try_grow(2 * key.len()).is_err() {
                self.runs.lose(&spec.rule, 1, OVER_SHARE, Some(&first.chain));
                continue;
            }
            let held = Held { event: first.event, chain: first.chain, problem, room };
            match debounce {
                Some(quiet) => {
                    let due = self.runs.engine.now().saturating_add(quiet);
                    self.runs.account.counts().debounced +=
                        u64::from(self.backlog.settle(key, due, held));
                }
                None => self.backlog.push(held),
            }
        }
        None
    }

    /// Returns when to look again.
    fn advance(&mut self) -> Option<Duration> {
        if !self.inbox.is_empty() {
            self.start_what_is_due();
        }
        let retry = self.empty_inbox();
        let due = self.start_what_is_due();
        self.runs.account.counts().queued = self.backlog.len() + self.inbox.len();
        if self.inbox.is_empty() && self.backlog.len() == 0 {
            self.inbox.shrink_to(1);
            self.runs.credit.earn(true);
        }
        due.into_iter().chain(retry).min()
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
        self.backlog.next_due(*rate, now)
    }

    /// Its runs go on as they began. What waits is kept, if the rule as it is now wants it.
    fn change(&mut self, spec: Arc<ReactionSpec>) {
        self.receive_all();
        match subscribe(&self.runs, &spec) {
            Ok(events) => (self.events, self.spec) = (events, spec),
            Err(error) => return tracing::error!("{} stays as it was: {error}", spec.rule),
        }
        for (event, has_settled, chain) in self.take_all() {
            if self.wants(event.tag()) {
                self.take(&event, has_settled, || chain);
            }
        }
    }

    /// All that waits, oldest first, and whether each has had its quiet spell.
    fn take_all(&mut self) -> Vec<(Event, bool, Chain)> {
        self.screening = None;
        let queued = self.backlog.take_all().map(|(it, is_ready)| (it.event, is_ready, it.chain));
        queued.chain(self.inbox.drain(..).map(|it| (it.event, it.has_settled, it.chain))).collect()
    }
}

fn screen(ReactionSpec { rule, when, debounce_by, .. }: &ReactionSpec, event: &Event) -> Verdict {
    if matches!(&rule.actions[0], Action::Sls(entry) if !entry.answers(event.tag())) {
        return Ok(None);
    } else if when.is_none() && debounce_by.is_none() {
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
