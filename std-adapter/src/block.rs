//! Waiting for a future or a stream on the calling thread.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use crate::signal::Signal;
use crate::system;

/// Gives every future a blocking form: `wait.block()`, `subscription.recv().block()`,
/// `gather.next().block()`, `scope.send(event).block()`.
pub trait Block: Future + Sized {
    /// Sleeps until the future completes.
    ///
    /// Do not call it from async code, a waker or a payload's drop: it stops the whole thread,
    /// which may be the one that would complete it.
    fn block(self) -> Self::Output {
        system::thread_local! {
            static SIGNAL: Arc<Signal> = Arc::default();
        }
        // The thread-local is gone if this runs in another one's destructor.
        let signal = SIGNAL.try_with(Arc::clone).unwrap_or_default();
        let waker = Waker::from(signal.clone());
        let mut future = pin!(self);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => signal.wait(),
            }
        }
    }
}

impl<F: Future> Block for F {}

/// Makes an iterator of every stream: a subscription, a gather, a server or a periodic timer.
///
/// ```
/// use tagbus_std::{BlockingIter, Bus, Limits, Pattern};
///
/// let bus = Bus::new(Limits::default());
/// let mut doors = bus.subscribe(Pattern::prefix("door/"), 100)?;
/// bus.publish("door/open")?;
/// bus.shutdown();
///
/// for door in doors.blocking_iter() {
///     assert_eq!(door?.event, "door/open"); // an `Err` is a gap
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait BlockingIter: Stream + Unpin {
    /// Sleeps for each item as [`block`](Block::block) does, until the stream ends.
    fn blocking_iter(&mut self) -> impl Iterator<Item = Self::Item> {
        std::iter::from_fn(|| poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).block())
    }
}

impl<S: Stream + Unpin> BlockingIter for S {}
