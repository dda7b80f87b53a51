use std::task::Poll;

use futures::future::FusedFuture;
use tagbus_std::{Ended, Error, Filter, Limits, Pattern, Pool};
use tagbus_tests::{Task, in_use, secs};

use crate::{Note, at, note, publish, run_to, start};

#[test]
fn a_wait_takes_the_first_match_of_any_pattern_once() {
    let (bus, scope) = start(Limits::default());
    publish(&bus, "b", [0]);
    let mut wait = scope.wait(["a", "b"], None).unwrap();
    publish(&bus, "c", [1]);
    assert_eq!(wait.try_take(), Ok(None));
    publish(&bus, "b", [2]);
    publish(&bus, "a", [3]);
    let delivery = wait.try_take().unwrap().unwrap();
    assert_eq!((delivery.number, delivery.position.sequence), (2, 3));
    assert!(wait.is_terminated() && wait.try_take() == Ok(None));
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn an_outcome_is_kept_past_the_deadline_and_the_shutdown() {
    let (bus, scope) = start(Limits::default());
    let mut served = scope.wait("a", at(10)).unwrap();
    let mut late = scope.wait("b", at(10)).unwrap();
    let mut cut = scope.wait("c", at(99)).unwrap();
    publish(&bus, "a", [1]);
    run_to(&bus, 10);
    publish(&bus, "b", [2]);
    bus.shutdown();
    run_to(&bus, 100);
    assert_eq!(served.try_take().unwrap().unwrap().number, 1);
    assert_eq!(late.try_take(), Err(Ended::TimedOut));
    assert_eq!(cut.try_take(), Err(Ended::Shutdown));
}

#[test]
fn a_shutdown_refuses_everything_after_it() {
    let (bus, scope) = start(Limits::default());
    bus.shutdown();
    let refusal = Error::Ended(Ended::Shutdown);
    assert_eq!(bus.scope("late").unwrap_err(), refusal);
    assert_eq!(scope.wait("a", None).unwrap_err(), refusal);
    assert_eq!(scope.subscribe("a", 1).unwrap_err(), refusal);
    assert_eq!(scope.timer(secs(1)).unwrap_err(), refusal);
    let refused = bus.publish(note("a", 7)).unwrap_err();
    assert_eq!((refused.error, refused.event), (refusal, note("a", 7)));
}

#[test]
fn a_deadline_moves_either_way_until_it_has_passed() {
    let (bus, scope) = start(Limits::default());
    let mut wait = scope.wait("a", at(10)).unwrap();
    assert!(wait.set_deadline(at(1000)));
    run_to(&bus, 500);
    assert!(wait.set_deadline(at(600)));
    run_to(&bus, 599);
    assert_eq!(wait.try_take(), Ok(None));
    run_to(&bus, 600);
    assert!(!wait.set_deadline(None));
    assert_eq!(wait.try_take(), Err(Ended::TimedOut));
}

#[test]
fn an_answer_from_inside_the_sending_call_is_not_missed() {
    let (bus, scope) = start(Limits::default());
    let mut requests = scope.subscribe(Pattern::prefix("ask/"), 1).unwrap();
    let reply_to = std::sync::Arc::new(std::sync::Mutex::new(String::new()));
    let (responder, address) = (bus.clone(), reply_to.clone());
    let answers_at_once =
        tagbus_tests::waker_fn(move || publish(&responder, &address.lock().unwrap(), [42]));
    assert!(requests.poll_recv(&mut std::task::Context::from_waker(&answers_at_once)).is_pending());

    let mut reply = scope
        .request(secs(1), |tag| {
            *reply_to.lock().unwrap() = tag.to_owned();
            note("ask/1", 0)
        })
        .unwrap();
    assert_eq!(reply.try_take().unwrap().unwrap().number, 42);
}

#[test]
fn a_request_can_fail_at_once_when_nobody_gets_it() {
    let (bus, scope) = start(Limits::default().step_budget(1));
    let ask = |number| scope.request_if_heard(secs(1), |_| note("ask", number)).unwrap();
    assert_eq!(ask(1).try_take(), Err(Ended::Unheard));

    let _even = scope
        .subscribe_where("ask", &Filter::from_fn(|ask: &Note| ask.number.is_multiple_of(2)), 9)
        .unwrap();
    assert_eq!(ask(2).try_take(), Ok(None));
    assert_eq!(ask(3).try_take(), Err(Ended::Unheard));
    assert_eq!(scope.request(secs(1), |_| note("ask", 5)).unwrap().try_take(), Ok(None));
    assert_eq!(bus.gauge(Pool::Waits).used, 0);
}

#[test]
fn a_request_that_cannot_wait_is_not_published() {
    let (bus, scope) = start(Limits::default().waits(0));
    let refused = scope.request(secs(1), |_| note("ask", 1)).unwrap_err();
    assert_eq!(refused.error, Error::Full { pool: Pool::Waits, capacity: 0 });
    assert_eq!((refused.event.number, bus.position().sequence), (1, 0));
}

#[test]
fn other_traffic_does_not_delay_a_timeout() {
    let (bus, scope) = start(Limits::default());
    let mut wait = scope.wait("x", at(100)).unwrap();
    for now in 0..100 {
        run_to(&bus, now);
        publish(&bus, "y", 0..10);
        assert_eq!(wait.try_take(), Ok(None));
    }
    run_to(&bus, 100);
    assert_eq!(wait.try_take(), Err(Ended::TimedOut));
}

#[test]
fn waits_that_end_in_every_way_pass_through_room_for_8() {
    let (bus, scope) = start(Limits::default().waits(8));
    for round in 0..12_500 {
        let mut waits: Vec<_> =
            (0..8).map(|n| scope.wait(format!("w/{n}"), at(round + 1)).unwrap()).collect();
        waits.truncate(6);
        (0..3).for_each(|n| publish(&bus, &format!("w/{n}"), [round]));
        run_to(&bus, round + 1);
        let served: Vec<_> =
            waits.iter_mut().map(|wait| wait.try_take().transpose().unwrap().is_ok()).collect();
        assert_eq!(served, [true, true, true, false, false, false]);
    }
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn abandoned_requests_leave_no_record() {
    let (bus, scope) = start(Limits::default());
    let mut reply_tags = std::collections::HashSet::new();
    for _ in 0..10_000 {
        drop(scope.request(secs(60), |tag| {
            reply_tags.insert(tag.to_owned());
            note("ask", 0)
        }));
    }
    assert_eq!(reply_tags.len(), 10_000);
    assert!(reply_tags.iter().all(|tag| tag.starts_with(&*bus.reply_prefix())));
    reply_tags.iter().for_each(|tag| publish(&bus, tag, [1]));
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
    assert_eq!(bus.gauge(Pool::Waits).peak, 1);
}

#[test]
fn a_distant_deadline_is_gone_once_the_wait_is_matched() {
    let (bus, scope) = start(Limits::default());
    let mut wait = scope.wait("x", secs(30 * 86_400)).unwrap();
    publish(&bus, "x", [1]);
    assert_eq!(bus.host().advance(secs(0)), tagbus_std::Instant::NEVER);
    assert!(wait.try_take().transpose().unwrap().is_ok());
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn a_filter_passes_over_the_wrong_return() {
    let (bus, scope) = start(Limits::default());
    let wanted = 2;
    let filter = Filter::new(move |ret: &Note| ret.number == wanted);
    let mut wait = scope.wait_where(Pattern::glob("salt/job/*/ret/*"), &filter, None).unwrap();
    publish(&bus, "salt/job/1/ret/a", [1, 2, 3]);
    assert_eq!(wait.try_take().unwrap().unwrap().number, 2);
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn tasks_on_one_tag_are_each_woken_once() {
    let (bus, scope) = start(Limits::default());
    let mut waiting: Vec<_> =
        (0..2).map(|_| (Task::default(), scope.wait("x", None).unwrap())).collect();
    for _ in 0..3 {
        assert!(
            waiting
                .iter_mut()
                .all(|(task, wait)| task.poll(wait).is_pending() && task.wakes() == 0)
        );
    }
    publish(&bus, "x", [1, 2]);
    for (task, wait) in &mut waiting {
        assert_eq!(task.wakes(), 1);
        assert!(matches!(task.poll(wait), Poll::Ready(Ok(note)) if note.number == 1));
    }
}

#[test]
fn only_the_task_that_polled_last_is_woken() {
    let (bus, scope) = start(Limits::default());
    let (first, second) = (Task::default(), Task::default());
    let mut wait = scope.wait("x", None).unwrap();
    assert!(first.poll(&mut wait).is_pending() && second.poll(&mut wait).is_pending());
    publish(&bus, "x", [1]);
    assert_eq!((first.wakes(), second.wakes()), (0, 1));
}

#[test]
fn a_million_waits_fit_and_one_more_names_the_pool() {
    let (bus, scope) = start(Limits::default().waits(1_000_000));
    let mut waits: Vec<_> =
        (0..1_000_000).map(|n| scope.wait(format!("w/{n}"), at(n + 1)).unwrap()).collect();
    let refusal = scope.wait("one more", None).unwrap_err();
    assert_eq!(refusal, Error::Full { pool: Pool::Waits, capacity: 1_000_000 });
    assert!(refusal.to_string().contains("raise `Limits::waits`"));

    run_to(&bus, 500_000);
    publish(&bus, "w/777777", [7]);
    let outcomes: Vec<_> =
        waits.iter_mut().filter_map(|wait| wait.try_take().transpose()).collect();
    assert_eq!(outcomes.len(), 500_001);
    assert_eq!(outcomes[500_000].as_ref().unwrap().number, 7);
    drop(scope);
    assert_eq!(in_use(&bus), []);
}
