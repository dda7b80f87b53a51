//! What the test suites share.

use std::pin::Pin;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use tagbus_core::{Bus, Host, Pool};

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/library/README.md")]
    struct Guide;
    #[doc = include_str!("../../docs/library/events.md")]
    struct Events;
    #[doc = include_str!("../../docs/library/calls.md")]
    struct Calls;
    #[doc = include_str!("../../docs/library/subscriptions.md")]
    struct Subscriptions;
    #[doc = include_str!("../../docs/library/scopes.md")]
    struct Scopes;
    #[doc = include_str!("../../docs/library/going-faster.md")]
    struct GoingFaster;
    #[doc = include_str!("../../docs/library/from-tokio.md")]
    struct FromTokio;
    #[doc = include_str!("../../docs/devices/README.md")]
    struct Embedded;
    #[doc = include_str!("../../docs/devices/link.md")]
    struct Link;
}

/// The `main` of tests that count the whole process's allocations. Each gets a process to itself,
/// so that it meets whatever is set up only once, and no thread that another test has left.
pub fn run_in_own_processes(tests: &[(&'static str, fn())]) {
    let mut arguments = Arguments::from_args();
    let (is_alone, shows_output) = (arguments.exact, arguments.nocapture);
    if is_alone {
        arguments.test_threads = Some(1);
    }
    let trials = tests.iter().map(|&(name, test)| {
        Trial::test(name, move || {
            if is_alone {
                test();
                return Ok(());
            }
            let child = Command::new(std::env::current_exe()?).args(["--exact", name]).output()?;
            let report = String::from_utf8([child.stderr, child.stdout].concat())?;
            if shows_output {
                print!("{report}");
            }
            if child.status.success() { Ok(()) } else { Err(report.into()) }
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit();
}

/// A number of seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A number of milliseconds.
pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// The pools that are in use, and by how much.
pub fn in_use<H: Host>(bus: &Bus<H>) -> Vec<(Pool, usize)> {
    Pool::ALL
        .iter()
        .map(|&pool| (pool, bus.gauge(pool).used))
        .filter(|&(_, used)| used > 0)
        .collect()
}

/// Stands in for a task, and counts how often it is woken.
#[derive(Default)]
pub struct Task(Arc<Wakes>);

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

impl Task {
    /// Its waker.
    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    /// Polls `future` once.
    pub fn poll<F: Future + Unpin>(&self, future: &mut F) -> Poll<F::Output> {
        Pin::new(future).poll(&mut Context::from_waker(&self.waker()))
    }

    /// How often it has been woken.
    pub fn wakes(&self) -> usize {
        self.0.0.load(Ordering::SeqCst)
    }
}

/// A waker that calls `action`.
pub fn waker_fn(action: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Action<F>(F);

    impl<F: Fn()> Wake for Action<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Action(action)).into()
}

/// A payload that calls a function when it is dropped.
pub struct OnDrop(Option<Box<dyn FnOnce() + Send + Sync>>);

impl OnDrop {
    /// An event with such a payload.
    pub fn event(
        tag: &str,
        action: impl FnOnce() + Send + Sync + 'static,
    ) -> tagbus_core::Event<Self> {
        tagbus_core::Event::with_weight(tag, Self(Some(Box::new(action))), 0)
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
