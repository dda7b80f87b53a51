//! Retained events over a link.

use tagbus_core::link::{Link, Options};
use tagbus_core::{Event, Limits, Pattern};
use tagbus_std::simulated::{Bus, Simulated, Subscription};

use crate::wired::{Talker, Wired, exchange, settle, wired};

type Number = Event<u32>;

fn bus() -> Bus<Number> {
    Bus::new(Limits::default())
}

fn end(
    bus: &Bus<Number>,
    globs: &[&'static str],
) -> Wired<Link<Simulated<Number>, Vec<Pattern<'static>>>> {
    let wants = globs.iter().map(|glob| Pattern::glob(glob)).collect();
    wired(Link::new(bus.scope("link").unwrap(), wants, Options::DEFAULT).unwrap())
}

fn retain(bus: &Bus<Number>, tag: &str, number: u32) {
    bus.publish_retained(Event::new(tag, number)).unwrap();
}

fn retained(bus: &Bus<Number>, tag: &str) -> Option<u32> {
    bus.retained(tag).map(|it| *it.payload())
}

fn read(reader: &mut Subscription<Number>) -> Vec<u32> {
    std::iter::from_fn(|| reader.try_recv().unwrap()).map(|it| *it.payload()).collect()
}

#[test]
fn a_peer_starts_from_the_last_values_that_it_wants_and_retains_them() {
    let (near, far) = (bus(), bus());
    [("a/1", 1), ("other", 2), ("b", 3), ("a/1", 4)]
        .iter()
        .for_each(|&(tag, it)| retain(&near, tag, it));
    let (mut a, mut b) = (end(&near, &[]), end(&far, &["a/*", "b"]));
    let mut all = far.subscribe(Pattern::ALL, 99).unwrap();
    settle(&mut a, &mut b);
    retain(&near, "a/2", 5);
    near.publish(Event::new("b", 6)).unwrap();
    settle(&mut a, &mut b);
    assert_eq!(read(&mut all), [3, 4, 5, 6]);
    assert_eq!(
        ["a/1", "a/2", "b", "other"].map(|tag| retained(&far, tag)),
        [Some(4), Some(5), Some(3), None]
    );

    let restarted = bus();
    settle(&mut a, &mut end(&restarted, &["a/2"]));
    assert_eq!(["a/1", "a/2"].map(|tag| retained(&restarted, tag)), [None, Some(5)]);
}

#[test]
fn a_value_that_changes_during_the_handshake_arrives_once_and_last() {
    for changes in 1..20 {
        let (near, far) = (bus(), bus());
        let (mut a, mut b) = (end(&near, &[]), end(&far, &["a", "b", "c"]));
        let mut all = far.subscribe("a", 99).unwrap();
        for number in 0..changes {
            ["a", "c"].iter().for_each(|tag| retain(&near, tag, number));
            exchange(&mut a, &mut b, || true);
        }
        settle(&mut a, &mut b);
        assert!(read(&mut all).is_sorted_by(|a, b| a < b));
        assert_eq!(["a", "c"].map(|tag| retained(&far, tag)), [Some(changes - 1); 2]);
    }
}

#[test]
fn an_old_value_does_not_come_back_to_replace_a_newer_one() {
    let (near, far) = (bus(), bus());
    retain(&near, "x", 1);
    settle(&mut end(&near, &["*"]), &mut end(&far, &["*"]));
    retain(&near, "x", 2);
    settle(&mut end(&near, &["*"]), &mut end(&far, &["*"]));
    assert_eq!([&near, &far].map(|bus| retained(bus, "x")), [Some(2); 2]);
}

#[test]
fn a_value_goes_on_to_a_third_bus() {
    let (sensor, hub, display) = (bus(), bus(), bus());
    retain(&sensor, "x", 1);
    settle(&mut end(&sensor, &[]), &mut end(&hub, &["x"]));
    settle(&mut end(&hub, &["y"]), &mut end(&display, &["x"]));
    assert_eq!(retained(&display, "x"), Some(1));
}

#[test]
fn a_bus_with_no_room_to_retain_a_value_still_publishes_it() {
    let (near, far) = (bus(), Bus::new(Limits::default().retained(1)));
    [("a", 1), ("b", 2)].iter().for_each(|&(tag, it)| retain(&near, tag, it));
    let (mut all, mut b) = (far.subscribe(Pattern::ALL, 9).unwrap(), end(&far, &["*"]));
    settle(&mut end(&near, &[]), &mut b);
    assert!(b.speak().is_empty());
    assert_eq!((read(&mut all), retained(&far, "b"), b.link.stats().lost), (vec![1, 2], None, 0));
}
