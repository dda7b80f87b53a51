//! The short way to listen: each handle has a scope to itself, which goes when the handle does.

use core::panic::Location;

use super::handle::Bus;
use super::host::Host;
use super::subscription::Subscription;
use super::wait::Wait;
use crate::pattern::Patterns;
use crate::types::{Deadline, Error, Queue};

impl<H: Host> Bus<H> {
    /// As [`Scope::wait`](crate::Scope::wait), in a scope of its own that lasts as long as the wait.
    /// In reports, that scope has the name of the calling source file.
    ///
    /// # Errors
    /// If there is no room, a pattern is too long, or the bus has ended.
    #[track_caller]
    pub fn wait(
        &self,
        patterns: impl Patterns,
        deadline: impl Into<Deadline>,
    ) -> Result<Wait<H>, Error> {
        let scope = self.scope(Location::caller().file())?;
        scope.wait(patterns, deadline).inspect(|_| _ = scope.detach())
    }

    /// As [`Scope::subscribe`](crate::Scope::subscribe), in a scope of its own that lasts as long as the
    /// subscription. In reports, that scope has the name of the calling source file.
    ///
    /// # Errors
    /// If there is no room, a pattern is too long, a bound is zero, or the bus has ended.
    #[track_caller]
    pub fn subscribe(
        &self,
        patterns: impl Patterns,
        queue: impl Into<Queue>,
    ) -> Result<Subscription<H>, Error> {
        let scope = self.scope(Location::caller().file())?;
        scope.subscribe(patterns, queue).inspect(|_| _ = scope.detach())
    }
}
