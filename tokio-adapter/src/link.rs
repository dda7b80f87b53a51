//! A host's end of a [link](tagbus_core::link), over any `AsyncRead + AsyncWrite`.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub use tagbus_core::link::{Builder, Notice, Options, Portable, Stats, Stopped, Typed};
use tagbus_core::{Event, Host, Pattern, Patterns};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::coop;
use tokio::time::{sleep, timeout};

use crate::host::Tokio;

/// Reads and writes in one poll, before other tasks get a turn.
const ROUNDS_PER_TURN: usize = 64;

/// How often a link is polled while it sends its last events, since its bus has no timers by then.
const ENDING_INTERVAL: Duration = Duration::from_millis(20);

/// How long a buffered stream has for the last frames.
const FLUSH_PATIENCE: Duration = Duration::from_secs(3);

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
    let (mut failure, mut bytes_left) =
        (None, tagbus_core::link::Link::<H, P, FRAME, WINDOW>::__BYTES_UNDER_WAY_MAX);
    let mut round = |cx: &mut Context<'_>,
                     link: &mut tagbus_core::link::Link<H, P, FRAME, WINDOW>| {
        let input = read(stream.as_mut(), cx, &mut buffer)?;
        link.handle_input(input);
        let waker = if link.__is_ending() { Waker::noop() } else { cx.waker() };
        if let Poll::Ready(reason) = link.poll(&mut Context::from_waker(waker), &mut notify) {
            return Err(Stopped::Ended(reason));
        }
        if failure.is_none() {
            match write(stream.as_mut(), cx, link.output()) {
                Ok(written) => {
                    link.consume_output(written);
                    return Ok(!input.is_empty() || written > 0);
                }
                Err(stopped) => failure = Some(stopped),
            }
        }
        // A peer that has sent its last frames and gone fails our write. They are still to be read.
        bytes_left = bytes_left.saturating_sub(input.len());
        // A task that has used up its turn is given nothing to read, though there may be more.
        let has_read_all = bytes_left == 0 || (input.is_empty() && coop::has_budget_remaining());
        failure.take_if(|_| has_read_all).map_or(Ok(!input.is_empty()), Err)
    };
    let mut alarm = pin!(None);
    let stopped = poll_fn(|cx| {
        for _ in 0..ROUNDS_PER_TURN {
            match round(cx, link) {
                Ok(true) => {}
                Ok(false) => {
                    alarm.set(link.__is_ending().then(|| sleep(ENDING_INTERVAL)));
                    if alarm.as_mut().as_pin_mut().is_some_and(|alarm| alarm.poll(cx).is_ready()) {
                        cx.waker().wake_by_ref();
                    }
                    return Poll::Pending;
                }
                Err(stopped) => return Poll::Ready(stopped),
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    if link.__is_ending()
        && poll_fn(|cx| Poll::Ready(stream.as_mut().poll_flush(cx).is_pending())).await
    {
        _ = timeout(FLUSH_PATIENCE, poll_fn(|cx| stream.as_mut().poll_flush(cx))).await;
    }
    link.handle_cut();
    coop::unconstrained(poll_fn(|cx| Poll::Ready(link.poll(cx, &mut notify).is_ready()))).await;
    stopped
}

/// Returns no bytes if there are none yet.
fn read<'a>(
    stream: Pin<&mut impl AsyncRead>,
    cx: &mut Context<'_>,
    buffer: &'a mut [u8],
) -> Result<&'a [u8], Stopped<io::Error>> {
    let mut unfilled = ReadBuf::new(buffer);
    match (stream.poll_read(cx, &mut unfilled).map_err(Stopped::Failed)?, unfilled.filled().len()) {
        (Poll::Pending, _) => Ok(&[]),
        (Poll::Ready(()), 0) => Err(Stopped::Closed),
        (Poll::Ready(()), len) => Ok(&buffer[..len]),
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
