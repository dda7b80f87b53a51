//! Rules that hold between two features, and that neither's own tests reach.

use std::pin::pin;
use std::task::Poll;

use tagbus_std::{
    Ended, Endpoint, Error, Filter, Gauge, Instant, Limits, Overflow, Pattern, Pool, Priority,
    Queue, Quota, Regex,
};
use tagbus_tests::{Task, in_use, secs};

use crate::{at, drain, heavy, note, publish, run_to, start};

const HOLD: Queue = Queue::new(1).overflow(Overflow::Hold);

#[test]
fn a_protected_gather_holds_publishers_and_loses_no_reply() {
    let (bus, scope) = start(Limits::default().events(1));
    let gather = scope.gather("ret/", ["a", "b"], None).unwrap();
    gather.set_priority(Priority::Protected).unwrap();
    publish(&bus, "ret/a", [1]);
    assert_eq!(bus.publish(note("ret/b", 2)).unwrap_err().error, Error::Held);
}

#[test]
fn a_listener_that_is_refused_for_crowding_leaves_nothing_behind() {
    let (bus, scope) = start(Limits::default().unanchored_patterns(1));
    let (mut waits, mut before) = (Vec::new(), Vec::new());
    let refusal = (1..99).find_map(|len| {
        before = in_use(&bus);
        let wait = scope.wait(Pattern::glob(&format!("j{}", "?".repeat(len))), None);
        wait.map(|it| waits.push(it)).err()
    });
    assert_eq!(refusal, Some(Error::Full { pool: Pool::UnanchoredPatterns, capacity: 1 }));
    assert_eq!((in_use(&bus), bus.gauge(Pool::UnanchoredPatterns).used), (before, 1));
}

#[test]
fn a_permit_waits_only_for_a_holding_reader_whose_pattern_matches() {
    let ((bus, scope), digits) = (start(Limits::default()), Regex::new(r"job/\d").unwrap());
    let _full = scope.subscribe([Pattern::regex(&digits), Pattern::exact("y")], HOLD).unwrap();
    publish(&bus, "job/1", [1]);
    let has_room = |tag| Task::default().poll(&mut pin!(scope.permit(tag, 1))).is_ready();
    assert_eq!(["job/2", "y", "job/x", "z"].map(has_room), [false, false, true, true]);
}

#[test]
fn a_permit_keeps_its_place_in_the_queue_that_has_the_fewest() {
    let (bus, scope) = start(Limits::default());
    let hold = |len| Queue::new(len).overflow(Overflow::Hold);
    let _readers =
        [(["x", "a"], 5), (["x", "b"], 3)].map(|it| scope.subscribe(it.0, hold(it.1)).unwrap());
    let permit = |tag| match Task::default().poll(&mut pin!(scope.permit(tag, 1))) {
        Poll::Ready(room) => room.unwrap(),
        Poll::Pending => panic!("there is room"),
    };
    publish(&bus, "a", 0..2);
    let _rooms = [permit("a"), permit("x")];
    let places = |tag| (0..).take_while(|&number| bus.publish(note(tag, number)).is_ok()).count();
    assert_eq!(["a", "b"].map(places), [1, 3]);
}

#[test]
fn a_scope_has_a_gauge_only_for_what_its_own_quota_caps() {
    let (bus, _scope) = start(Limits::default());
    let tenant = bus.scope_with("tenant", Quota::UNLIMITED.waits(7), None).unwrap();
    let _wait = tenant.wait("x", None).unwrap();
    let gauges = [Pool::Waits, Pool::Timers].map(|pool| tenant.gauge(pool));
    assert_eq!(gauges, [Some(Gauge { used: 1, peak: 1, capacity: 7 }), None]);
}

#[test]
fn the_latest_event_may_fill_a_quota_of_bytes_and_not_pass_it() {
    let (bus, _scope) = start(Limits::default());
    let tenant = bus.scope_with("tenant", Quota::UNLIMITED.event_bytes(10), None).unwrap();
    let mut reader = tenant.subscribe(Pattern::ALL, Queue::latest(9)).unwrap();
    let mut after = |weights: [usize; 2]| {
        bus.publish(heavy("a", 1, weights[0])).unwrap();
        bus.publish(heavy("b", 2, weights[1])).unwrap();
        drain(&mut reader)
    };
    assert_eq!([after([4, 6]), after([4, 8])], ["1 2", "Lost(1) 2"]);
}

#[test]
fn a_wait_may_fill_a_quota_of_bytes_and_a_holding_queue_is_past_caring() {
    let (bus, _scope) = start(Limits::default());
    let tenant = || bus.scope_with("tenant", Quota::UNLIMITED.event_bytes(10), None).unwrap();
    let (waiting, holding) = (tenant(), tenant());
    let (mut wait, mut reader) =
        (waiting.wait("x", None).unwrap(), holding.subscribe("x", HOLD).unwrap());
    bus.publish(heavy("x", 1, 10)).unwrap();
    assert!(wait.try_take().unwrap().is_some() && drain(&mut reader) == "1");
}

#[test]
fn moving_a_scopes_deadline_wakes_no_task_that_has_nothing_to_find() {
    let (task, (_bus, scope)) = (Task::default(), start(Limits::default()));
    let mut wait = scope.wait("x", None).unwrap();
    assert!(task.poll(&mut wait).is_pending() && scope.set_deadline(secs(9)).is_ok());
    assert_eq!(task.wakes(), 0);
}

#[test]
fn a_call_that_times_out_is_counted_and_a_producer_is_not() {
    const ECHO: Endpoint<(), ()> = Endpoint::new("echo");
    let (task, (bus, scope)) = (Task::default(), start(Limits::default()));
    let _server = scope.serve(ECHO, 1).unwrap();
    let (mut call, mut producer) = (bus.call(ECHO, (), at(5)), pin!(scope.until_heard("x", at(9))));
    assert!(task.poll(&mut call).is_pending() && task.poll(&mut producer).is_pending());
    let counts = [5, 9].map(|ticks| {
        run_to(&bus, ticks);
        bus.counters().timed_out
    });
    assert_eq!(counts, [1, 1]);
}

#[test]
fn a_sender_that_waits_for_the_store_looks_for_a_deadlock_only_if_a_reader_could_be_the_cause() {
    let looks_again = [None, Some(Queue::SHARED), Some(HOLD)].map(|queue| {
        let (bus, scope) = start(Limits::default().event_bytes(10));
        let reader = queue.map(|queue| bus.subscribe("other", queue).unwrap());
        reader.iter().for_each(|it| it.set_priority(Priority::Protected).unwrap());
        let (_all, mut sending) = (scope.try_reserve(10).unwrap(), scope.send(note("x", 1)));
        assert!(Task::default().poll(&mut sending).is_pending());
        bus.host().advance(secs(0)) != Instant::NEVER
    });
    assert_eq!(looks_again, [false, true, true]);
}

#[test]
fn polling_a_deadlocked_send_does_not_put_off_its_failure_but_reading_does() {
    let (task, (bus, scope)) = (Task::default(), start(Limits::default()));
    let queue = Queue::new(9).bytes(10).overflow(Overflow::Hold);
    let mut reader = scope.subscribe("x", queue).unwrap();
    [1, 1, 10].into_iter().for_each(|weight| _ = bus.publish(heavy("x", 0, weight)).unwrap());
    let mut sending = scope.send(note("x", 1));
    let mut after = |seconds| {
        bus.host().advance(secs(seconds));
        task.poll(&mut sending).map(|sent| sent.unwrap_err().error)
    };
    assert_eq!([after(0), after(20)], [Poll::Pending; 2]);
    // The queue is still full.
    reader.try_recv().unwrap();
    assert_eq!([after(10), after(20)], [Poll::Pending; 2]);
    assert_eq!(after(10), Poll::Ready(Error::Deadlock));
}

#[test]
fn a_send_with_all_its_room_goes_before_one_with_a_part() {
    let (task, (bus, scope)) = (Task::default(), start(Limits::default()));
    let mut reader = scope.subscribe("x", HOLD).unwrap();
    publish(&bus, "x", [0]);
    let mut sends = [(1, 9), (2, 1)]
        .map(|(number, weight)| scope.try_reserve(1).unwrap().send(heavy("x", number, weight)));
    let mut turn = || {
        sends.iter_mut().for_each(|send| _ = task.poll(send));
        drain(&mut reader)
    };
    assert_eq!([turn(), turn(), turn()], ["0", "2", "1"]);
}

#[test]
fn a_worker_is_woken_only_if_there_is_an_event_for_it() {
    let (tasks, (bus, scope)) = ([(); 4].map(|()| Task::default()), start(Limits::default()));
    let first = scope.subscribe("x", 9).unwrap().into_worker().unwrap();
    let mut workers = [(); 4].map(|()| first.try_clone().unwrap());
    let mut turns = workers.each_mut().map(|worker| worker.recv());
    assert!(tasks.iter().zip(&mut turns).all(|(task, turn)| task.poll(turn).is_pending()));
    publish(&bus, "x", [1, 2]);
    assert!(tasks[0].poll(&mut turns[0]).is_ready() && tasks[1].poll(&mut turns[1]).is_ready());
    let [.., leaving, _staying] = turns;
    drop(leaving);
    assert_eq!(tasks.each_ref().map(Task::wakes), [1, 1, 0, 0]);
}

#[test]
fn a_filter_is_dropped_by_the_look_that_finds_its_wait_ended() {
    let ((bus, scope), captured) = (start(Limits::default()), std::sync::Arc::new(()));
    let copy = captured.clone();
    let filter = Filter::new(move |_| std::sync::Arc::strong_count(&copy) > 0);
    let mut wait = scope.wait_where("x", &filter, at(5)).unwrap();
    drop(filter);
    run_to(&bus, 5);
    assert_eq!(
        (wait.try_take(), std::sync::Arc::strong_count(&captured)),
        (Err(Ended::TimedOut), 1)
    );
}

#[test]
fn a_sender_whose_scope_has_timed_out_is_in_nobodys_way_though_it_is_never_polled() {
    let (task, (bus, scope)) = (Task::default(), start(Limits::default()));
    let (mut reader, brief) = (
        scope.subscribe("x", HOLD).unwrap(),
        bus.scope_with("brief", Quota::UNLIMITED, at(5)).unwrap(),
    );
    publish(&bus, "x", [0]);
    let (mut forgotten, mut next) = (brief.send(note("x", 1)), scope.send(note("x", 2)));
    assert!(task.poll(&mut forgotten).is_pending() && task.poll(&mut next).is_pending());
    run_to(&bus, 5);
    assert!(drain(&mut reader) == "0" && task.poll(&mut next).is_ready());
}

#[test]
fn a_sender_is_not_deadlocked_by_an_empty_queue_of_its_own() {
    let (task, (bus, scope)) = (Task::default(), start(Limits::default().event_bytes(10)));
    let (_empty, _all) = (scope.subscribe("x", HOLD).unwrap(), scope.try_reserve(10).unwrap());
    let mut sending = scope.send(note("x", 1));
    for _ in 0..3 {
        assert!(task.poll(&mut sending).is_pending());
        bus.host().advance(secs(30));
    }
}

#[test]
fn a_long_patterns_text_goes_back_to_its_scopes_quota() {
    let (bus, _scope) = start(Limits::default());
    let tenant = bus.scope_with("tenant", Quota::UNLIMITED.pattern_bytes(480), None).unwrap();
    let wait = tenant.wait("x".repeat(200).as_str(), None).unwrap();
    let used = || tenant.gauge(Pool::PatternBytes).unwrap().used;
    let while_waiting = used();
    drop(wait);
    assert_eq!((while_waiting, used()), (192, 0));
}

#[test]
fn a_wait_wakes_both_a_producer_of_its_tag_and_a_driver_that_would_oversleep() {
    let ([driver, task], (bus, scope)) =
        ([(); 2].map(|()| Task::default()), start(Limits::default()));
    let mut producer = pin!(scope.until_heard("x", None));
    assert!(task.poll(&mut producer).is_pending());
    while bus.drive(&driver.waker()) == tagbus_core::adapter::Drive::Again {}
    let _wait = scope.wait("x", at(5)).unwrap();
    assert_eq!((driver.wakes(), task.wakes()), (1, 1));
}

#[test]
fn a_set_in_a_glob_can_be_negated() {
    assert_eq!(["a", "b", "!"].map(|tag| Pattern::glob("[!a]").matches(tag)), [false, true, true]);
}
