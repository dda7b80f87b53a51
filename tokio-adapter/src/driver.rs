//! The one task that runs a bus's deadlines.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tagbus_core::adapter::Drive;
use tagbus_core::{Bus, Instant, Tagged};
use tokio::time::{Sleep, sleep, sleep_until};

use crate::host::{Shared, Tokio};

/// Steps that the driver takes before it lets other tasks run.
const STEPS_PER_TURN: usize = 16;

/// Holds the bus only while it works, so that the last user's handle still frees it.
pub(crate) struct Driver<E: Tagged>(Weak<Shared<E>>);

impl<E: Tagged> Driver<E> {
    pub(crate) fn new(shared: &Arc<Shared<E>>) -> Self {
        // A runtime without timers is to fail here, in the caller, and not later in the task.
        drop(sleep(Duration::ZERO));
        Self(Arc::downgrade(shared))
    }

    pub(crate) async fn run(self) {
        let mut alarm = pin!(None);
        poll_fn(|cx| self.take_turn(cx, alarm.as_mut())).await;
    }

    fn take_turn(&self, cx: &mut Context<'_>, mut alarm: Pin<&mut Option<Sleep>>) -> Poll<()> {
        let Some(bus) = self.bus() else {
            return Poll::Ready(());
        };
        for _ in 0..STEPS_PER_TURN {
            match bus.drive(cx.waker()) {
                Drive::Again => {}
                Drive::Stop => return Poll::Ready(()),
                Drive::Sleep(until) => {
                    let time = bus.host().0.start.checked_add(Duration::from_nanos(until.ticks()));
                    alarm.set(time.filter(|_| until != Instant::NEVER).map(sleep_until));
                    ready!(
                        alarm.as_mut().as_pin_mut().map_or(Poll::Pending, |alarm| alarm.poll(cx))
                    );
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn bus(&self) -> Option<Bus<Tokio<E>>> {
        self.0.upgrade().map(Tokio).map(Bus::from_host)
    }
}

impl<E: Tagged> Drop for Driver<E> {
    /// A runtime that stops drops its tasks, even one that it never polled.
    fn drop(&mut self) {
        if let Some(bus) = self.bus() {
            bus.abandon();
        }
    }
}
