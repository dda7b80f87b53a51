//! Publishing that never waits.

use super::handle::Bus;
use super::host::Host;
use super::locking::RouterOf;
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
        let result = self.retry(|router, deferred| {
            self.stamp(router);
            router.publish_lent(&mut event, deferred)
        });
        result.map_err(|error| Refused::from_lent(error, event))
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
            router.advance(self.host.now());
        }
    }
}
