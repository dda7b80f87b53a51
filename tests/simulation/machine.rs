//! What a bus runs on: a lock that watches what is done under it, a clock, and wakers.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use fastrand::Rng;
use tagbus_core::adapter::BusState;
use tagbus_core::raw::{Heap, Router, Storage};
use tagbus_core::{Bus, CallSlots, Host, Instant, Limits, inline_storage};

use crate::message::{IS_LOCKED, Message, note_user_code};

/// A hold of the lock has room for a retry's step, the call's own attempt, and a step after it.
const STEPS_PER_HOLD: usize = 3;

pub type On<S> = &'static Machine<S>;

inline_storage! {
    pub struct Flat { waits: 4, subscriptions: 6, timers: 4, patterns: 16, events: 24, queue_entries: 24 }
}

inline_storage! {
    pub struct Searched {
        scopes: 12, waits: 16, subscriptions: 8, timers: 6, patterns: 24, quotas: 2, filters: 8,
        holding_patterns: 5, endpoints: 2, events: 16, queue_entries: 40, step_budget: 1,
    }
}

inline_storage! {
    pub struct Indexed {
        scopes: 12, waits: 30, subscriptions: 12, timers: 8, patterns: 40, quotas: 2, filters: 12,
        holding_patterns: 5, endpoints: 2, events: 30, event_bytes: 400, queue_entries: 60, step_budget: 2,
    }
}

/// A kind of storage that a machine can start a router on.
pub trait Boot: Storage + Sized + 'static {
    /// Those that it can have.
    const STEP_BUDGETS: &[usize];

    fn router(step_budget: usize, rng: &mut Rng) -> Router<Message, Self>;
}

impl Boot for Heap {
    const STEP_BUDGETS: &[usize] = &[1, 2, 64, 256];

    fn router(step_budget: usize, rng: &mut Rng) -> Router<Message, Self> {
        let limits = (Limits::SMALL.scopes(12).waits(rng.usize(6..30)).subscriptions(12).timers(8))
            .patterns(40)
            .quotas(2)
            .filters(12)
            .holding_patterns(5)
            .endpoints(2)
            .events(rng.usize(12..100))
            .event_bytes(rng.usize(200..2000))
            .queue_entries(rng.usize(30..200))
            .step_budget(step_budget);
        Router::with_limits(limits).unwrap()
    }
}

macro_rules! boot_inline {
    ($($storage:ty: $step_budget:expr),*) => {$(
        impl Boot for $storage {
            const STEP_BUDGETS: &[usize] = &[$step_budget];

            fn router(_: usize, _: &mut Rng) -> Router<Message, Self> {
                Router::new()
            }
        }
    )*};
}

boot_inline!(Flat: 4, Searched: 1, Indexed: 2);

thread_local! {
    static FILTERED: Cell<usize> = const { Cell::new(0) };
}

/// The one filter. It runs under the lock, so its calls measure the work of a hold.
pub fn is_even(message: &Message) -> bool {
    FILTERED.set(FILTERED.get() + 1);
    message.id().is_multiple_of(2)
}

/// It outlasts its buses, as a device's `static`s do.
pub struct Machine<S: Storage> {
    state: RefCell<BusState<Message, S>>,
    step_budget: Cell<usize>,
    pub clock: Cell<Instant>,
    pub slots: [CallSlots<u32, u32, 3>; 2],
}

impl<S: Boot> Machine<S> {
    pub fn leak() -> &'static Bus<On<S>> {
        let machine = Box::leak(Box::new(Self {
            state: BusState::new(S::router(1, &mut Rng::with_seed(0))).into(),
            step_budget: 0.into(),
            clock: Instant::ZERO.into(),
            slots: [const { CallSlots::new() }; 2],
        }));
        Box::leak(Box::new(Bus::from_host(&*machine)))
    }

    /// With an `epoch` of 0, it is a device that has no source of randomness.
    pub fn restart(&self, epoch: u64, rng: &mut Rng) {
        let step_budget = S::STEP_BUDGETS[rng.usize(..S::STEP_BUDGETS.len())];
        let mut router = S::router(step_budget, rng);
        router.seed(epoch, rng.u64(..));
        self.step_budget.set(step_budget);
        self.clock.set(Instant::from_ticks(rng.u64(..1000)));
        self.state.replace(BusState::new(router));
    }
}

impl<S: Storage> Host for On<S> {
    type Event = Message;
    type Storage = S;

    const TICKS_PER_SECOND: u32 = 1000;

    fn now(&self) -> Instant {
        self.clock.get()
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<Message, S>) -> R) -> R {
        FILTERED.set(0);
        IS_LOCKED.set(true);
        let result = work(&mut self.state.borrow_mut());
        IS_LOCKED.set(false);
        assert!(FILTERED.get() <= STEPS_PER_HOLD * self.step_budget.get(), "a hold is too long");
        result
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        note_user_code();
        self.0.store(true, Relaxed);
    }
}

/// A task's waker, and whether an executor would poll that task.
pub struct Task {
    flag: Arc<Flag>,
    pub waker: Waker,
}

impl Task {
    pub fn new() -> Self {
        let flag = Arc::new(Flag(true.into()));
        Self { waker: flag.clone().into(), flag }
    }

    pub fn take_wake_up(&self) -> bool {
        self.flag.0.swap(false, Relaxed)
    }

    /// A task that nothing has woken must have nothing to find.
    pub fn poll<T>(&self, poll: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        let was_woken = self.take_wake_up();
        let result = poll(&mut Context::from_waker(&self.waker));
        if result.is_ready() {
            assert!(was_woken, "a task slept though it could go on");
            self.waker.wake_by_ref();
        }
        result
    }
}
