//! Waiting for a future on the calling thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

/// Gives every future a blocking form: `wait.block()`, `subscription.recv().block()`,
/// `gather.next().block()`, `scope.send(event).block()`.
pub trait Block: Future + Sized {
    /// Sleeps until the future completes.
    ///
    /// Do not call it from async code, a waker or a payload's drop: it stops the whole thread,
    /// which may be the one that would complete it.
    fn block(self) -> Self::Output {
        thread_local! {
            static WAKER: Waker = unparker();
        }
        // The thread-local is gone if this runs in another one's destructor.
        let waker = WAKER.try_with(Waker::clone).unwrap_or_else(|_| unparker());
        let mut future = pin!(self);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl<F: Future> Block for F {}

/// A waker that unparks the calling thread.
pub(crate) fn unparker() -> Waker {
    Arc::new(Unparker(thread::current())).into()
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
