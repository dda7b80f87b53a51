//! Gathers: a subscription to a prefix, read against a roster.
//!
//! Every decision rests on when replies were *accepted*, never on when they are read. The
//! deadline is the subscription's own, and a stall is judged from the replies' timestamps.

#[cfg(feature = "alloc")]
mod hash_roster;
mod options;
mod roster;
mod stall;
mod tally;

use core::fmt;
use core::future::poll_fn;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

#[cfg(feature = "alloc")]
pub use self::hash_roster::HashRoster;
pub use self::options::{GatherOptions, Outcome, Reply, Standing};
pub use self::roster::{Enroll, IntoRoster, Member, Roster, SliceRoster};
use self::stall::Stall;
use self::tally::{Sorted, Tally};
use crate::bus::{Bus, Host, Scope, Subscription};
use crate::pattern::Pattern;
use crate::types::{Deadline, Delivery, Ended, Error, Gap, Pool, Priority, RecvError};

/// Replies that one poll passes over before it lets other tasks run.
const UNYIELDED_MAX: usize = 128;

impl<H: Host> Bus<H> {
    /// As [`Scope::gather`], in a scope of its own that lasts as long as the gather. In reports, that
    /// scope has the name of the calling source file.
    ///
    /// # Errors
    /// If there is no room, the prefix is too long, or the bus has ended.
    #[track_caller]
    pub fn gather<R: IntoRoster<H::Event>>(
        &self,
        prefix: &str,
        roster: R,
        options: impl Into<GatherOptions>,
    ) -> Result<Gather<H, R::Roster>, Error> {
        let scope = self.scope(core::panic::Location::caller().file())?;
        scope.gather(prefix, roster, options).inspect(|_| _ = scope.detach())
    }
}

impl<H: Host> Scope<H> {
    /// Gathers, from this call on, one reply from each member of `roster`.
    ///
    /// A member's reply is an event tagged `prefix` followed by the member's name, with nothing
    /// in between, so a prefix usually ends with a slash.
    /// `options` is a [`GatherOptions`], or just a deadline.
    ///
    /// # Errors
    /// If there is no room, the prefix is too long, or the scope or the bus has ended.
    pub fn gather<R: IntoRoster<H::Event>>(
        &self,
        prefix: &str,
        roster: R,
        options: impl Into<GatherOptions>,
    ) -> Result<Gather<H, R::Roster>, Error> {
        let options = options.into();
        let now = self.bus().now();
        let queue =
            if options.stall.is_some() { options.queue.timestamped() } else { options.queue };
        let replies = self.subscribe(Pattern::prefix(prefix), queue)?;
        replies.set_deadline(options.deadline.resolve(now, H::TICKS_PER_SECOND, H::CLOCK_LAG));
        let stall = options.stall.map(|after| Stall::start(self, after, now)).transpose()?;
        let limits = self.bus().limits();
        let early_room = (
            limits.capacity(Pool::Events).min(queue.events),
            limits.capacity(Pool::EventBytes).min(queue.bytes),
        );
        Ok(Gather {
            listening: Some((replies, stall)),
            tally: Tally::new(roster.into_roster(), prefix.len(), options.is_sealed, early_room),
            quorum: options.quorum,
            yields_uncounted: options.yields_uncounted,
            has_lost: false,
            outcome: None,
            is_terminated: false,
        })
    }
}

/// The replies of a named set of peers, as they come. It comes from [`Scope::gather`].
///
/// When the stream stops, [`outcome`](Self::outcome) says why and [`missing`](Self::missing)
/// says who did not answer. It has then given back all that it used on the bus.
///
/// ```
/// use std::time::Duration;
/// use tagbus_std::{Block, Bus, Event, Limits};
///
/// let bus = Bus::new(Limits::default());
/// let mut job = bus.gather("job/42/ret/", ["web-1", "db-1"], Duration::from_millis(500))?;
///
/// bus.publish(Event::new("job/42/ret/web-1", "pong"))?;
/// while let Some(reply) = job.next().block() { // or `.await`
///     assert_eq!(reply?.sender(), "web-1");
/// }
/// assert!(job.missing().eq(["db-1"]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Cancel safety
/// A reply is counted only in the poll that returns it. Dropping the gather frees everything.
#[must_use = "dropping a gather cancels it"]
pub struct Gather<H: Host, R> {
    /// `None` once there is an outcome.
    listening: Option<(Subscription<H>, Option<Stall<H>>)>,
    tally: Tally<H::Event, R>,
    quorum: usize,
    yields_uncounted: bool,
    has_lost: bool,
    outcome: Option<Outcome>,
    is_terminated: bool,
}

type Item<H> = Result<Reply<<H as Host>::Event>, Gap>;

impl<H: Host, R: Roster<H::Event>> Gather<H, R> {
    /// Waits for the next reply, or for word that some were lost. `None` is the end.
    ///
    /// # Cancel safety
    /// A reply is counted only in the poll that returns it.
    #[allow(clippy::should_implement_trait, reason = "it is `StreamExt::next`, without the import")]
    pub fn next(&mut self) -> impl Future<Output = Option<Item<H>>> + Unpin {
        poll_fn(|cx| self.poll_next_reply(cx))
    }

    /// The next reply, if there is one now. After `None`, [`outcome`](Self::outcome) tells the
    /// end from a pause.
    ///
    /// # Errors
    /// Replies were lost here. The gather goes on.
    pub fn try_next(&mut self) -> Result<Option<Reply<H::Event>>, Gap> {
        match self.poll_reply(None, None) {
            Poll::Ready(item) => item.transpose(),
            Poll::Pending => Ok(None),
        }
    }

    /// Adds a member. If its reply has come already, that is the next item.
    /// Returns false if it was a member before.
    ///
    /// Neither this nor [`seal`](Self::seal) wakes a task, so poll again afterwards.
    ///
    /// # Errors
    /// If a [`SliceRoster`] has no vacant place, or the gather has an outcome.
    pub fn add<N>(&mut self, name: N) -> Result<bool, Error>
    where
        R: Enroll<H::Event, N>,
    {
        match self.outcome {
            None => self.tally.add(name),
            Some(Outcome::Ended(reason)) => Err(reason.into()),
            Some(_) => Err(Ended::Closed.into()),
        }
    }

    /// Declares the roster whole, so that the gather can complete. Replies that were kept for
    /// senders who have not been added become strangers.
    pub fn seal(&mut self) {
        self.tally.is_sealed = true;
    }

    /// Moves the deadline, though not past the scope's. Returns false if it has passed.
    pub fn set_deadline(&self, deadline: impl Into<Deadline>) -> bool {
        self.listening.as_ref().is_some_and(|(replies, _)| replies.set_deadline(deadline))
    }

    /// Sets what becomes of its unread replies when the store runs out.
    ///
    /// # Errors
    /// As for [`Subscription::set_priority`].
    pub fn set_priority(&self, priority: Priority) -> Result<(), Error> {
        self.listening.as_ref().ok_or(Ended::Closed)?.0.set_priority(priority)
    }

    /// How it ended, once it has been read to the end.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome.filter(|_| self.is_terminated)
    }

    /// The members whose reply has been yielded, in the roster's order.
    pub fn answered(&self) -> impl Iterator<Item = &str> + Clone + fmt::Debug {
        Names(self.tally.names(true))
    }

    /// The members whose reply has not been yielded, whatever the cause.
    pub fn unanswered(&self) -> impl Iterator<Item = &str> + Clone + fmt::Debug {
        Names(self.tally.names(false))
    }

    /// The [unanswered](Self::unanswered), if their silence is certain. There are none until the
    /// gather has been read to its end, and none after any loss: see [`unknown`](Self::unknown).
    pub fn missing(&self) -> impl Iterator<Item = &str> + Clone + fmt::Debug {
        let is_certain = self.is_terminated && !self.has_lost;
        Names(self.tally.names(false).take(if is_certain { usize::MAX } else { 0 }))
    }

    /// The [unanswered](Self::unanswered), if replies were lost or their scope was closed: they may
    /// have answered.
    pub fn unknown(&self) -> impl Iterator<Item = &str> + Clone + fmt::Debug {
        Names(self.tally.names(false).take(if self.has_lost { usize::MAX } else { 0 }))
    }

    /// How many replies came from a sender who had answered before.
    pub fn duplicates(&self) -> u64 {
        self.tally.duplicates
    }

    /// How many replies came from senders who are not members.
    pub fn strangers(&self) -> u64 {
        self.tally.strangers
    }

    /// Most polls find nothing, or a member's first reply.
    #[inline]
    fn poll_next_reply(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item<H>>> {
        let is_plain = !self.tally.may_have_early() && !self.has_enough();
        let (true, Some((replies, None))) = (is_plain, &mut self.listening) else {
            return self.poll_reply(Some(cx), None);
        };
        let source = match ready!(replies.poll_recv(cx)) {
            Ok(delivery) => match self.tally.count(delivery) {
                Ok(reply) => return Poll::Ready(Some(Ok(reply))),
                Err(delivery) => Source::Reply(delivery),
            },
            Err(RecvError::Gap(gap)) => Source::Gap(gap),
            Err(RecvError::Ended(reason)) => Source::End(Outcome::Ended(reason)),
        };
        self.poll_reply(Some(cx), Some(source))
    }

    #[inline]
    fn has_enough(&self) -> bool {
        self.tally.is_sealed && self.tally.answered >= self.tally.members.min(self.quorum)
    }

    /// `met` is what the caller has just taken from the bus, if anything.
    #[cfg_attr(feature = "alloc", inline(never))]
    fn poll_reply(
        &mut self,
        mut cx: Option<&mut Context<'_>>,
        mut met: Option<Source<H::Event>>,
    ) -> Poll<Option<Item<H>>> {
        for passed_over in 0.. {
            if let (Some(cx), UNYIELDED_MAX) = (&cx, passed_over) {
                cx.waker().wake_by_ref();
                break;
            }
            let sorted = match self.tally.next_early() {
                Some(reply) => Sorted::Reply(reply),
                None if self.outcome.is_some() => {
                    self.is_terminated = true;
                    return Poll::Ready(None);
                }
                None => match ready!(
                    met.take().map_or_else(|| self.poll_source(cx.as_deref_mut()), Poll::Ready)
                ) {
                    Source::Reply(delivery) => self.sort(delivery),
                    Source::Gap(gap) => return self.lose(gap),
                    Source::End(outcome) => {
                        self.finish(outcome);
                        continue;
                    }
                },
            };
            match sorted {
                Sorted::Reply(reply)
                    if reply.standing == Standing::Counted || self.yields_uncounted =>
                {
                    return Poll::Ready(Some(Ok(reply)));
                }
                Sorted::Reply(_) | Sorted::Kept => {}
                Sorted::Lost => return self.lose(Gap::Lost(1)),
            }
        }
        Poll::Pending
    }

    #[inline]
    fn poll_source(&mut self, mut cx: Option<&mut Context<'_>>) -> Poll<Source<H::Event>> {
        if self.has_enough() {
            let is_complete = self.tally.answered == self.tally.members;
            return Poll::Ready(Source::End(if is_complete {
                Outcome::Complete
            } else {
                Outcome::Quorum
            }));
        }
        let Some((replies, stall)) = &mut self.listening else {
            return Poll::Pending;
        };
        // The timer first: once it has fired, all replies from before then are in the queue.
        let has_stalled = stall.as_mut().is_some_and(|stall| stall.poll_passed(cx.as_deref_mut()));
        let is_after_stall = |at| stall.as_ref().is_some_and(|stall| stall.at <= at);
        let next = match cx {
            // After a stall, `Pending` has to mean an empty queue, and not the end of the task's turn.
            Some(cx) if !has_stalled => replies.poll_recv(cx),
            _ => replies.try_recv().transpose().map_or(Poll::Pending, Poll::Ready),
        };
        Poll::Ready(match next {
            Poll::Ready(Ok(delivery)) if is_after_stall(Delivery::published_at(&delivery)) => {
                Source::End(Outcome::Stalled)
            }
            Poll::Ready(Ok(delivery)) => Source::Reply(delivery),
            Poll::Ready(Err(RecvError::Gap(gap))) => Source::Gap(gap),
            Poll::Ready(Err(RecvError::Ended(reason))) => Source::End(match replies.ended_at() {
                Some(at) if is_after_stall(at) => Outcome::Stalled,
                _ => Outcome::Ended(reason),
            }),
            Poll::Pending if has_stalled => Source::End(Outcome::Stalled),
            Poll::Pending => return Poll::Pending,
        })
    }

    #[inline]
    fn sort(&mut self, delivery: Delivery<H::Event>) -> Sorted<H::Event> {
        let at = Delivery::published_at(&delivery);
        let sorted = self.tally.sort(delivery);
        let is_progress =
            !matches!(&sorted, Sorted::Reply(reply) if reply.standing != Standing::Counted);
        if let (true, Some((_, Some(stall)))) = (is_progress, &mut self.listening) {
            stall.note_progress(at);
        }
        sorted
    }

    fn lose(&mut self, gap: Gap) -> Poll<Option<Item<H>>> {
        self.has_lost = true;
        if let Some((_, Some(stall))) = &mut self.listening {
            stall.note_loss();
        }
        Poll::Ready(Some(Err(gap)))
    }

    fn finish(&mut self, outcome: Outcome) {
        // A closed scope takes unread replies with it.
        self.has_lost |= outcome == Outcome::Ended(Ended::Closed);
        self.outcome = Some(outcome);
        self.listening = None;
        self.seal();
    }
}

/// What a gather meets next on the bus.
enum Source<E> {
    Reply(Delivery<E>),
    Gap(Gap),
    End(Outcome),
}

/// Names that print as a list.
#[derive(Clone)]
struct Names<I>(I);

impl<I: Iterator> Iterator for Names<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }
}

impl<I: Iterator<Item: fmt::Debug> + Clone> fmt::Debug for Names<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.clone()).finish()
    }
}

impl<H: Host, R> Unpin for Gather<H, R> {}

impl<H: Host, R: Roster<H::Event>> Stream for Gather<H, R> {
    type Item = Item<H>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item<H>>> {
        Pin::new(&mut self.get_mut().next()).poll(cx)
    }
}

impl<H: Host, R: Roster<H::Event>> FusedStream for Gather<H, R> {
    fn is_terminated(&self) -> bool {
        self.is_terminated
    }
}

impl<H: Host, R> fmt::Debug for Gather<H, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gather")
            .field("members", &self.tally.members)
            .field("answered", &self.tally.answered)
            .field("outcome", &self.outcome)
            .finish_non_exhaustive()
    }
}
