//! Waiting until somebody listens for a tag, or until nobody does.

use core::future::poll_fn;

use super::handle::Bus;
use super::host::Host;
use super::listening::Listening;
use super::scope::Scope;
use super::ticked::Ticked;
use crate::types::{Deadline, Error, Pool};

impl<H: Host> Scope<H> {
    /// Waits until the bus [would hear](Bus::would_hear) `tag`, which may be at once. It takes a wait's
    /// slot meanwhile.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tagbus_std::{Block, Bus, Limits};
    ///
    /// let bus = Bus::new(Limits::default());
    /// let camera = bus.scope("camera")?;
    /// let viewer = std::thread::spawn(move || bus.wait("frame", None)?.block().map_err(Into::into));
    ///
    /// camera.until_heard("frame", Duration::from_secs(5)).block()?; // or `.await`
    /// camera.bus().publish("frame")?;
    /// camera.until_unheard("frame", None).block()?;
    /// # let _: Result<_, tagbus_std::Error> = viewer.join().unwrap();
    /// # Ok::<(), tagbus_std::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no room, `deadline` passes, or the scope or the bus ends or is drained. Inline storage
    /// has room for this only if it has some [`holding_patterns`](crate::Limits::holding_patterns).
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing. A listener that comes and goes between two polls may be missed.
    pub async fn until_heard(&self, tag: &str, deadline: impl Into<Deadline>) -> Result<(), Error> {
        self.until(true, tag, deadline.into()).await
    }

    /// Waits until nobody listens for `tag`, and is otherwise like [`until_heard`](Self::until_heard).
    ///
    /// # Errors
    /// As for [`until_heard`](Self::until_heard).
    pub async fn until_unheard(
        &self,
        tag: &str,
        deadline: impl Into<Deadline>,
    ) -> Result<(), Error> {
        self.until(false, tag, deadline.into()).await
    }

    async fn until(&self, is_heard: bool, tag: &str, deadline: Deadline) -> Result<(), Error> {
        let deadline = Ticked::at(Bus::<H>::resolve(deadline, self.bus.now()));
        loop {
            // It watches before it asks, so that no change can come in between.
            let key = self.bus.register(deadline, |router, at| {
                router.stepped_for(Pool::HoldingPatterns)?.watch(self.id, tag, at)
            })?;
            let watcher = Listening::new(&self.bus, Some(key));
            if self.bus.would_hear(tag) == is_heard {
                return Ok(());
            }
            poll_fn(|cx| {
                H::cooperate(cx, |cx| {
                    watcher.poll(Some(cx.waker()), |it, key| it.known_stepped().is_stirred(key))
                })
            })
            .await?;
        }
    }
}
