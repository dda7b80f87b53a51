use tagbus_std::roster::{Member, Roster};
use tagbus_std::{
    Ended, Error, GatherOptions, HashRoster, Limits, Outcome, Pool, Queue, Standing, simulated,
};
use tagbus_tests::{Task, in_use};

use crate::{Bus, Note, at, publish, run_to, start};

const J: &str = "salt/job/J/ret/";
const K: &str = "salt/job/K/ret/";

fn returns(bus: &Bus, job: &str, minions: &str) {
    minions.split(' ').for_each(|minion| publish(bus, &format!("{job}{minion}"), [0]));
}

fn ticks(ticks: u64) -> std::time::Duration {
    std::time::Duration::from_nanos(ticks)
}

/// All that can be read now and, if that is the end, the outcome.
fn drain<R: Roster<Note>>(gather: &mut simulated::Gather<Note, R>) -> String {
    let mut seen: Vec<_> = std::iter::from_fn(|| gather.try_next().transpose())
        .map(|item| match item {
            Ok(reply) if reply.standing == Standing::Counted => reply.sender().to_owned(),
            Ok(reply) => format!("{:?}({})", reply.standing, reply.sender()),
            Err(gap) => format!("{gap:?}"),
        })
        .collect();
    if let Some(outcome) = gather.outcome() {
        seen.push(format!(
            "{outcome:?} missing {:?} unknown {:?}",
            gather.missing(),
            gather.unknown()
        ));
    }
    seen.join(" ").replace('"', "").replace(" missing []", "").replace(" unknown []", "")
}

#[test]
fn the_deadline_gives_one_outcome_that_names_the_missing() {
    let (bus, scope) = start(Limits::default());
    let mut job = scope.gather(J, ["a", "b", "c"], at(100)).unwrap();
    returns(&bus, J, "a c");
    run_to(&bus, 99);
    assert_eq!(drain(&mut job), "a c");
    run_to(&bus, 100);
    returns(&bus, J, "b");
    assert_eq!(drain(&mut job), "Ended(TimedOut) missing [b]");
    assert_eq!(in_use(&bus), [(Pool::Scopes, 1)]);
}

#[test]
fn it_completes_with_the_last_reply_and_nothing_follows() {
    let (bus, scope) = start(Limits::default());
    let mut job = scope.gather(J, vec!["a", "b", "c"], at(100)).unwrap();
    run_to(&bus, 5);
    returns(&bus, J, "c a b");
    assert_eq!(drain(&mut job), "c a b Complete");
    assert_eq!(bus.host().advance(ticks(0)), tagbus_std::Instant::NEVER);
    run_to(&bus, 100);
    assert_eq!(drain(&mut job), "Complete");
}

#[test]
fn an_empty_roster_is_complete_at_once() {
    let (_bus, scope) = start(Limits::default());
    assert_eq!(drain(&mut scope.gather(J, [], None).unwrap()), "Complete");
}

#[test]
fn a_late_gather_reads_history_or_admits_that_it_cannot() {
    for (history, expected) in [(9, "a b Complete"), (1, "Evicted b Ended(TimedOut) unknown [a]")] {
        let (bus, scope) = start(Limits::default().history_events(history));
        publish(&bus, "salt/job/J/new", [0]);
        returns(&bus, J, "a");
        publish(&bus, "other", [0]);
        let options = GatherOptions::new(at(100)).queue(Queue::SHARED.with_history());
        let mut job = scope.gather(J, ["a", "b"], options).unwrap();
        returns(&bus, J, "b");
        run_to(&bus, 100);
        assert_eq!(drain(&mut job), expected);
    }
}

#[test]
fn replies_count_however_late_they_are_read() {
    let (bus, scope) = start(Limits::default());
    let mut job = scope.gather(J, ["a", "b", "c", "d"], at(100)).unwrap();
    returns(&bus, J, "a");
    assert_eq!(drain(&mut job), "a");
    returns(&bus, J, "b c");
    run_to(&bus, 99);
    returns(&bus, J, "d");
    run_to(&bus, 1_000_000);
    assert_eq!(drain(&mut job), "b c d Complete");
}

#[test]
fn reading_one_job_loses_nothing_of_another() {
    let (bus, scope) = start(Limits::default());
    let [mut first, mut second] = [J, K].map(|job| scope.gather(job, ["a", "b"], at(100)).unwrap());
    for (job, minion) in [(K, "a"), (J, "b"), (K, "b"), (J, "a")] {
        returns(&bus, job, minion);
    }
    assert_eq!(
        (drain(&mut first), drain(&mut second)),
        ("b a Complete".into(), "a b Complete".into())
    );
}

#[test]
fn duplicates_and_strangers_are_reported_and_not_counted() {
    let (bus, scope) = start(Limits::default());
    let mut quiet = scope.gather(J, ["a", "b", "a"], None).unwrap();
    let mut verbose =
        scope.gather(J, vec!["a", "b", "a"], GatherOptions::new(None).yield_uncounted()).unwrap();
    returns(&bus, J, "a a x");
    assert_eq!(
        (drain(&mut quiet), drain(&mut verbose)),
        ("a".into(), "a Duplicate(a) Stranger(x)".into())
    );
    returns(&bus, J, "b");
    assert_eq!(
        (drain(&mut quiet), drain(&mut verbose)),
        ("b Complete".into(), "b Complete".into())
    );
    assert_eq!((quiet.duplicates(), quiet.strangers()), (1, 1));
}

#[test]
fn a_quorum_ends_it_at_the_reply_that_makes_it() {
    let (bus, scope) = start(Limits::default());
    let mut job =
        scope.gather(J, ["a", "b", "c", "d"], GatherOptions::new(None).quorum(2)).unwrap();
    returns(&bus, J, "d d b a");
    assert_eq!(drain(&mut job), "d b Quorum missing [a, c]");
}

#[test]
fn a_stall_is_judged_the_same_whenever_the_replies_are_read() {
    let script = [(8, "a"), (17, "b"), (20, "b"), (25, "x"), (27, "c"), (200, "d")];
    for read_every in [1, 7, 26, 150, 300] {
        let (bus, scope) = start(Limits::default());
        let mut job = scope
            .gather(J, ["a", "b", "c", "d"], GatherOptions::new(at(100)).stall(ticks(10)))
            .unwrap();
        let mut seen = Vec::new();
        for now in 1..=300 {
            run_to(&bus, now);
            script.iter().filter(|step| step.0 == now).for_each(|step| returns(&bus, J, step.1));
            if now % read_every == 0 && job.outcome().is_none() {
                seen.push(drain(&mut job));
                assert_eq!(job.outcome().is_some(), now >= 27);
            }
        }
        seen.retain(|seen| !seen.is_empty());
        assert_eq!(seen.join(" "), "a b Stalled missing [c, d]", "read every {read_every}");
    }
}

#[test]
fn a_stall_wakes_its_task_and_is_not_mistaken_for_a_later_deadline() {
    let (bus, scope) = start(Limits::default());
    let options = GatherOptions::new(at(100)).stall(ticks(10));
    let [mut watched, mut ignored] =
        [J, K].map(|job| scope.gather(job, ["a", "b"], options).unwrap());
    let task = Task::default();
    run_to(&bus, 5);
    returns(&bus, J, "a");
    assert!(
        task.poll(&mut watched.next()).is_ready() && task.poll(&mut watched.next()).is_pending()
    );
    run_to(&bus, 14);
    assert!(task.poll(&mut watched.next()).is_pending());
    let wakes = task.wakes();
    run_to(&bus, 15);
    assert_eq!((task.wakes() - wakes, drain(&mut watched)), (1, "Stalled missing [b]".into()));
    run_to(&bus, 500);
    assert_eq!(drain(&mut ignored), "Stalled missing [a, b]");
}

#[test]
fn a_late_roster_counts_earlier_replies_and_completes_only_when_sealed() {
    fn check<'a, R: tagbus_std::roster::Enroll<Note, &'a str>>(
        bus: &Bus,
        mut job: simulated::Gather<Note, R>,
    ) {
        returns(bus, J, "a x b a");
        assert_eq!(drain(&mut job), "Duplicate(a)");
        assert_eq!(
            (job.add("b"), job.add("c"), job.add("a"), job.add("b")),
            (Ok(true), Ok(true), Ok(true), Ok(false))
        );
        returns(bus, J, "c");
        assert_eq!(drain(&mut job), "b a c");
        job.seal();
        assert_eq!(drain(&mut job), "Stranger(x) Complete");
        assert!(job.add("d").is_err());
    }
    let (bus, scope) = start(Limits::default());
    let options = GatherOptions::new(None).unsealed().yield_uncounted();
    check(&bus, scope.gather(J, HashRoster::new(), options).unwrap());
    check(&bus, scope.gather(J, &mut [const { Member::VACANT }; 4][..], options).unwrap());
}

#[test]
fn early_replies_are_bounded_and_past_the_bound_they_are_a_loss() {
    let (bus, scope) = start(Limits::default());
    let options = GatherOptions::new(at(9)).unsealed();
    let mut on_heap = scope.gather(J, HashRoster::new(), options.queue(Queue::new(1))).unwrap();
    let mut places = [Member::VACANT];
    let mut in_slice = scope.gather(J, &mut places[..], options).unwrap();
    for (minion, expected) in [("a", ""), ("b", "Lost(1)")] {
        returns(&bus, J, minion);
        assert_eq!((drain(&mut on_heap), drain(&mut in_slice)), (expected.into(), expected.into()));
    }
    assert!(matches!(in_slice.add("b"), Err(Error::TooLarge { size: 2, max: 1, .. })));
    assert_eq!((on_heap.add("a"), on_heap.add("b")), (Ok(true), Ok(true)));
    run_to(&bus, 9);
    assert_eq!(drain(&mut on_heap), "a Ended(TimedOut) unknown [b]");
}

#[test]
fn after_a_loss_or_a_close_the_unanswered_are_unknown() {
    let (bus, scope) = start(Limits::default());
    let mut lossy =
        scope.gather(J, ["a", "b", "c"], GatherOptions::new(at(9)).queue(Queue::new(1))).unwrap();
    let mut closed = scope.gather(J, ["a", "b", "c"], None).unwrap();
    returns(&bus, J, "a b");
    run_to(&bus, 9);
    assert_eq!(drain(&mut lossy), "Lost(1) b Ended(TimedOut) unknown [a, c]");
    scope.close();
    assert_eq!(drain(&mut closed), "Ended(Closed) unknown [a, b, c]");
    assert_eq!(closed.outcome(), Some(Outcome::Ended(Ended::Closed)));
}

#[test]
fn a_flood_of_strangers_does_not_keep_a_poll_from_returning() {
    let (bus, scope) = start(Limits::default());
    let (task, mut job) = (Task::default(), scope.gather(J, ["a"], None).unwrap());
    publish(&bus, "salt/job/J/ret/x", 0..1000);
    assert!(task.poll(&mut job.next()).is_pending());
    assert!(task.wakes() == 1 && job.strangers() < 1000);
}

#[test]
fn a_hundred_thousand_may_all_answer_before_they_are_named_one_by_one() {
    let (bus, scope) = start(Limits::default());
    let mut job = scope.gather(J, HashRoster::new(), GatherOptions::new(None).unsealed()).unwrap();
    let minions: Vec<_> = (0..100_000).map(|n| format!("minion-{n}.example.com")).collect();
    returns(&bus, J, &minions.join(" "));
    assert_eq!(drain(&mut job), "");
    for minion in minions.iter().rev() {
        job.add(minion).unwrap();
        assert_eq!(job.try_next().unwrap().unwrap().sender(), minion);
    }
    job.seal();
    assert_eq!(drain(&mut job), "Complete");
}

#[test]
fn a_stall_that_passed_between_two_reads_is_seen_without_a_driver() {
    let (bus, scope) = start(Limits::default());
    let mut job = scope.gather(J, ["a", "b"], GatherOptions::new(None).stall(ticks(5))).unwrap();
    run_to(&bus, 1);
    returns(&bus, J, "a");
    run_to(&bus, 100);
    assert_eq!(drain(&mut job), "a Stalled missing [b]");
}

#[test]
fn a_ready_made_roster_is_used_and_starts_with_no_oddities() {
    let (bus, scope) = start(Limits::default());
    let mut job = scope.gather(J, HashRoster::from_iter(["a", "b"]), None).unwrap();
    returns(&bus, J, "b");
    assert_eq!((drain(&mut job), job.duplicates(), job.strangers()), ("b".into(), 0, 0));
    assert!(job.answered().eq(["b"]));
}

#[test]
fn an_early_reply_that_is_yielded_gives_back_exactly_its_room() {
    let (bus, scope) = start(Limits::default());
    for queue in [Queue::new(2), Queue::new(9).bytes(6)] {
        let options = GatherOptions::new(None).unsealed().queue(queue);
        let mut job = scope.gather(J, HashRoster::new(), options).unwrap();
        let early = |job: &mut _, minion| {
            bus.publish(crate::heavy(&format!("{J}{minion}"), 0, 3)).unwrap();
            drain(job)
        };
        assert_eq!([early(&mut job, "a"), early(&mut job, "b")], ["", ""]);
        assert_eq!((job.add("a"), drain(&mut job)), (Ok(true), "a".into()));
        assert_eq!([early(&mut job, "c"), early(&mut job, "d")], ["", "Lost(1)"]);
    }
}

#[test]
fn a_stranger_stays_one_however_often_it_answers() {
    let (bus, scope) = start(Limits::default());
    let options = GatherOptions::new(None).unsealed().yield_uncounted();
    let mut job = scope.gather(J, vec!["a"], options).unwrap();
    returns(&bus, J, "x");
    assert_eq!(drain(&mut job), "");
    job.seal();
    returns(&bus, J, "x");
    assert_eq!(drain(&mut job), "Stranger(x) Stranger(x)");
}

#[test]
fn what_was_lost_may_have_been_progress() {
    let (bus, scope) = start(Limits::default());
    let options = GatherOptions::new(None).stall(ticks(10)).queue(Queue::new(1));
    let mut job = scope.gather(J, ["a", "b"], options).unwrap();
    run_to(&bus, 8);
    returns(&bus, J, "a x");
    assert_eq!(drain(&mut job), "Lost(1)");
    run_to(&bus, 17);
    assert_eq!(drain(&mut job), "");
    run_to(&bus, 18);
    assert_eq!(drain(&mut job), "Stalled unknown [a, b]");
}

#[test]
fn the_unanswered_are_known_even_when_nobody_can_be_called_missing() {
    let bus = tagbus_std::simulated::Bus::<&str>::new(Limits::default());
    let scope = bus.scope("test").unwrap();
    let names = std::collections::HashSet::from(["a".to_owned(), "b".to_owned()]);
    let mut job = scope.gather("ret/", &names, None).unwrap();
    bus.publish("ret/a").unwrap();
    assert_eq!(job.try_next().unwrap().unwrap().sender(), "a");
    drop(scope);
    assert_eq!(job.try_next(), Ok(None));
    assert!(job.unanswered().eq(["b"]) && job.missing().next().is_none());
}
