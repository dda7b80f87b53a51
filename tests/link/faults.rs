use tagbus_core::link::{Notice, Options};
use tagbus_core::{Gap, Quota};
use tagbus_tests::secs;

use crate::{End, Pair};

const RESTARTED: Notice = Notice::Gap(Gap::Restarted);

/// Flips, drops or inserts a byte now and then.
fn noise(rng: &mut fastrand::Rng, one_in: usize) -> impl FnMut(&mut Vec<u8>) {
    move |bytes| {
        *bytes = (bytes.iter())
            .flat_map(|&byte| match rng.usize(..3 * one_in) {
                0 => vec![byte ^ 1 << rng.u8(..8)],
                1 => vec![],
                2 => vec![byte, rng.u8(..)],
                _ => vec![byte],
            })
            .collect();
    }
}

#[test]
fn under_noise_events_arrive_whole_and_in_order_and_the_rest_are_counted() {
    for seed in 0..40 {
        let (mut rng, mut pair) = (fastrand::Rng::with_seed(seed), Pair::connected());
        for number in 0..500 {
            pair.host.publish("down/x", number);
            pair.device.publish("up/x", number);
            pair.exchange(noise(&mut rng, 20 + 10 * seed as usize));
            pair.pass(rng.u64(..300));
        }
        pair.recover();
        let (down, up) = (pair.device.seen("down/"), pair.host.seen("up/"));
        for (seen, lost) in [(down, pair.device.lost()), (up, pair.host.lost())] {
            assert!(seen.is_sorted_by(|a, b| a < b) && lost > 0, "seed {seed}");
            assert_eq!(seen.len() as u64 + lost, 500, "seed {seed}");
        }
        assert!(
            !pair.host.notices.contains(&RESTARTED) && pair.host.link.stats().corrupt_frames > 0
        );
        assert_eq!(pair.host.link.stats().lost, pair.host.lost());
    }
}

#[test]
fn a_cut_is_noticed_and_what_it_swallowed_is_counted() {
    let mut pair = Pair::connected();
    (0..10).for_each(|number| pair.host.publish("down/x", number));
    for _ in 0..4 {
        assert!(pair.host.link.is_up());
        pair.pass(1000);
        pair.exchange(Vec::clear);
    }
    assert_eq!(pair.host.notices, [Notice::Down]);
    pair.recover();
    assert_eq!(pair.device.seen(""), [4, 5, 6, 7, 8, 9]);
    assert_eq!(pair.device.notices, [Notice::Down, Notice::Up, Notice::Gap(Gap::Lost(4))]);
}

#[test]
fn after_a_restart_both_ends_report_a_gap_and_declare_their_patterns_again() {
    let mut pair = Pair::connected();
    pair.host.publish("down/x", 0);
    pair.recover();
    (1..=10).for_each(|number| pair.host.publish("down/x", number));
    pair.host.speak();

    // The bytes on the wire were meant for the old device.
    pair.device = End::new(&["new/*"]);
    pair.settle();
    assert_eq!(pair.host.notices, [Notice::Down, RESTARTED, Notice::Up]);
    assert_eq!(
        (&pair.device.notices[..], pair.host.link.stats().stranded),
        (&[RESTARTED, Notice::Up][..], 10)
    );
    pair.host.publish("down/x", 11);
    pair.host.publish("new/x", 12);
    pair.device.publish("up/x", 13);
    pair.settle();
    assert_eq!((pair.device.seen(""), pair.host.seen("up/")), (vec![13, 12], vec![13]));
}

#[test]
fn a_device_that_comes_back_under_the_same_id_is_still_a_restart() {
    let unseeded = || {
        let bus = tagbus_std::simulated::Bus::new(Default::default());
        tagbus_core::Host::lock(bus.host(), |state| {
            *state = tagbus_core::adapter::BusState::new(
                tagbus_core::raw::Router::with_limits(Default::default()).unwrap(),
            );
        });
        End::on(bus, &["down/*"], Options::DEFAULT, Quota::UNLIMITED)
    };
    let mut pair = Pair { host: End::new(&["up/*"]), device: unseeded() };
    for life in 0..3 {
        pair.settle();
        pair.device.publish("up/x", life);
        pair.settle();
        pair.device = unseeded();
    }
    assert_eq!(pair.host.seen(""), [0, 1, 2]);
    assert_eq!(pair.host.notices.iter().filter(|&&notice| notice == RESTARTED).count(), 2);
}

#[test]
fn it_comes_up_after_any_mix_of_restarts_noise_and_garbage() {
    for seed in 0..200 {
        let (mut rng, mut pair) = (fastrand::Rng::with_seed(seed), Pair::connected());
        for _ in 0..rng.usize(..30) {
            match rng.u8(..8) {
                0 => pair.host = End::new(&["a", "up/*"]),
                1 => pair.device = End::new(&["b", "c", "down/*"]),
                2 => pair.device.link.handle_input(&Vec::from_iter((0..500).map(|_| rng.u8(..)))),
                3 => pair.pass(1000),
                4 => pair.host.publish("down/old", 0),
                5 => pair.host.link.handle_cut(),
                _ => _ = pair.exchange(noise(&mut rng, 40)),
            }
        }
        pair.recover();
        pair.host.publish("down/new", 1);
        pair.device.publish("up/new", 2);
        pair.settle();
        assert_eq!(
            (pair.device.seen("down/new"), pair.host.seen("up/new")),
            (vec![1], vec![2]),
            "seed {seed}"
        );
    }
}

#[test]
fn the_slower_heartbeat_holds_for_both() {
    let drowsy = End::with(&["down/*"], Options::DEFAULT.heartbeat(secs(30)), Quota::UNLIMITED);
    let mut pair = Pair { host: End::new(&["up/*"]), device: drowsy };
    (0..50).for_each(|_| pair.recover());
    assert_eq!(pair.host.notices, [Notice::Up]);

    pair.device = End::new(&["down/*"]);
    (0..20).for_each(|_| pair.recover());
    assert_eq!(pair.device.notices, [RESTARTED, Notice::Up]);
}

#[test]
fn a_peer_of_another_version_is_named_once() {
    // A hello that is nothing but its kind, the version 9, and their CRC.
    let hello = [0x00, 0x01, 0x06, 0x09, 0x1e, 0xac, 0xd3, 0x89, 0x00];
    let mut end = Pair::connected().host;
    for _ in 0..3 {
        end.link.handle_input(&hello);
        end.speak();
    }
    assert_eq!(end.notices, [Notice::Incompatible(9)]);

    // It says hello again, so that the peer learns of the mismatch too.
    end.bus.host().advance(secs(1));
    end.speak();
    assert!(end.wire.make_contiguous().starts_with(&[0x00, 0x01]));
}

#[test]
fn what_overflowed_for_one_peer_stays_counted_after_it_restarts() {
    use tagbus_core::{Queue, Quota};

    let options = Options::DEFAULT.queue(Queue::new(2));
    let mut pair =
        Pair { host: End::with(&[], options, Quota::UNLIMITED), device: End::new(&["*"]) };
    assert!(!pair.host.link.is_up());
    pair.settle();
    (0..5).for_each(|number| pair.host.publish("down", number));
    pair.device = End::new(&["*"]);
    pair.device.speak();
    pair.host.link.handle_input(&Vec::from_iter(pair.device.wire.drain(..)));
    assert_eq!((pair.host.link.stats().overflowed, pair.host.link.stats().stranded), (3, 2));
}

#[test]
fn a_link_does_not_send_history() {
    use tagbus_core::{Limits, Queue, Quota};

    let bus = tagbus_std::simulated::Bus::new(Limits::default().history_events(9));
    let options = Options::DEFAULT.queue(Queue::new(9).with_history());
    let mut pair =
        Pair { host: End::on(bus, &[], options, Quota::UNLIMITED), device: End::new(&["*"]) };
    pair.host.publish("old", 1);
    pair.settle();
    assert!(pair.device.seen("").is_empty());
}
