//! Waiting for a future on the calling thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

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
