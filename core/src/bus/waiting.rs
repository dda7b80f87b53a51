//! What all calls that wait for room have in common.

use core::task::Poll;
use core::time::Duration;

use super::handle::Bus;
use super::host::Host;
use super::locking::RouterOf;
use crate::router::{Deferred, Patience, ScopeId, Sender};
use crate::types::{Error, Instant};

/// How long a sender waits for a subscription that it should be reading itself.
const DEADLOCK_TIME: Duration = Duration::from_secs(30);

/// Owns a sender's place in line, and gives it up when dropped.
pub(super) struct Waiting<H: Host> {
    pub(super) bus: Bus<H>,
    pub(super) sender: Sender,
}

impl<H: Host> Waiting<H> {
    pub(super) fn new(bus: &Bus<H>, scope: ScopeId) -> Self {
        let period = Bus::<H>::resolve(DEADLOCK_TIME.into(), Instant::ZERO).ticks();
        Self { bus: bus.clone(), sender: Sender::new(scope, Patience::watchful(period)) }
    }

    /// Makes one attempt, which may put the sender in a line.
    pub(super) fn attempt<T>(
        &mut self,
        mut call: impl FnMut(
            &mut RouterOf<H>,
            &mut Sender,
            &mut Deferred<H::Event>,
        ) -> Result<Poll<T>, Error>,
    ) -> Poll<Result<T, Error>> {
        let now = self.bus.host.now();
        let attempt = self.bus.retry(|router, deferred| {
            router.advance(now);
            call(router, &mut self.sender, deferred)
        });
        self.sender.replaced = None;
        if attempt.is_err() {
            self.leave();
        }
        attempt?.map(Ok)
    }

    fn leave(&mut self) {
        if let Some(ticket) = self.sender.ticket.take() {
            self.bus.release(ticket);
        }
    }
}

impl<H: Host> Drop for Waiting<H> {
    fn drop(&mut self) {
        self.leave();
    }
}
