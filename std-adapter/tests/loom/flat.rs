//! A flat router, whose calls leave their wakers for another hold of the lock.

use std::sync::Arc;

use tagbus_core::adapter::{BusState, Drive};
use tagbus_core::raw::Router;
use tagbus_core::{Bus, Host, Instant, inline_storage};

use super::*;

inline_storage!(struct Pools { scopes: 2, waits: 3, subscriptions: 0, timers: 0, events: 2 });

#[derive(Clone)]
struct Locked(Arc<loom::sync::Mutex<BusState<Tag, Pools>>>);

impl Host for Locked {
    type Event = Tag;
    type Storage = Pools;

    const TICKS_PER_SECOND: u32 = 1;

    fn now(&self) -> Instant {
        Instant::ZERO
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<Tag, Pools>) -> R) -> R {
        work(&mut self.0.lock().unwrap())
    }
}

fn start() -> Bus<Locked> {
    Bus::from_host(Locked(Arc::new(loom::sync::Mutex::new(BusState::new(Router::new())))))
}

#[test]
fn a_closed_waits_slot_is_used_again_only_once_its_task_is_woken() {
    model(|| {
        let bus = start();
        let [closing, other] = ["closing", "other"].map(|name| bus.scope(name).unwrap());
        let wait = closing.wait("x", None).unwrap();
        let sleeper = spawn(move || wait.block());
        let closer = spawn(move || drop(closing));
        let mut next = other.wait("y", None).unwrap();
        assert!(Pin::new(&mut next).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert!(sleeper.join().unwrap() == Err(Ended::Closed) && closer.join().is_ok());
    });
}

#[test]
fn a_new_deadline_wakes_the_driver() {
    model(|| {
        let bus = start();
        let driven = bus.clone();
        let driver = spawn(move || {
            let is_armed = |cx: &mut Context<'_>| match driven.drive(cx.waker()) {
                Drive::Sleep(Instant::NEVER) => Poll::Pending,
                _ => Poll::Ready(()),
            };
            std::future::poll_fn(is_armed).block();
        });
        let _wait = bus.wait("x", NEAR).unwrap();
        driver.join().unwrap();
    });
}
