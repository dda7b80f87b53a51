//! Retained events: the last value of a tag, for readers that come later.

use super::handle::Bus;
use super::host::Host;
use crate::types::{Delivery, Position, Refused};

impl<H: Host> Bus<H> {
    /// Publishes an event, and keeps it as the last value of its tag until another takes its place.
    ///
    /// A new subscription can [start with](crate::Queue::with_retained) the retained events. They are
    /// never evicted, and count towards the store's events and bytes. A plain publish leaves them alone.
    ///
    /// ```
    /// use tagbus_std::{Bus, Event, Limits, Pattern, Queue};
    ///
    /// let bus = Bus::new(Limits::default());
    /// bus.publish_retained(Event::new("hall/celsius", 19))?;
    /// bus.publish_retained(Event::new("hall/celsius", 21))?;
    ///
    /// let mut rooms = bus.subscribe(Pattern::topic("+/celsius")?, Queue::latest(100).with_retained())?;
    /// assert_eq!(rooms.try_recv()?.map(|reading| *reading.payload()), Some(21));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`publish`](Self::publish), and if the tag is new and [`Pool::Retained`](crate::Pool) is
    /// full. The old event stays until the new one has room in the store.
    pub fn publish_retained(&self, event: H::Event) -> Result<Position, Refused<H::Event>> {
        let mut event = Some(event);
        let direct = self.try_publishing(|router, deferred, budget| {
            self.stamp(router);
            router.stepped()?.publish_retained_directly(&mut event, deferred, budget)
        });
        let published = direct.map(Ok).unwrap_or_else(|| {
            self.retry(|router, deferred| {
                self.stamp(router);
                router.stepped_to_retain()?.publish_retained(&mut event, deferred)
            })
        });
        published.map_err(|error| Self::refuse(error, event))
    }

    /// The retained event of `tag`, if it has one.
    pub fn retained(&self, tag: &str) -> Option<Delivery<H::Event>> {
        self.host.lock(|state| state.router.stepped()?.retained_event(tag))
    }

    /// Lets the retained event of `tag` go, and returns whether there was one. No reader is told.
    pub fn clear_retained(&self, tag: &str) -> bool {
        self.run(|router| router.stepped().is_some_and(|it| it.clear_retained(tag)))
    }
}
