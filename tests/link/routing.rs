use std::task::{Context, Waker};

use tagbus_core::link::{Link, Notice, Options};
use tagbus_core::{Error, Event, Gap, Overflow, Pattern, Pool, Queue, Quota, Regex};
use tagbus_tests::{in_use, secs};

use crate::{End, Pair, Small};

#[test]
fn only_what_is_wanted_crosses() {
    let mut pair = Pair::connected();
    for (number, tag) in (1..).zip(["down/a", "other", "up/a", "down/b"]) {
        pair.host.publish(tag, number);
        pair.device.publish(tag, number + 10);
    }
    pair.settle();
    assert_eq!(pair.device.seen(""), [11, 12, 13, 14, 1, 4]);
    assert_eq!(pair.host.seen(""), [1, 2, 3, 4, 13]);
}

#[test]
fn nothing_echoes_back_or_takes_room_when_both_want_everything() {
    let options = Options::DEFAULT.queue(Queue::new(1).overflow(Overflow::Hold));
    let mut pair =
        Pair { host: End::new(&["*"]), device: End::with(&["*"], options, Quota::UNLIMITED) };
    pair.settle();
    (0..100).for_each(|number| pair.host.publish("x", number));
    pair.device.publish("x", 100);
    pair.settle();
    assert_eq!((pair.host.seen("").len(), pair.device.seen("").len()), (101, 101));
    assert_eq!((pair.host.link.stats().sent, pair.device.link.stats().sent), (100, 1));
    assert_eq!(pair.host.lost() + pair.device.lost(), 0);
}

#[test]
fn an_event_that_is_too_large_is_refused_counted_and_never_cut() {
    let mut pair = Pair::connected();
    for (tag, len) in
        [("down/a", 16), ("down/a", 17), ("down/with/long/tag", 4), ("down/a", 5000), ("down/a", 4)]
    {
        pair.host.bus.publish(Event::new(tag, vec![7; len])).unwrap();
    }
    pair.settle();
    let lens: Vec<_> = std::iter::from_fn(|| pair.device.all.try_recv().unwrap())
        .map(|event| event.payload().len())
        .collect();
    assert_eq!((lens, pair.host.link.stats().too_large, pair.device.lost()), (vec![16, 4], 3, 3));
}

#[test]
fn a_fast_host_sends_no_more_than_the_window_and_the_rest_is_a_gap() {
    let mut pair = Pair::connected();
    let mut slow =
        pair.device.scope.subscribe("down/x", Queue::new(1).overflow(Overflow::Hold)).unwrap();
    (0..5000).for_each(|number| pair.host.publish("down/x", number));
    pair.host.speak();
    assert_eq!(pair.host.link.stats().sent, 4);

    // The device's reader is stuck for many heartbeats, and the link stays up.
    (0..5).for_each(|_| pair.recover());
    assert!(pair.host.link.stats().sent <= 5 && !pair.host.notices.contains(&Notice::Down));
    let mut received = 0;
    while slow.try_recv().unwrap().is_some() {
        received += 1;
        pair.settle();
    }
    assert_eq!(
        (received, pair.device.lost(), pair.host.link.stats().overflowed),
        (1024, 3976, 3976)
    );
    assert_eq!(pair.device.notices, [Notice::Gap(Gap::Lost(3976))]);
}

#[test]
fn the_frame_counter_may_wrap() {
    let mut pair = Pair::connected();
    for batch in 0..70 {
        (0..1000).for_each(|number| pair.host.publish("down/x", batch * 1000 + number));
        pair.settle();
        assert!(pair.device.seen("").into_iter().eq(batch * 1000..(batch + 1) * 1000));
    }
}

#[test]
fn patterns_past_a_quota_or_a_frame_are_refused_and_the_rest_work() {
    let long = &*"x".repeat(200).leak();
    let host = End::with(&[long, "up/*"], Options::DEFAULT, Quota::UNLIMITED.patterns(1));
    let mut pair = Pair { host, device: End::new(&["a", "b", "c"]) };
    pair.settle();
    assert_eq!(
        (pair.host.link.stats().patterns_refused, pair.device.link.stats().patterns_refused),
        (1, 2)
    );
    pair.host.publish("a", 1);
    pair.device.publish("up/x", 2);
    pair.settle();
    assert_eq!((pair.host.seen("up"), pair.device.seen("a")), (vec![2], vec![1]));
}

#[test]
fn dropping_a_link_frees_all_that_it_held() {
    let Pair { host: End { bus, link, all, scope, .. }, .. } = Pair::connected();
    drop((all, scope));
    bus.publish(Event::new("down/x", vec![0; 4])).unwrap();
    assert_eq!((bus.gauge(Pool::Events).used, bus.usage().labels[0].label.as_str()), (1, "link"));
    drop(link);
    assert_eq!(in_use(&bus), []);
}

#[test]
fn a_regex_or_no_heartbeat_is_refused_at_the_start() {
    let end = End::<Event>::new(&[]);
    let (scope, regex) = (|| end.bus.scope("link").unwrap(), Regex::new("a+").unwrap());
    assert!(matches!(
        Link::<_, _>::new(scope(), &regex, Options::DEFAULT),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(
        Link::<_, _>::new(scope(), Pattern::ALL, Options::DEFAULT.heartbeat(secs(0))),
        Err(Error::Zero { .. })
    ));
}

#[test]
fn a_queue_that_overflows_all_the_time_still_sends() {
    let host = End::with(&[], Options::DEFAULT.queue(Queue::new(2)), Quota::UNLIMITED);
    let mut pair = Pair { host, device: End::new(&["x"]) };
    pair.settle();
    for round in 0..100 {
        (0..3).for_each(|number| pair.host.publish("x", 3 * round + number));
        let link = &mut pair.host.link;
        assert!(link.poll(&mut Context::from_waker(Waker::noop()), |_| ()).is_pending());
        pair.device.link.handle_input(link.output());
        link.consume_output(usize::MAX);
        pair.device.speak();
        link.handle_input(&Vec::from_iter(pair.device.wire.drain(..)));
    }
    assert_eq!(pair.device.seen("x").len(), 100);
}

#[test]
fn events_that_are_passed_over_put_nothing_on_the_wire_until_a_heartbeat() {
    let mut pair = Pair::connected();
    (0..100)
        .for_each(|_| assert!(pair.host.bus.publish(Event::new("down/x", vec![0; 99])).is_ok()));
    assert_eq!(pair.exchange(|_| ()), 0);
    pair.recover();
    assert_eq!(pair.device.notices, [Notice::Gap(Gap::Lost(100))]);
}

#[test]
fn an_event_that_the_receiver_cannot_build_is_counted_as_lost() {
    #[derive(Clone)]
    struct Picky(Small);

    impl tagbus_core::Tagged for Picky {
        fn tag(&self) -> &str {
            self.0.tag()
        }
    }

    impl tagbus_core::link::Portable for Picky {
        fn bytes(&self) -> &[u8] {
            self.0.payload()
        }

        fn from_parts(tag: &str, payload: &[u8]) -> Option<Self> {
            Small::new(tag, payload).ok().filter(|_| tag != "odd").map(Self)
        }
    }
    let (mut sender, mut receiver) = (End::<Small>::new(&[]), End::<Picky>::new(&["*"]));
    for turn in 0..20 {
        if turn == 10 {
            sender.publish("odd", 1);
            sender.publish("even", 2);
        }
        sender.speak();
        receiver.link.handle_input(&Vec::from_iter(sender.wire.drain(..)));
        receiver.speak();
        sender.link.handle_input(&Vec::from_iter(receiver.wire.drain(..)));
    }
    assert_eq!((receiver.lost(), receiver.seen("")), (1, vec![2]));
}
