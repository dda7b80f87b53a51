//! The driver, deadlines that move, and the lock itself.

use super::*;

#[test]
fn an_earlier_deadline_is_armed_while_the_driver_falls_asleep() {
    check(|_, scope| {
        let _distant = scope.timer(FAR).unwrap();
        assert_eq!(scope.timer(NEAR).unwrap().block(), Ok(()));
    });
}

#[test]
fn the_last_handle_is_dropped_during_a_wake() {
    struct Owner(std::sync::Mutex<Option<(tagbus_std::Wait<Tag>, Scope<Tag>)>>);

    impl std::task::Wake for Owner {
        fn wake(self: std::sync::Arc<Self>) {
            let handles = self.0.lock().unwrap().take();
            drop(handles);
        }
    }

    model(|| {
        let scope = start().scope("test").unwrap();
        let (mut wait, bus) = (scope.wait("x", None).unwrap(), scope.bus().clone());
        let owner = std::sync::Arc::new(Owner(None.into()));
        let poll = Pin::new(&mut wait).poll(&mut Context::from_waker(&owner.clone().into()));
        assert!(matches!(poll, Poll::Pending));
        let timer = scope.timer(NEAR).unwrap();
        *owner.0.lock().unwrap() = Some((wait, scope));
        drop(owner);
        // The timer thread is at work while the wake drops the scope, and then the rest goes.
        bus.publish("x").unwrap();
        drop((timer, bus));
    });
}

/// Loom switches threads only at its own operations. With one of those inside the lock, others find
/// the lock taken and have to queue.
#[test]
fn three_threads_against_the_lock() {
    use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    model(|| {
        let lock = std::sync::Arc::new(tagbus_core::__private::Lock::new(AtomicUsize::new(0)));
        let add = move || {
            lock.with(|count| {
                let before = count.load(Relaxed);
                thread::yield_now();
                count.store(before + 1, Relaxed);
                before
            })
        };
        let others = [(); 2].map(|()| spawn(add.clone()));
        let own = add();
        assert_eq!(own + others.map(|it| it.join().unwrap()).iter().sum::<usize>(), 3);
    });
}

#[test]
fn the_driver_counts_a_deadline_that_a_busy_bus_has_put_off() {
    model(|| {
        let bus = Bus::<Tag>::new(LIMITS);
        let scope = bus.scope("test").unwrap();
        for _ in 0..LAZY_AFTER {
            drop(scope.wait("x", FAR));
        }
        let (start, wait) = (bus.now(), scope.wait("x", NEAR).unwrap());
        assert_eq!(wait.block().err(), Some(Ended::TimedOut));
        assert!(bus.between(start, bus.now()) >= NEAR);
    });
}

#[test]
fn a_scopes_new_deadline_against_the_listener_under_its_cursor() {
    check(|_, scope| {
        // The sweep's first step passes the newest, and leaves the cursor on the next.
        let [kept, dropped, _newest] = [(); 3].map(|()| scope.wait("x", None).unwrap());
        let dropper = spawn(move || drop(dropped));
        scope.set_deadline(NEAR).unwrap();
        assert_eq!(kept.block().err(), Some(Ended::ScopeTimedOut));
        dropper.join().unwrap();
    });
}
