//! Long work is done by whoever caused it, or by the driver, and not by a call that comes between.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;

use futures::FutureExt;
use tagbus_std::Limits;
use tagbus_tests::waker_fn;

use crate::{at, publish, run_to, start};

const WAITS: usize = 10_000;

#[test]
fn an_unrelated_cycle_does_not_finish_a_teardown_or_an_expiry() {
    for closes in [true, false] {
        let (bus, scope) = start(Limits::default().step_budget(16));
        let crowd = bus.scope("crowd").unwrap();
        let [woken, woken_by_then] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
        let (count, seen) = (woken.clone(), woken_by_then.clone());
        // The first wake-up comes between two steps of the long work.
        let waker = waker_fn(move || {
            if count.fetch_add(1, Relaxed) == 0 {
                let mut wait = scope.wait("own", at(99)).unwrap();
                publish(scope.bus(), "own", [1]);
                assert!(wait.try_take().unwrap().is_some());
                seen.store(count.load(Relaxed), Relaxed);
            }
        });
        let mut waits = Vec::from_iter((0..WAITS).map(|_| crowd.wait("never", at(5)).unwrap()));
        for wait in &mut waits {
            assert!(wait.poll_unpin(&mut Context::from_waker(&waker)).is_pending());
        }
        match closes {
            true => crowd.close(),
            false => run_to(&bus, 5),
        }
        assert_eq!(woken.load(Relaxed), WAITS);
        assert!((1..100).contains(&woken_by_then.load(Relaxed)), "{woken_by_then:?}");
    }
}
