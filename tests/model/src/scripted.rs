//! A host for a bus whose executor and clock are a script. It audits the router at every unlock.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use tagbus_core::adapter::{BusState, Drive};
use tagbus_core::raw::{Router, Storage};
use tagbus_core::{Bus, Host, Instant};

use crate::driver::Woken;
use crate::naive::Note;

pub struct Scripted<S: Storage>(Rc<Shared<S>>);

struct Shared<S: Storage> {
    state: RefCell<BusState<Note, S>>,
    now: Cell<Instant>,
    slack: u64,
}

impl<S: Storage> Scripted<S> {
    pub fn bus(router: Router<Note, S>) -> Bus<Self> {
        Self::with_slack(router, 0)
    }

    pub fn with_slack(router: Router<Note, S>, slack: u64) -> Bus<Self> {
        Bus::from_host(Self(Rc::new(Shared {
            state: BusState::new(router).into(),
            now: Instant::ZERO.into(),
            slack,
        })))
    }

    /// Moves the clock on, and drives the bus until it would sleep.
    pub fn advance(&self, ticks: u64) {
        self.0.now.set(self.now().plus(ticks));
        while Bus::from_host(self.clone()).drive(Waker::noop()) == Drive::Again {}
    }
}

impl<S: Storage> Clone for Scripted<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Storage> Host for Scripted<S> {
    type Event = Note;
    type Storage = S;

    const TICKS_PER_SECOND: u32 = 1;

    fn now(&self) -> Instant {
        self.0.now.get()
    }

    fn clock_slack(&self) -> u64 {
        self.0.slack
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<Note, S>) -> R) -> R {
        let mut state = self.0.state.borrow_mut();
        let result = work(&mut state);
        state.audit();
        result
    }
}

/// A future, and whether an executor would poll it.
pub struct Task<T> {
    future: Pin<Box<dyn Future<Output = T>>>,
    woken: Arc<Woken>,
}

impl<T> Task<T> {
    pub fn new(future: impl Future<Output = T> + 'static) -> Self {
        Self { future: Box::pin(future), woken: Arc::new(Woken(true.into())) }
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(Relaxed)
    }

    pub fn poll(&mut self) -> Poll<T> {
        self.woken.0.store(false, Relaxed);
        self.future.as_mut().poll(&mut Context::from_waker(&self.woken.clone().into()))
    }
}
