//! What a link needs of its bus, beyond what any program can call.

use super::handle::Bus;
use super::host::Host;
use super::subscription::Subscription;
use crate::arena::Arenas;
use crate::router::RetainedEvent;
use crate::types::{Delivery, Tagged};

impl<H: Host> Bus<H> {
    pub(crate) fn link_sessions(&self) -> u16 {
        self.host.lock(|state| state.router.link_sessions())
    }

    pub(crate) fn count_link_session(&self, sessions_of_peer: u16) -> bool {
        self.host.lock(|state| state.router.count_link_session(sessions_of_peer))
    }

    /// `None` unless this very event is the retained one of its tag.
    pub(crate) fn retention_of(&self, delivery: &Delivery<H::Event>) -> Option<RetainedEvent> {
        let (tag, sequence) = (delivery.tag(), delivery.position.sequence);
        H::Storage::PARTS.last_values.then(|| {
            self.host.lock(|state| state.router.known_stepped().retention_of(tag, sequence))
        })?
    }
}

impl<H: Host> Subscription<H> {
    /// If any events are retained, has it lose what it has queued and begin again with those. Returns
    /// the sequence number up to which it then reads them.
    pub(crate) fn start_from_retained(&self) -> Option<u64> {
        let key = self.slot.key.filter(|_| H::Storage::PARTS.last_values)?;
        self.slot.bus.retry(|router, _| router.known_stepped().start_from_retained(key)).ok()?
    }
}
