//! Runs a link over `embedded-io-async`.
//!
//! Those traits do not promise that a read or a write can be cancelled, so each direction is
//! a loop of its own that is never dropped halfway.

use core::cell::RefCell;
use core::fmt;
use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use embedded_io_async::{Read, Write};

use super::endpoint::Link;
use super::types::{Notice, Portable};
use crate::bus::Host;
use crate::pattern::Patterns;
use crate::types::Ended;

/// Bytes that are moved in one read or write.
const CHUNK_LEN: usize = 32;

/// Why running a link stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Stopped<E> {
    /// The link's scope or its bus has ended, or its queue has closed. It cannot go on.
    Ended(Ended),
    /// The peer closed the stream. The link can go on over another.
    Closed,
    /// The stream failed. The link can go on over another.
    Failed(E),
}

impl<E: fmt::Display> fmt::Display for Stopped<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(reason) => reason.fmt(f),
            Self::Closed => f.write_str("the peer closed the stream"),
            Self::Failed(error) => write!(f, "the stream failed: {error}"),
        }
    }
}

impl<E: core::error::Error> core::error::Error for Stopped<E> {}

impl<H: Host<Event: Portable>, P: Patterns, const FRAME: usize, const WINDOW: usize>
    Link<H, P, FRAME, WINDOW>
{
    /// Carries events both ways until the stream or the link ends.
    ///
    /// # Cancel safety
    /// Dropping it may damage a frame in each direction, which the link recovers from.
    pub async fn run<R: Read, W: Write<Error = R::Error>>(
        &mut self,
        mut reader: R,
        mut writer: W,
        mut notify: impl FnMut(Notice),
    ) -> Stopped<R::Error> {
        let link = RefCell::new(self);
        let mut reading = pin!(async {
            let mut chunk = [0; CHUNK_LEN];
            loop {
                match reader.read(&mut chunk).await {
                    Ok(0) => return Stopped::Closed,
                    Ok(len) => link.borrow_mut().handle_input(&chunk[..len]),
                    Err(error) => return Stopped::Failed(error),
                }
                give_way().await;
            }
        });
        let mut writing = pin!(async {
            let mut chunk = [0; CHUNK_LEN];
            loop {
                // The link is polled just before this, in the same task, so no waker is needed.
                let (len, is_last) = poll_fn(|_| match link.borrow_mut().take_output(&mut chunk) {
                    (0, _) => Poll::Pending,
                    taken => Poll::Ready(taken),
                })
                .await;
                writer.write_all(&chunk[..len]).await?;
                if is_last {
                    writer.flush().await?;
                    give_way().await;
                }
            }
        });
        poll_fn(|cx| {
            let mut stopped = reading.as_mut().poll(cx);
            if let Poll::Ready(reason) = link.borrow_mut().poll(cx, &mut notify) {
                return Poll::Ready(Stopped::Ended(reason));
            }
            if stopped.is_pending() {
                stopped = writing
                    .as_mut()
                    .poll(cx)
                    .map(|Err(error): Result<core::convert::Infallible, _>| Stopped::Failed(error));
            }
            if stopped.is_ready() {
                link.borrow_mut().handle_cut();
                _ = link.borrow_mut().poll(cx, &mut notify);
            }
            stopped
        })
        .await
    }

    /// Returns how many bytes it moved to `chunk`, and whether they end a frame.
    fn take_output(&mut self, chunk: &mut [u8]) -> (usize, bool) {
        let len = chunk.len().min(self.output().len());
        chunk[..len].copy_from_slice(&self.output()[..len]);
        self.consume_output(len);
        (len, self.output().is_empty())
    }
}

/// Lets the link, and other tasks, have a turn.
async fn give_way() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if core::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
