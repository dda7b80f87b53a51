//! That common work takes the fast paths, and what long work is charged. Callers get the same
//! results either way, so the tests of the public API cannot see this.

use std::format;
use std::task::Waker;
use std::vec::Vec;

use super::parking::Read;
use super::records::listener::Cap;
use super::state::Stepped;
use crate::arena::{Budget, Heap, Id};
use crate::pattern::{Filter, Pattern};
use crate::router::deferred::Deferred;
use crate::router::front::Router;
use crate::router::goal::{Aim, Goal};
use crate::router::key::{ScopeId, SubscriptionKey};
use crate::router::received::Received;
use crate::store::{Peek, Staged};
use crate::types::Error;
use crate::types::{Ended, Instant, Limits, Overflow, Pool, Priority, Queue, Quota};

type Tag = &'static str;

struct Rig {
    router: Router<Tag, Heap>,
    scope: ScopeId,
}

impl Rig {
    fn new(limits: Limits) -> Self {
        let mut router = Router::with_limits(limits).unwrap();
        let scope = router.open_scope(None, "test".into(), Quota::UNLIMITED, Instant::NEVER);
        let mut rig = Self { scope: scope.unwrap(), router };
        // Until its first step, a router does not know that no deadline is due.
        rig.settle();
        rig
    }

    /// With `count` readers of `x` that share a log, and are in step with it.
    fn with_log(limits: Limits, count: usize) -> (Self, Vec<SubscriptionKey>) {
        let mut rig = Self::new(limits);
        let readers = Vec::from_iter((0..count).map(|_| rig.subscribe("x", Queue::new(100))));
        rig.publish("x");
        readers.iter().for_each(|&reader| rig.take(reader));
        (rig, readers)
    }

    fn engine(&mut self) -> &mut Stepped<Tag, Heap> {
        self.router.known_stepped()
    }

    fn open(&mut self, quota: Quota) -> ScopeId {
        self.router.open_scope(None, "inner".into(), quota, Instant::NEVER).unwrap()
    }

    fn subscribe(&mut self, glob: &str, queue: Queue) -> SubscriptionKey {
        self.router.subscribe(self.scope, Pattern::glob(glob), None, queue, Instant::NEVER).unwrap()
    }

    fn accept(&mut self, tag: Tag) -> Id {
        self.router.publish(tag, &mut Deferred::new()).unwrap();
        self.engine().store.current().unwrap()
    }

    /// Returns the number of steps.
    fn publish(&mut self, tag: Tag) -> usize {
        self.accept(tag);
        self.settle()
    }

    /// Takes only the steps that a publisher would, and returns their number.
    fn deliver(&mut self, tag: Tag) -> usize {
        self.accept(tag);
        let goal =
            Goal { aim: Aim::Delivered(self.router.position().sequence), ..self.engine().goal() };
        let mut step = |_: &usize| {
            self.engine().step_towards(goal, &mut Deferred::new());
            self.engine().has_reached(goal)
        };
        (1..).find(&mut step).unwrap()
    }

    fn settle(&mut self) -> usize {
        (1..).find(|_| !self.router.step(&mut Deferred::new())).unwrap()
    }

    fn publish_directly(&mut self, tag: Tag) -> Option<bool> {
        let budget = &mut Budget::new(self.router.limits().step_budget);
        self.engine().publish_directly(&mut Some(tag), &mut Deferred::new(), budget)
    }

    fn take(&mut self, reader: SubscriptionKey) {
        assert!(matches!(self.router.recv(reader), Received::Event(_)));
    }

    fn in_step(&mut self, readers: &[SubscriptionKey]) -> usize {
        let engine = self.engine();
        let queues = readers.iter().map(|&key| engine.find_subscription(key).unwrap().2);
        queues.filter(|&queue| engine.queues.is_in_step(queue)).count()
    }
}

#[test]
fn an_event_for_a_few_readers_is_delivered_in_one_pass_whatever_their_patterns() {
    let mut rig = Rig::new(Limits::default());
    let globs = ["job/7/ret", "job/*", "*/ret", "*/7/*", "*b/7*", "job/?/r*", "j*t", "*", "other"];
    for (count, glob) in globs.into_iter().enumerate() {
        let reader = rig.subscribe(glob, Queue::new(100));
        assert_eq!(rig.publish_directly("job/7/ret"), Some(false), "{glob}");
        assert_eq!(rig.router.queue_stats(reader).unwrap().queued, usize::from(count < 8));
        assert_eq!(rig.publish_directly("nobody's"), Some(false));
        let event = rig.accept("job/7/ret");
        let budget = &mut Budget::new(256);
        assert!(rig.engine().deliver_directly(event, &mut Deferred::new(), budget), "{glob}");
        rig.settle();
    }
    rig.subscribe("job/7*", Queue::new(100));
    assert_eq!(rig.publish_directly("job/7/ret"), Some(true), "nine matches are too many");
}

#[test]
fn so_it_is_with_a_filter_a_log_a_full_history_a_protected_reader_or_a_retained_event() {
    let (mut rig, readers) = Rig::with_log(Limits::default().events(4).history_events(4), 3);
    rig.engine().set_priority(readers[0], Priority::Protected).unwrap();
    let filter = Filter::from_fn(|_| true);
    let filtered =
        rig.router.subscribe(rig.scope, "y", Some(&filter), Queue::new(1), Instant::NEVER);
    for _ in 0..9 {
        for tag in ["x", "y"] {
            assert!(rig.publish_directly(tag).is_some());
            assert_eq!(rig.settle(), 1);
        }
        readers.iter().chain(&filtered).for_each(|&reader| rig.take(reader));
    }
    let (deferred, budget) = (&mut Deferred::new(), &mut Budget::new(256));
    let retained = rig.engine().publish_retained_directly(&mut Some("x"), deferred, budget);
    assert_eq!(retained, Some(false));
}

#[test]
fn a_direct_delivery_stops_when_its_budget_is_spent() {
    let mut rig = Rig::new(Limits::default());
    let lone = rig.subscribe("y", Queue::new(9));
    let (deferred, budget) = (&mut Deferred::new(), &mut Budget::new(4));
    assert_eq!(rig.engine().publish_directly(&mut Some("y"), deferred, budget), Some(true));
    assert_eq!(rig.router.queue_stats(lone).unwrap().queued, 0);
    rig.settle();
    rig.take(lone);
}

#[test]
fn a_calm_router_asks_for_none_of_the_slow_checks() {
    let mut rig = Rig::new(Limits::default());
    let tenant = rig.open(Quota::UNLIMITED.event_bytes(9));
    assert!(rig.engine().has_byte_quotas());
    rig.router.close_scope(tenant);
    rig.open(Quota::UNLIMITED.waits(9));
    rig.settle();
    let (reader, scope) = (rig.subscribe("x", Queue::new(9)), rig.scope);
    let wait = rig.router.wait(scope, "y", None, Instant::from_ticks(9)).unwrap();
    let event = rig.accept("x");
    let engine = rig.engine();
    assert!(engine.is_plain(event) && engine.is_timeless(scope));
    assert!(!engine.has_byte_quotas() && !engine.has_back_pressure());
    assert!(!engine.lacks_entries() && !engine.has_sender_to_wake());
    assert!(!engine.has_chores_of_readers() && !engine.has_chores_of_callers());
    assert!(engine.take_or_park(wait, (Some(Waker::noop()), &mut None), drop) == Read::Parked);
    assert!(engine.has_reached(engine.goal()));
    assert_eq!(engine.watched_bytes(engine.find_subscription(reader).unwrap().2), None);
    rig.subscribe("x", Queue::new(1).overflow(Overflow::Hold));
    assert!(rig.engine().has_back_pressure());
}

#[test]
fn a_glance_says_who_would_hear_only_while_nothing_can_change_the_answer() {
    let asked = |changes: &[fn(&mut Rig)], tag| {
        let mut rig = Rig::new(Limits::default().tag_len(4));
        rig.subscribe("x*", Queue::new(9));
        rig.router.timer(rig.scope, Instant::from_ticks(9)).unwrap();
        changes.iter().for_each(|change| change(&mut rig));
        rig.engine().would_hear_at_a_glance(tag)
    };
    assert_eq!(["xxxx", "y", "xxxxx"].map(|tag| asked(&[], tag)), [Some(true), Some(false), None]);
    let unsettling: [fn(&mut Rig); 3] = [
        |rig| rig.router.advance(Instant::from_ticks(9)),
        |rig| _ = rig.accept("y"),
        |rig| rig.router.shutdown(Ended::Shutdown),
    ];
    for changes in [0..1, 1..2, 2..3, 0..2, 1..3, 0..3].map(|range| &unsettling[range]) {
        assert_eq!([asked(changes, "x"), asked(changes, "xxxxx")], [None; 2]);
    }
}

#[test]
fn the_long_way_of_asking_agrees_on_tags_that_cannot_be_published() {
    let mut rig = Rig::new(Limits::default().tag_len(4));
    rig.subscribe("x*", Queue::new(9));
    assert_eq!(["xxxx", "xxxxx"].map(|tag| rig.engine().would_hear(tag)), [Ok(true), Ok(false)]);
    rig.router.shutdown(Ended::Shutdown);
    assert_eq!(rig.engine().would_hear("x"), Ok(false));
}

#[test]
fn readers_that_keep_up_stay_in_step_and_cost_a_publish_nothing() {
    let (mut rig, readers) = Rig::with_log(Limits::default().step_budget(10), 100);
    let mut steps = Vec::new();
    for _ in 0..30 {
        steps.push(rig.publish("x"));
        assert_eq!(rig.in_step(&readers), 100);
        readers.iter().for_each(|&reader| rig.take(reader));
    }
    // The others visit each reader once, to see if it waits or to renew the credit of ten events.
    assert_eq!(steps.iter().filter(|&&steps| steps == 1).count(), 26, "{steps:?}");
    assert!(steps.iter().all(|steps| [1, 11].contains(steps)), "{steps:?}");
}

#[test]
fn moving_a_logs_events_to_a_readers_own_queue_is_charged_for_each() {
    let (mut rig, readers) = Rig::with_log(Limits::default().step_budget(10), 20);
    let steps = Vec::from_iter((0..11).map(|_| rig.publish("x")));
    assert_eq!((rig.in_step(&readers), rig.router.gauge(Pool::QueueEntries).peak), (0, 220));
    // Each reader takes a step to move its ten events, and then they share the new one out.
    assert!((22..=25).contains(&steps[10]), "{steps:?}");
}

#[test]
fn a_log_takes_the_last_queue_entries_and_counts_them_in_the_peak() {
    let (mut rig, readers) = Rig::with_log(Limits::default().queue_entries(7), 3);
    assert_eq!(rig.router.gauge(Pool::QueueEntries).peak, 3);
    rig.subscribe("y", Queue::new(9));
    for (tag, used) in [("y", 1), ("x", 4), ("x", 7)] {
        rig.publish(tag);
        assert_eq!(
            (rig.in_step(&readers), rig.router.gauge(Pool::QueueEntries).peak),
            (3, used.max(3))
        );
    }
    rig.publish("x");
    assert_eq!((rig.in_step(&readers), rig.router.gauge(Pool::QueueEntries).used), (0, 7));
}

#[test]
fn a_reader_in_step_may_have_a_32nd_of_the_store_unread() {
    let weight = size_of::<Tag>();
    let (mut rig, readers) = Rig::with_log(Limits::default().event_bytes(32 * 3 * weight), 2);
    let in_step = [(); 4].map(|()| {
        rig.publish("x");
        rig.in_step(&readers)
    });
    assert_eq!(in_step, [2, 2, 2, 0]);
}

#[test]
fn a_lower_bound_in_bytes_applies_at_once_to_a_reader_in_step() {
    let (mut rig, readers) = Rig::with_log(Limits::default(), 2);
    rig.engine().set_bytes(readers[0], size_of::<Tag>()).unwrap();
    (0..3).for_each(|_| _ = rig.publish("x"));
    let queued = [0, 1].map(|reader| rig.router.queue_stats(readers[reader]).unwrap().queued);
    assert_eq!(queued, [1, 3]);
}

#[test]
fn many_groups_of_readers_each_find_their_own_log() {
    let mut rig = Rig::new(Limits::default());
    let pair = |number| [format!("a/{number}"), format!("b/{number}")];
    let mut subscribe = |tags: [std::string::String; 2]| {
        let patterns = [tags[0].as_str(), &tags[1]];
        rig.router.subscribe(rig.scope, patterns, None, Queue::new(1), Instant::NEVER).unwrap();
    };
    (0..2).for_each(|_| (0..20).map(pair).for_each(&mut subscribe));
    // Two of the random places in the directory may be the same.
    assert!(rig.engine().queues.logs().unwrap().slots.len() >= 17);
}

#[test]
fn a_log_can_still_be_joined_when_its_leader_has_left() {
    let (mut rig, mut readers) = Rig::with_log(Limits::default(), 3);
    rig.router.cancel(readers.remove(0)).unwrap();
    readers.push(rig.subscribe("x", Queue::new(9)));
    rig.publish("x");
    assert_eq!(rig.in_step(&readers), 3);
}

#[test]
fn a_publishers_step_leaves_a_teardown_and_a_crowd_of_deadlines_to_others() {
    let mut rig = Rig::new(Limits::default().step_budget(8));
    let (reader, closing) = (rig.subscribe("x", Queue::new(9)), rig.open(Quota::UNLIMITED));
    for scope in [closing, rig.scope] {
        (0..50).for_each(|_| _ = rig.router.timer(scope, Instant::from_ticks(5)).unwrap());
    }
    rig.router.close_scope(closing);
    rig.router.advance(Instant::from_ticks(5));
    for aim in [Aim::Delivered(1), Aim::Unblocked] {
        rig.accept("x");
        let goal = Goal { aim, ..rig.engine().goal() };
        rig.engine().step_towards(goal, &mut Deferred::new());
        rig.take(reader);
        // A call that is blocked may be waiting for that very room.
        assert_eq!(rig.router.gauge(Pool::Timers).used == 100, !matches!(aim, Aim::Unblocked));
    }
}

#[test]
fn the_general_fan_out_serves_a_crowd_as_fast_as_its_budget_allows() {
    let mut rig = Rig::new(Limits::default().step_budget(10));
    for _ in 0..100 {
        rig.router.wait(rig.scope, "x", None, Instant::NEVER).unwrap();
    }
    // Each takes a unit to find and one to end, and a step may overdraw its budget.
    assert!((20..=26).contains(&rig.publish("x")));
}

#[test]
fn a_position_stops_short_of_an_event_or_a_gap_that_is_on_its_way() {
    let mut rig = Rig::new(Limits::default());
    let reader = rig.subscribe("x", Queue::new(9));
    let position = |rig: &mut Rig| rig.engine().read_position(reader).map(|it| it.sequence);
    rig.publish("y");
    rig.accept("y");
    assert_eq!(position(&mut rig), Some(1));
    rig.settle();
    let scope = rig.scope;
    rig.engine().set_scope_deadline(scope, Instant::from_ticks(9)).unwrap();
    assert_eq!(position(&mut rig), Some(2), "a sweep is no gap");
    rig.settle();
    rig.engine().publish_gap(crate::types::Gap::Uncounted).unwrap();
    assert_eq!(position(&mut rig), Some(2));
}

#[test]
fn only_a_pattern_that_may_be_for_its_tag_stirs_a_watcher() {
    let mut rig = Rig::new(Limits::default());
    let (tags, scope) = (Vec::from_iter((0..600).map(|number| format!("t/{number}"))), rig.scope);
    let (watched, others) = tags.split_at(300);
    let watch = |tag: &std::string::String| rig.engine().watch(scope, tag, Instant::NEVER).unwrap();
    let watchers = Vec::from_iter(watched.iter().map(watch));
    let stirred = |rig: &mut Rig| {
        rig.settle();
        watchers.iter().filter(|&&key| rig.engine().is_stirred(key).is_ready()).count()
    };
    others.iter().for_each(|tag| _ = rig.subscribe(tag, Queue::new(1)));
    assert_eq!(stirred(&mut rig), 0);
    // The last to start watching is behind the others of its line.
    rig.subscribe(&watched[299], Queue::new(1));
    assert!((1..30).contains(&stirred(&mut rig)));
    watched.iter().for_each(|tag| _ = rig.subscribe(tag, Queue::new(1)));
    assert_eq!((stirred(&mut rig), rig.engine().watchers.as_slice()[0].occupied), (300, 0));
    let last = rig.engine().watch(scope, "last", Instant::NEVER).unwrap();
    rig.router.cancel(last).unwrap();
    assert_eq!(rig.engine().watchers.as_slice()[0].occupied, 0);
}

#[test]
fn a_sweep_survives_the_loss_of_whatever_is_under_its_cursor() {
    for (steps, closes_root) in (0..12).flat_map(|steps| [(steps, false), (steps, true)]) {
        let mut rig = Rig::new(Limits::default().step_budget(1));
        let root = rig.open(Quota::UNLIMITED);
        let open = |rig: &mut Rig, parent| {
            let scope = rig.router.open_scope(parent, "s".into(), Quota::UNLIMITED, Instant::NEVER);
            let timer = |_| rig.router.timer(scope.unwrap(), Instant::NEVER).unwrap();
            (scope.unwrap(), [0; 2].map(timer))
        };
        let [kept, doomed] = [(); 2].map(|()| open(&mut rig, Some(root)));
        rig.settle();
        rig.engine().set_scope_deadline(root, Instant::from_ticks(5)).unwrap();
        (0..steps).for_each(|_| _ = rig.router.step(&mut Deferred::new()));
        // Their slots go to a scope outside, which the sweep must leave alone.
        let gone = if closes_root { &[doomed, kept][..] } else { &[doomed] };
        for &(scope, timers) in gone {
            timers.into_iter().for_each(|timer| _ = rig.router.cancel(timer));
            rig.router.close_scope(scope);
            while let Some(id) = rig.engine().closing.get() {
                rig.engine().tear_down_one(id, &mut Deferred::new());
            }
        }
        let outside = open(&mut rig, None);
        rig.settle();
        rig.router.advance(Instant::from_ticks(5));
        rig.settle();
        let has_ended = |timer| rig.router.fired(timer).is_ready();
        assert_eq!([kept.1.map(has_ended), outside.1.map(has_ended)], [[true; 2], [false; 2]]);
    }
}

#[test]
fn a_sweep_goes_on_in_its_own_scope_when_its_next_listeners_slot_goes_to_another() {
    for (steps, doomed) in (0..3).flat_map(|steps| (0..4).map(move |doomed| (steps, doomed))) {
        let mut rig = Rig::new(Limits::default().step_budget(1));
        let (scope, outside) = (rig.open(Quota::UNLIMITED), rig.scope);
        let mut timers =
            Vec::from_iter((0..4).map(|_| rig.router.timer(scope, Instant::NEVER).unwrap()));
        rig.engine().set_scope_deadline(scope, Instant::from_ticks(5)).unwrap();
        (0..steps).for_each(|_| _ = rig.router.step(&mut Deferred::new()));
        rig.router.cancel(timers.remove(doomed)).unwrap();
        rig.router.timer(outside, Instant::NEVER).unwrap();
        rig.settle();
        rig.router.advance(Instant::from_ticks(5));
        rig.settle();
        assert!(timers.iter().all(|&timer| rig.router.fired(timer).is_ready()));
    }
}

#[test]
fn a_drain_of_the_bus_starts_only_from_the_outermost_scopes() {
    let mut rig = Rig::new(Limits::default());
    let (scope, mut cursor) = (rig.scope, Some(0));
    rig.router.open_scope(Some(scope), "inner".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    assert_eq!([(); 2].map(|()| rig.engine().next_outermost(&mut cursor)), [Some(scope), None]);
}

#[test]
fn a_reader_in_step_has_the_position_before_its_oldest_event() {
    let (mut rig, readers) = Rig::with_log(Limits::default(), 2);
    (0..3).for_each(|_| _ = rig.publish("x"));
    assert_eq!(rig.engine().read_position(readers[0]).map(|it| it.sequence), Some(1));
}

#[test]
fn a_peek_that_is_paused_goes_on_unless_an_event_that_it_has_yet_to_see_is_dropped() {
    let seen = [0, 1, 2, 3].map(|dropped| {
        let mut rig = Rig::new(Limits::default());
        let (reader, mut peek, mut all) =
            (rig.subscribe("x", Queue::new(4)), Peek::default(), Vec::new());
        let mut look = |rig: &mut Rig, mut weight| {
            let mut staged = Staged::new();
            rig.engine().peek(reader, &mut peek, &mut weight, &mut staged);
            staged.hand_over(&mut all);
        };
        (0..4).for_each(|_| _ = rig.publish("x"));
        look(&mut rig, size_of::<Tag>() + 1);
        (0..dropped).for_each(|_| _ = rig.publish("x"));
        look(&mut rig, usize::MAX);
        assert!(all.iter().map(|it| it.position.sequence).eq(1..=all.len() as u64));
        all.len()
    });
    assert_eq!(seen, [4, 5, 6, 2]);
}

#[test]
fn a_new_reader_of_one_tag_does_not_look_through_the_other_retained_events() {
    let mut rig = Rig::new(Limits::default().step_budget(2));
    for tag in ["a", "b", "c", "d", "e"] {
        rig.engine().publish_retained(&mut Some(tag), &mut Deferred::new()).unwrap();
        rig.settle();
    }
    let reader = rig.subscribe("e", Queue::new(1).with_retained());
    rig.take(reader);
}

#[test]
fn the_first_queue_that_keeps_the_latest_writes_its_notes_a_budget_at_a_time() {
    let mut rig = Rig::new(Limits::default().step_budget(10));
    rig.subscribe("x", Queue::new(100));
    (0..100).for_each(|_| _ = rig.publish("x"));
    rig.subscribe("?", Queue::latest(9));
    let steps = ["a", "b", "c"].map(|tag| rig.publish(tag));
    assert!(steps[0] + steps[1] > 10 && steps[2] <= 2, "{steps:?}");
}

#[test]
fn asking_who_would_hear_passes_over_only_a_budget_of_listeners_that_have_ended() {
    let answers = [1, 9].map(|closed| {
        let mut rig = Rig::new(Limits::default().step_budget(4));
        let scope = rig.open(Quota::UNLIMITED);
        (0..closed).for_each(|_| _ = rig.router.wait(scope, "x", None, Instant::NEVER).unwrap());
        rig.router.close_scope(scope);
        rig.engine().would_hear("x")
    });
    assert_eq!(answers, [Ok(false), Err(Error::Busy)]);
}

#[test]
fn an_event_is_not_plain_for_one_reason_or_for_several() {
    let reasons: [fn(&mut Rig); 4] = [
        |rig| rig.engine().cursor.skipped = Id(0).some(),
        |rig| rig.engine().cursor.asker = Id(0).some(),
        |rig| _ = rig.open(Quota::UNLIMITED.event_bytes(9)),
        |rig| _ = rig.router.close_scope(rig.scope),
    ];
    for changes in [0..1, 1..2, 2..3, 3..4, 0..2, 1..3].map(|range| &reasons[range]) {
        let mut rig = Rig::new(Limits::default());
        rig.subscribe("x", Queue::new(1));
        let event = rig.accept("x");
        changes.iter().for_each(|change| change(&mut rig));
        assert!(!rig.engine().is_plain(event));
    }
}

#[test]
fn a_publish_is_not_direct_for_one_reason_or_for_several() {
    let reasons: [fn(&mut Rig); 4] = [
        |rig| _ = rig.publish("held"),
        |rig| _ = rig.accept("x"),
        |rig| _ = rig.router.close_scope(rig.scope),
        |rig| rig.router.advance(Instant::from_ticks(9)),
    ];
    for changes in [0..1, 1..2, 2..3, 3..4, 0..2, 1..3, 2..4].map(|range| &reasons[range]) {
        let mut rig = Rig::new(Limits::default());
        rig.subscribe("held", Queue::new(1).overflow(Overflow::Hold));
        rig.router.timer(rig.scope, Instant::from_ticks(9)).unwrap();
        assert_eq!(rig.publish_directly("x"), Some(false));
        changes.iter().for_each(|change| change(&mut rig));
        assert_eq!(rig.publish_directly("x"), None);
    }
}

#[test]
fn a_teardown_pays_for_each_level_that_it_descends() {
    let mut rig = Rig::new(Limits::default());
    let mut innermost = rig.scope;
    for _ in 0..9 {
        let inner =
            rig.router.open_scope(Some(innermost), "s".into(), Quota::UNLIMITED, Instant::NEVER);
        innermost = inner.unwrap();
    }
    rig.router.close_scope(rig.scope);
    let closing = rig.engine().closing.get().unwrap();
    assert!(rig.engine().tear_down_one(closing, &mut Deferred::new()) >= 9);
}

#[test]
fn a_round_of_a_log_wakes_a_budget_of_readers_in_a_step() {
    let (mut rig, readers) = Rig::with_log(Limits::default().step_budget(10), 100);
    let steps = [(); 2].map(|()| {
        readers.iter().for_each(|&reader| _ = rig.router.set_waker(reader, Waker::noop()));
        rig.publish("x")
    });
    assert_eq!(steps, [11; 2]);
}

#[test]
fn only_a_deadline_that_its_scopes_hides_is_kept_in_the_side_table() {
    let (mut rig, at) = (Rig::new(Limits::default()), Instant::from_ticks);
    let scope = rig.router.open_scope(None, "s".into(), Quota::UNLIMITED, at(5)).unwrap();
    let caps = [at(4), at(5), at(6), Instant::NEVER].map(|deadline| {
        let timer = rig.router.timer(scope, deadline).unwrap();
        rig.engine().listeners[timer.0.id].cap
    });
    assert!(caps == [Cap::None, Cap::OverOwn, Cap::OverOwn, Cap::OverNever]);
}

#[test]
fn what_is_left_of_a_quota_is_not_known_until_a_teardown_is_over() {
    let mut rig = Rig::new(Limits::default());
    let tenant = rig.open(Quota::UNLIMITED.event_bytes(size_of::<Tag>()));
    let inner = rig.router.open_scope(Some(tenant), "s".into(), Quota::UNLIMITED, Instant::NEVER);
    rig.router.wait(inner.unwrap(), "x", None, Instant::NEVER).unwrap();
    rig.publish("x");
    let wait = rig.router.wait(tenant, "x", None, Instant::NEVER).unwrap();
    rig.router.close_scope(inner.unwrap());
    assert_eq!(
        [usize::MAX, 0].map(|it| rig.engine().bytes_to_promise(tenant, it)),
        [Err(Error::Busy), Ok(0)]
    );
    rig.deliver("x");
    assert!(matches!(rig.router.take(wait), core::task::Poll::Ready(Ok(_))));
}

#[test]
fn an_event_at_the_deadline_of_a_reader_in_step_is_too_late_for_it() {
    let (mut rig, readers) = Rig::with_log(Limits::default(), 2);
    rig.router.set_deadline(readers[0], Instant::from_ticks(5)).unwrap();
    rig.publish("x");
    rig.router.advance(Instant::from_ticks(5));
    rig.deliver("x");
    assert_eq!(rig.router.queue_stats(readers[0]).unwrap().queued, 1);
}

#[test]
fn anothers_teardown_does_not_make_a_log_look_at_its_readers() {
    let (mut rig, _) = Rig::with_log(Limits::default().step_budget(10), 100);
    rig.publish("x");
    let closing = rig.open(Quota::UNLIMITED);
    rig.router.timer(closing, Instant::NEVER).unwrap();
    rig.router.close_scope(closing);
    assert_eq!(rig.deliver("x"), 1);
}

#[test]
fn a_round_goes_on_when_the_last_reader_of_another_log_leaves() {
    let mut rig = Rig::new(Limits::default().step_budget(10));
    let others = [(); 2].map(|()| rig.subscribe("y", Queue::new(1)));
    let readers = [(); 50].map(|()| rig.subscribe("x", Queue::new(1)));
    rig.accept("x");
    rig.router.step(&mut Deferred::new());
    others.into_iter().for_each(|other| _ = rig.router.cancel(other).unwrap());
    rig.settle();
    readers.into_iter().for_each(|reader| rig.take(reader));
}

#[test]
fn a_direct_publish_tells_of_one_piece_of_leftover_work_or_of_several() {
    for changes in [0..1, 1..2, 2..3, 0..2, 1..3] {
        let (mut rig, never) = (Rig::new(Limits::default()), Instant::NEVER);
        let (scope, backlog) = (rig.scope, rig.subscribe("backlog", Queue::new(99)));
        let served = rig.router.wait(scope, "served", None, never).unwrap();
        ["served"].into_iter().chain(["backlog"; 99]).for_each(|tag| _ = rig.publish(tag));
        rig.engine().watch(scope, "watched", never).unwrap();
        for change in changes.clone() {
            match change {
                0 => _ = rig.router.cancel(served),
                1 => _ = rig.router.cancel(backlog),
                _ => _ = rig.subscribe("watched", Queue::new(1)),
            }
        }
        assert_eq!(rig.publish_directly("x"), Some(true), "{changes:?}");
        rig.router.cancel(served).ok();
        assert!(rig.engine().has_chores() || changes == (0..1) || changes == (0..2));
    }
}

#[test]
fn a_deadline_that_is_due_is_run_before_a_protected_reader_can_hold_a_publish() {
    let mut rig = Rig::new(Limits::default().queue_entries(1));
    let reader = rig.subscribe("x", Queue::SHARED);
    rig.engine().set_priority(reader, Priority::Protected).unwrap();
    rig.router.timer(rig.scope, Instant::from_ticks(5)).unwrap();
    rig.publish("x");
    let refusals = [0, 5].map(|now| {
        rig.router.advance(Instant::from_ticks(now));
        rig.router.publish("x", &mut Deferred::new()).unwrap_err().error
    });
    assert_eq!(refusals, [Error::Held, Error::Busy]);
}

#[test]
fn a_holding_queue_with_room_and_no_line_makes_no_chore() {
    let mut rig = Rig::new(Limits::default());
    rig.subscribe("x", Queue::new(9).overflow(Overflow::Hold));
    rig.publish("x");
    assert!(!rig.engine().pressure.has_eased);
}
