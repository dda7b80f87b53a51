//! Runs a link over `embedded-io-async`.
//!
//! Those traits do not promise that a read or a write can be cancelled, so each direction is
//! a loop of its own that is never dropped halfway.

use core::cell::{Cell, RefCell};
use core::convert::{Infallible, identity};
use core::fmt;
use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use embedded_io_async::{Error, ErrorKind, Read, Write};

use super::endpoint::Link;
use super::portable::Portable;
use super::types::Notice;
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
        reader: R,
        writer: W,
        notify: impl FnMut(Notice),
    ) -> Stopped<R::Error> {
        self.carry((reader, identity), (writer, identity), notify).await
    }

    /// As [`run`](Self::run), for a reader and a writer that have different errors.
    pub async fn run_split<R: Read, W: Write>(
        &mut self,
        reader: R,
        writer: W,
        notify: impl FnMut(Notice),
    ) -> Stopped<ErrorKind> {
        self.carry((reader, |it: R::Error| it.kind()), (writer, |it: W::Error| it.kind()), notify)
            .await
    }

    async fn carry<R: Read, W: Write, E>(
        &mut self,
        (mut reader, read_error): (R, impl FnOnce(R::Error) -> E),
        (mut writer, write_error): (W, impl Fn(W::Error) -> E),
        mut notify: impl FnMut(Notice),
    ) -> Stopped<E> {
        let link = RefCell::new(self);
        let (bytes_read, has_needed_output) = (Cell::new(0), Cell::new(false));
        let mut reading = pin!(async {
            let mut chunk = [0; CHUNK_LEN];
            loop {
                match reader.read(&mut chunk).await {
                    Ok(0) => return Stopped::Closed,
                    Ok(len) => {
                        link.borrow_mut().handle_input(&chunk[..len]);
                        bytes_read.set(len);
                    }
                    Err(error) => return Stopped::Failed(read_error(error)),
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
                has_needed_output.set(link.borrow().end.is_output_needed);
                writer.write_all(&chunk[..len]).await?;
                if is_last {
                    writer.flush().await?;
                    has_needed_output.set(false);
                    give_way().await;
                }
            }
        });
        let (mut failure, mut bytes_left) = (None, Self::__BYTES_UNDER_WAY_MAX);
        poll_fn(|cx| {
            let mut stopped = reading.as_mut().poll(cx);
            let has_read = bytes_read.take();
            let ended = link.borrow_mut().poll(cx, &mut notify);
            if let Poll::Ready(reason) = ended {
                // The last frame has left the link, and may not have left the writer.
                let must_flush = has_needed_output.get() && link.borrow().end.has_patience();
                if !must_flush || stopped.is_ready() || failure.is_some() {
                    return Poll::Ready(Stopped::Ended(reason));
                }
                cx.waker().wake_by_ref();
            }
            if stopped.is_pending()
                && failure.is_none()
                && let Poll::Ready(Err::<Infallible, _>(error)) = writing.as_mut().poll(cx)
            {
                failure = Some(write_error(error));
            }
            // A peer that has sent its last frames and gone fails our write. They are still to be read.
            if failure.is_some() {
                bytes_left = bytes_left.saturating_sub(has_read);
            }
            if let Some(error) = failure.take_if(|_| has_read == 0 || bytes_left == 0) {
                stopped = Poll::Ready(Stopped::Failed(error));
            }
            if stopped.is_ready() {
                link.borrow_mut().handle_cut();
                _ = link.borrow_mut().poll(cx, &mut notify);
            }
            stopped
        })
        .await
    }

    /// The most that the peer sends without hearing from this end.
    #[doc(hidden)]
    pub const __BYTES_UNDER_WAY_MAX: usize = (WINDOW + 3) * FRAME;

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
