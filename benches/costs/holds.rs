//! Long pieces of work on a host whose every lock hold is one call of [`hold`].

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Waker;

use tagbus_benches::{Answer, poll, returns, task_waker};
use tagbus_tokio::adapter::{BusState, Drive};
use tagbus_tokio::raw::Heap;
use tagbus_tokio::{Host, Instant, Limits, Pool};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Work {
    /// Time comes close to deadlines that share a bucket of the wheel
    Cascade,
    /// Time passes them all
    Expire,
    /// Their scope closes
    Close,
}

struct Shared {
    state: RefCell<BusState<Answer, Heap>>,
    now: Cell<Instant>,
    is_counting: Cell<bool>,
}

#[derive(Clone)]
struct Counted(Rc<Shared>);

impl Host for Counted {
    type Event = Answer;
    type Storage = Heap;

    const TICKS_PER_SECOND: u32 = 1_000_000_000;

    fn now(&self) -> Instant {
        self.0.now.get()
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<Answer, Heap>) -> R) -> R {
        let (mut work, mut result) = (Some(work), None);
        let mut run = || result = work.take().map(|work| work(&mut self.0.state.borrow_mut()));
        if self.0.is_counting.get() {
            hold(&mut run)
        } else {
            run()
        }
        result.unwrap()
    }
}

/// Callgrind counts each call of this function by itself.
#[inline(never)]
fn hold(work: &mut dyn FnMut()) {
    black_box(work)();
    black_box(());
}

pub fn run(work: Work, size: usize) {
    const BUCKET: u64 = 1 << 36;
    let state = RefCell::new(BusState::with_limits(Limits::default().waits(size)).unwrap());
    let shared = Rc::new(Shared { state, now: Cell::default(), is_counting: Cell::new(false) });
    let bus = tagbus_core::Bus::from_host(Counted(shared.clone()));
    let (scope, waker) = (bus.scope("requests").unwrap(), task_waker());
    let mut rng = fastrand::Rng::with_seed(1);
    for answer in returns(size) {
        let deadline = Instant::from_ticks(rng.u64(BUCKET + 1..2 * BUCKET));
        let mut wait = scope.wait(answer.tag, deadline).unwrap();
        assert!(poll(Pin::new(&mut wait), &waker).is_pending());
        std::mem::forget(wait);
    }

    shared.is_counting.set(true);
    match work {
        // None is due at the bucket's start, so one more is set there to have it opened.
        Work::Cascade => {
            std::mem::forget(scope.timer(Instant::from_ticks(BUCKET)));
            shared.now.set(Instant::from_ticks(BUCKET));
        }
        Work::Expire => shared.now.set(Instant::from_ticks(2 * BUCKET)),
        Work::Close => scope.close(),
    }
    while bus.drive(Waker::noop()) == Drive::Again {}
    shared.is_counting.set(false);
    let is_armed = bus.drive(Waker::noop()) != Drive::Sleep(Instant::NEVER);
    assert_eq!(is_armed, matches!(work, Work::Cascade));
    assert_eq!(bus.gauge(Pool::Waits).used == 0, matches!(work, Work::Close));
}
