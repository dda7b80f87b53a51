//! Publishing that never waits.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;

use super::handle::Bus;
use super::host::Host;
use super::locking::RouterOf;
use super::trace::trace;
use crate::types::{Error, Gap, Position, Refused};

/// A publish reads the clock once in this many events.
const STAMP_INTERVAL: u64 = 32;

impl<H: Host> Bus<H> {
    /// Publishes an event to those who are listening now. It never waits for a reader.
    ///
    /// The caller does the delivering, and releases the lock after each bounded step.
    ///
    /// # Errors
    /// Hands the event back if it is [held](Error::Held), if it is too large, if the store is
    /// full of what cannot be evicted, or after a shutdown.
    #[inline]
    pub fn publish(&self, event: H::Event) -> Result<Position, Refused<H::Event>> {
        // It is only lent, so that neither a refusal nor a panic drops it under the lock.
        let mut event = Some(event);
        let published = self.try_publishing(
            #[inline(always)]
            |router, deferred, budget| {
                self.stamp(router);
                router.stepped()?.publish_directly(&mut event, deferred, budget)
            },
        );
        match published {
            Some(position) => Ok(position),
            None => self.publish_in_general(event),
        }
    }

    #[cfg_attr(feature = "alloc", inline(never))]
    fn publish_in_general(
        &self,
        mut event: Option<H::Event>,
    ) -> Result<Position, Refused<H::Event>> {
        self.publish_lent(&mut event).map_err(|error| Self::refuse(error, event))
    }

    #[inline]
    pub(super) fn refuse(error: Error, lent: Option<H::Event>) -> Refused<H::Event> {
        let refused = Refused::from_lent(error, lent);
        trace!(debug, tag = crate::types::Tagged::tag(&refused.event), %error, "an event was refused");
        refused
    }

    #[inline]
    fn publish_lent(&self, event: &mut Option<H::Event>) -> Result<Position, Error> {
        self.retry(|router, deferred| {
            self.stamp(router);
            router.publish_lent(event, deferred)
        })
    }

    /// Publishes the events of `batch` in order, and takes each out of it. This takes the lock less
    /// often than [`publish`](Self::publish) would, and wakes a reader once for many events.
    ///
    /// Other threads' events may come in between.
    ///
    /// ```
    /// use tagbus_std::{Bus, Limits, Pattern};
    ///
    /// let bus = Bus::new(Limits::default());
    /// let scope = bus.scope("reader")?;
    /// let mut doors = scope.subscribe(Pattern::prefix("door/"), 100)?;
    ///
    /// bus.publish_many(&mut vec!["door/open", "light/on", "door/shut"])?;
    /// assert_eq!(doors.try_recv_many(&mut Vec::new(), 100), Ok(2));
    /// # Ok::<(), tagbus_std::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`publish`](Self::publish). The event that was refused is then the first in `batch`,
    /// and all those after it are still there.
    #[cfg(feature = "alloc")]
    pub fn publish_many(&self, batch: &mut Vec<H::Event>) -> Result<(), Error> {
        batch.reverse();
        let mut unsent = Unsent { next: batch.pop(), later: batch };
        while unsent.next.is_some() {
            let published = self.try_publishing(|router, deferred, budget| {
                let mut has_left_work = None;
                while has_left_work != Some(true) && deferred.has_room() && !budget.is_spent() {
                    self.stamp(router);
                    match router.known_stepped().publish_directly(
                        &mut unsent.next,
                        deferred,
                        budget,
                    ) {
                        None => break,
                        outcome => (has_left_work, unsent.next) = (outcome, unsent.later.pop()),
                    }
                }
                has_left_work
            });
            if published.is_none() {
                self.publish_lent(&mut unsent.next)?;
                unsent.next = unsent.later.pop();
            }
        }
        Ok(())
    }

    /// Whether any wait or subscription has a pattern that matches `tag`, so that an event need not
    /// be built for nobody. Filters are not asked, and history does not count.
    ///
    /// A listener may come or go just afterwards. To know whether a request has been heard, use
    /// [`Scope::request_if_heard`](crate::Scope::request_if_heard).
    ///
    /// ```
    /// use tagbus_std::{Bus, Limits, Pattern};
    ///
    /// let bus: Bus = Bus::new(Limits::default());
    /// let scope = bus.scope("tracer")?;
    /// let _traces = scope.subscribe(Pattern::prefix("trace/db/"), 100)?;
    /// assert!(bus.would_hear("trace/db/query") && !bus.would_hear("trace/http/get"));
    /// # Ok::<(), tagbus_std::Error>(())
    /// ```
    #[inline]
    pub fn would_hear(&self, tag: &str) -> bool {
        let answer = self.host.lock(|state| state.router.stepped()?.would_hear_at_a_glance(tag));
        answer.unwrap_or_else(|| self.would_hear_after_steps(tag))
    }

    /// Too deep inside wakers to take a step, it errs on the side that loses no event.
    #[cold]
    fn would_hear_after_steps(&self, tag: &str) -> bool {
        self.retry(|router, _| router.would_hear(tag)).unwrap_or(true)
    }

    /// Reports that events are missing at this point, as a bridge does when it has lost its source.
    ///
    /// Every subscription and gather gets the gap in place, whatever its patterns, and history
    /// keeps it. It takes no room, so it is never held and never evicted. Gaps that meet in a queue
    /// become one, which has a count only if all of them had.
    ///
    /// Each reader is told the count as it is given. If the events may not have been for all
    /// readers, use [`Gap::Uncounted`]. A count above `u32::MAX` becomes that too.
    ///
    /// ```
    /// use tagbus_std::{Bus, Gap, Limits, RecvError};
    ///
    /// let bus = Bus::<&str>::new(Limits::default());
    /// let scope = bus.scope("reader")?;
    /// let mut orders = scope.subscribe("order", 100)?;
    ///
    /// bus.publish_gap(Gap::Lost(3))?;
    /// assert_eq!(orders.try_recv(), Err(RecvError::Gap(Gap::Lost(3))));
    /// # Ok::<(), tagbus_std::Error>(())
    /// ```
    ///
    /// # Errors
    /// After a shutdown.
    pub fn publish_gap(&self, gap: Gap) -> Result<Position, Error> {
        self.retry(|router, _| router.publish_gap(gap))
    }

    /// Reads the clock for an event that is about to be published, if that is needed.
    ///
    /// A reading costs as much as the rest of the publish, and the driver notices deadlines
    /// anyway. One now and then keeps them firing when a hot publisher keeps the driver out.
    #[inline]
    pub(super) fn stamp(&self, router: &mut RouterOf<H>) {
        let is_turn = router.position().sequence % STAMP_INTERVAL == STAMP_INTERVAL - 1;
        if router.needs_exact_stamps() || is_turn {
            router.stamp_waits(self.host.now());
        }
    }
}

/// What is left of a batch, last first, so that taking an event moves no other.
#[cfg(feature = "alloc")]
struct Unsent<'a, E> {
    next: Option<E>,
    later: &'a mut Vec<E>,
}

#[cfg(feature = "alloc")]
impl<E> Drop for Unsent<'_, E> {
    fn drop(&mut self) {
        self.later.extend(self.next.take());
        self.later.reverse();
    }
}
