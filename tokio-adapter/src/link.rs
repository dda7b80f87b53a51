//! A host's end of a [link](tagbus_core::link), over any `AsyncRead + AsyncWrite`.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

pub use tagbus_core::link::{Notice, Options, Portable, Stats, Stopped};
use tagbus_core::{Event, Host, Pattern, Patterns};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::Tokio;

/// Reads and writes in one poll, before other tasks get a turn.
const ROUNDS_PER_TURN: usize = 64;

/// [`tagbus_core::link::Link`] on this adapter, with room for events of about 4 KiB.
pub type Link<P = Vec<Pattern<'static>>, E = Event> =
    tagbus_core::link::Link<Tokio<E>, P, 4096, 64>;

/// Carries events both ways over `stream`, until that or the link ends. To reconnect, call it
/// again with the same link.
///
/// # Cancel safety
/// Nothing is lost by dropping it, if the link then goes on over the same stream. Otherwise,
/// call [`handle_cut`](tagbus_core::link::Link::handle_cut).
pub async fn run<H: Host<Event: Portable>, P: Patterns, const FRAME: usize, const WINDOW: usize>(
    link: &mut tagbus_core::link::Link<H, P, FRAME, WINDOW>,
    stream: impl AsyncRead + AsyncWrite,
    mut notify: impl FnMut(Notice),
) -> Stopped<io::Error> {
    let mut stream = pin!(stream);
    let mut buffer = [0; 1024];
    let mut round = |cx: &mut Context<'_>,
                     link: &mut tagbus_core::link::Link<H, P, FRAME, WINDOW>| {
        let has_read =
            read(stream.as_mut(), cx, &mut buffer)?.map(|bytes| link.handle_input(bytes)).is_some();
        if let Poll::Ready(reason) = link.poll(cx, &mut notify) {
            return Err(Stopped::Ended(reason));
        }
        let written = write(stream.as_mut(), cx, link.output())?;
        link.consume_output(written);
        Ok(has_read || written > 0)
    };
    let stopped = poll_fn(|cx| {
        for _ in 0..ROUNDS_PER_TURN {
            match round(cx, link) {
                Ok(true) => {}
                Ok(false) => return Poll::Pending,
                Err(stopped) => return Poll::Ready(stopped),
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    link.handle_cut();
    poll_fn(|cx| Poll::Ready(link.poll(cx, &mut notify).is_ready())).await;
    stopped
}

fn read<'a>(
    stream: Pin<&mut impl AsyncRead>,
    cx: &mut Context<'_>,
    buffer: &'a mut [u8],
) -> Result<Option<&'a [u8]>, Stopped<io::Error>> {
    let mut unfilled = ReadBuf::new(buffer);
    match (stream.poll_read(cx, &mut unfilled).map_err(Stopped::Failed)?, unfilled.filled().len()) {
        (Poll::Pending, _) => Ok(None),
        (Poll::Ready(()), 0) => Err(Stopped::Closed),
        (Poll::Ready(()), len) => Ok(Some(&buffer[..len])),
    }
}

/// Returns how many bytes were taken. With none to write, it flushes.
fn write(
    stream: Pin<&mut impl AsyncWrite>,
    cx: &mut Context<'_>,
    bytes: &[u8],
) -> Result<usize, Stopped<io::Error>> {
    if bytes.is_empty() {
        _ = stream.poll_flush(cx).map_err(Stopped::Failed)?;
        return Ok(0);
    }
    match stream.poll_write(cx, bytes).map_err(Stopped::Failed)? {
        Poll::Pending => Ok(0),
        Poll::Ready(0) => Err(Stopped::Closed),
        Poll::Ready(len) => Ok(len),
    }
}
