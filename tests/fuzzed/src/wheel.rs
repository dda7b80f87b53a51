use std::collections::BTreeSet;

use tagbus_core::raw::{Deferred, Heap, Router};
use tagbus_core::{Instant, Limits, Quota};

/// The wheel, through the router's timers, against a sorted list. An operation is four bytes.
pub fn wheel(script: &[u8]) {
    let mut router =
        Router::<&str, Heap>::with_limits(Limits::SMALL.timers(32).step_budget(1)).unwrap();
    let scope = router.open_scope(None, "fuzz".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    let timers: Vec<_> = (0..32).map(|_| router.timer(scope, Instant::NEVER).unwrap()).collect();
    let mut sorted: BTreeSet<_> = (0..32).map(|timer| (Instant::NEVER, timer)).collect();
    for &[operation, timer, size, scale] in script.as_chunks().0 {
        let (timer, time) =
            (usize::from(timer % 32), router.now().plus(u64::from(size) << (scale % 64)));
        match operation % 8 {
            0..=3 => {
                router.reset(timers[timer], time).unwrap();
                sorted.retain(|&(_, other)| other != timer);
                sorted.insert((time, timer));
            }
            4 => router.advance(time),
            5 => router.advance(router.next_deadline().min(time)),
            6 => (0..size % 8).for_each(|_| _ = router.step(&mut Deferred::new())),
            _ => while router.step(&mut Deferred::new()) {},
        }
        router.audit();
        for &(deadline, timer) in &sorted {
            let (is_due, has_fired) =
                (deadline <= router.now(), router.fired(timers[timer]).is_ready());
            assert!(
                has_fired == is_due || (is_due && router.has_work()),
                "{deadline:?} at {:?}",
                router.now()
            );
            assert!(has_fired || router.next_deadline() <= deadline);
        }
    }
}
