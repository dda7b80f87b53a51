//! One job on a bus: a subscription that feeds its tracker.

use std::borrow::Borrow;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tagbus_core::{
    Bus, Deadline, Delivery, Ended, Host, Instant, Pattern, Priority, Queue, RecvError, Reply,
    Scope, Subscription, Timer,
};

use super::error::JobError;
use super::facts::JobData;
use super::summary::Summary;
use super::tag::JobTag;
use super::tracker::{Ending, Syndics, Tracker};
use crate::data::Event;

type Predicate = dyn Fn(&Event) -> bool + Send + Sync;

/// Follows one job. Its unread events hold publishers back rather than be evicted, so read it or drop it.
pub struct Job<H: Host> {
    /// For what its owner knows beside the events.
    pub tracker: Tracker,
    bus: Bus<H>,
    events: Subscription<H>,
    /// For a job that has all its returns, and waits in case more minions are listed.
    settling: Timer<H>,
    is_visible: Option<Box<Predicate>>,
    /// How old the announcement was when it was read, as from history.
    head_start: Duration,
    /// When it was read to its end, and how.
    ended: Option<(Duration, Ending)>,
}

impl<H: Host<Event: Borrow<Event>>> Job<H> {
    /// For a job that the caller is about to publish. It listens until it is [ended](Self::end).
    ///
    /// # Errors
    /// If the bus has no room.
    pub fn to_publish(scope: &Scope<H>, jid: &str, syndics: Syndics) -> Result<Self, JobError> {
        let events = match syndics {
            Syndics::None => {
                scope.subscribe(Pattern::prefix(&JobTag::prefix(jid)), Queue::SHARED)?
            }
            _ => subscribe_to_all(scope, jid, Queue::SHARED)?,
        };
        Self::around(scope, Tracker::new(jid, syndics), events)
    }

    /// For a job that someone else has started. It listens from where `queue` starts until `deadline`.
    ///
    /// # Errors
    /// If the bus has no room.
    pub fn watch(
        scope: &Scope<H>,
        tracker: Tracker,
        queue: Queue,
        deadline: impl Into<Deadline>,
    ) -> Result<Self, JobError> {
        let events = subscribe_to_all(scope, tracker.jid(), queue)?;
        events.set_deadline(deadline);
        Self::around(scope, tracker, events)
    }

    fn around(
        scope: &Scope<H>,
        tracker: Tracker,
        events: Subscription<H>,
    ) -> Result<Self, JobError> {
        // It fails only if the deadline has passed, and then there is nothing to protect.
        _ = events.set_priority(Priority::Protected);
        Ok(Self {
            tracker,
            bus: scope.bus().clone(),
            events,
            settling: scope.timer(None)?,
            is_visible: None,
            head_start: Duration::ZERO,
            ended: None,
        })
    }

    /// Treats the other events as missed.
    pub fn see_only(&mut self, is_visible: impl Fn(&Event) -> bool + Send + Sync + 'static) {
        self.is_visible = Some(Box::new(is_visible));
    }

    /// Lets its unread events be evicted, for a reader that must not hold publishers back.
    pub fn unprotect(&self) {
        _ = self.events.set_priority(Priority::Normal);
    }

    /// Stops listening. What has come can still be read.
    pub fn end(&self) {
        self.events.set_deadline(Duration::ZERO);
    }

    /// The time that its tracker goes by.
    pub fn now(&self) -> Duration {
        self.bus.between(Instant::ZERO, self.bus.now())
    }

    /// Waits for the next return that is its minion's first. `None` is the end of the job.
    ///
    /// # Errors
    /// If too many minions return without an announcement.
    ///
    /// # Cancel safety
    /// A return is counted only in the poll that gives it.
    pub async fn next(&mut self) -> Result<Option<Reply<H::Event>>, JobError> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Reply<H::Event>>, JobError>> {
        while self.ended.is_none() {
            let next = match self.events.try_recv().transpose() {
                Some(next) => next,
                // Only now, since what is queued may list more minions.
                None if self.poll_over(cx).is_ready() => Err(RecvError::Ended(Ended::TimedOut)),
                None => ready!(self.events.poll_recv(cx)),
            };
            match next {
                Ok(event) => {
                    if let Some(reply) = self.take(event)? {
                        return Poll::Ready(Ok(Some(reply)));
                    }
                }
                Err(RecvError::Gap(_)) => self.tracker.miss(),
                Err(RecvError::Ended(reason)) => {
                    let ending =
                        if reason == Ended::TimedOut { Ending::Waited } else { Ending::CutShort };
                    // A slow reader has not listened for any longer than its subscription has.
                    let stopped =
                        self.events.ended_at().map(|at| self.bus.between(Instant::ZERO, at));
                    self.ended = Some((stopped.unwrap_or_else(|| self.now()), ending));
                }
            }
        }
        Poll::Ready(Ok(None))
    }

    fn poll_over(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(end) = self.tracker.ends_at() else { return Poll::Pending };
        let left = end.saturating_sub(self.now());
        if left.is_zero() {
            return Poll::Ready(());
        }
        // If the timer's scope has ended, the subscription says so.
        match self.settling.reset(left).map(|()| Pin::new(&mut self.settling).poll(cx)) {
            Ok(Poll::Ready(Ok(()))) => Poll::Ready(()),
            _ => Poll::Pending,
        }
    }

    fn take(&mut self, delivery: Delivery<H::Event>) -> Result<Option<Reply<H::Event>>, JobError> {
        let event: &Event = delivery.event.borrow();
        let Some(tag) = JobTag::parse(event.tag()).filter(|tag| tag.jid() == self.tracker.jid())
        else {
            return Ok(None);
        };
        if self.is_visible.as_ref().is_some_and(|is_visible| !is_visible(event)) {
            self.tracker.miss();
            return Ok(None);
        }
        let data = JobData::read(event.payload()).unwrap_or_default();
        // Most returns can do without the time.
        let needs_time = tag.sender().is_none() || self.tracker.may_be_amid_batch();
        let now = if needs_time { self.now() } else { Duration::ZERO };
        if let JobTag::New { .. } = tag {
            self.head_start =
                data.stamp().and_then(|stamp| stamp.elapsed().ok()).unwrap_or_default();
        }
        let standing = self.tracker.see(tag, &data, (now, data.stamp()))?;
        let sender_len = tag.sender().map_or(0, str::len);
        Ok(standing.map(|standing| Reply::new(delivery, standing, sender_len)))
    }

    /// What became of it. If it was not read to its end, the silent are unknown.
    pub fn summary(&self) -> Summary {
        let (now, ending) = self.ended.unwrap_or_else(|| (self.now(), Ending::CutShort));
        // It does not end early on the word of a stamp, since its feed may be behind. At its deadline it does go by that.
        let is_old = ending == Ending::Waited && self.tracker.ends_at().is_some();
        self.tracker.summary(if is_old { now.saturating_add(self.head_start) } else { now }, ending)
    }
}

/// Every tag of a job has its id between slashes, or at the end.
fn subscribe_to_all<H: Host>(
    scope: &Scope<H>,
    jid: &str,
    queue: Queue,
) -> Result<Subscription<H>, JobError> {
    Ok(scope.subscribe([Pattern::contains(&format!("/{jid}/")), Pattern::suffix(jid)], queue)?)
}

impl<H: Host> fmt::Debug for Job<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.tracker.jid()).finish()
    }
}
