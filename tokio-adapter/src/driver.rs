//! Starts a bus, with the one task that runs its deadlines.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tagbus_core::__private::Lock;
use tagbus_core::adapter::{BusState, Drive, Launch};
use tagbus_core::{Bus, Instant, Limits, LimitsError, Tagged};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::{Sleep, sleep, sleep_until};

use crate::host::{Shared, Tokio};

/// Steps that the driver takes before it lets other tasks run.
const STEPS_PER_TURN: usize = 16;

/// The step of tokio's own timer, in nanoseconds.
const TIMER_TICK: u64 = 1_000_000;

impl<E: Tagged + Send + 'static> Launch for Tokio<E> {
    type Error = StartError;

    fn launch(limits: Limits) -> Result<Self, StartError> {
        let runtime = Handle::try_current().map_err(|_| StartError::NoRuntime)?;
        let shared = Arc::new(Shared {
            state: Lock::new(BusState::with_limits(limits).map_err(StartError::Limits)?),
            start: tokio::time::Instant::now(),
            clock_slack: match runtime.runtime_flavor() {
                RuntimeFlavor::MultiThread => TIMER_TICK,
                // Its clock can be paused and then advanced, and one task can keep the driver out.
                _ => 0,
            },
        });
        runtime.spawn(Driver::new(&shared).run());
        Ok(Self(shared))
    }
}

/// Why a bus could not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartError {
    /// Its memory could not be reserved.
    Limits(LimitsError),
    /// The caller is not inside a tokio runtime.
    NoRuntime,
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limits(error) => error.fmt(f),
            Self::NoRuntime => f.write_str(
                "there is no tokio runtime here; start the bus inside one, or use tagbus-std",
            ),
        }
    }
}

impl std::error::Error for StartError {}

/// Holds the bus only while it works, so that the last user's handle still frees it.
struct Driver<E: Tagged>(Weak<Shared<E>>);

impl<E: Tagged> Driver<E> {
    fn new(shared: &Arc<Shared<E>>) -> Self {
        // A runtime without timers is to fail here, in the caller, and not later in the task.
        drop(sleep(Duration::ZERO));
        Self(Arc::downgrade(shared))
    }

    async fn run(self) {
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
