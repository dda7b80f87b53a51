//! What goes wrong with real wires, and with devices that have no random numbers.

use tagbus_core::adapter::BusState;
use tagbus_core::link::{Link, Notice, Options};
use tagbus_core::raw::Router;
use tagbus_core::{Endpoint, Event, Gap, Host, Limits, Pattern};
use tagbus_std::simulated::{Bus, Simulated};
use tagbus_tests::secs;

use crate::wired::{Talker, Wired, now, settle, wired};

type End = Wired<Link<Simulated<Event>, Pattern<'static>>>;

/// It is the same after each boot.
fn unseeded() -> Bus {
    let bus = Bus::new(Limits::default());
    bus.host()
        .lock(|state| *state = BusState::new(Router::with_limits(Limits::default()).unwrap()));
    bus
}

fn end(bus: &Bus) -> End {
    wired(Link::new(bus.scope("link").unwrap(), Pattern::ALL, Options::DEFAULT).unwrap())
}

fn publish(bus: &Bus, tag: &str) {
    bus.publish(Event::new(tag, vec![])).unwrap();
}

/// Runs a link on a looped cable for some heartbeats, each frame coming back `delay` of them later.
fn loop_back(bus: &Bus, end: &mut End, delay: usize) {
    let mut on_the_way = std::collections::VecDeque::from(vec![vec![]; delay]);
    for _ in 0..20 {
        publish(bus, "x");
        on_the_way.push_back(end.speak());
        on_the_way.pop_front().unwrap().iter().for_each(|frame| end.hear(frame));
        bus.host().advance(secs(1));
    }
}

#[test]
fn a_link_never_takes_its_echo_for_a_peer() {
    for delay in [0, 1, 5] {
        let bus = unseeded();
        let mut looped = end(&bus);
        loop_back(&bus, &mut looped, delay);
        assert_eq!((looped.notices, looped.link.stats().received), (vec![Notice::Echo], 0));
    }
}

#[test]
fn nor_does_it_when_the_cable_is_looped_in_the_middle_of_a_session() {
    let (near, far) = (unseeded(), unseeded());
    let (mut a, mut b) = (end(&near), end(&far));
    settle(&mut a, &mut b);
    for (bus, mut end) in [(near, a), (far, b)] {
        loop_back(&bus, &mut end, 0);
        assert_eq!(
            (end.notices, end.link.stats().received),
            (vec![Notice::Up, Notice::Echo, Notice::Down], 0)
        );
    }
}

#[test]
fn two_ends_that_each_hear_both_still_talk() {
    struct Echoing(End);

    impl Talker for Echoing {
        fn speak(&mut self) -> Vec<Vec<u8>> {
            let frames = self.0.speak();
            frames.iter().for_each(|frame| self.0.hear(frame));
            frames
        }

        fn hear(&mut self, frame: &[u8]) {
            self.0.hear(frame);
        }
    }
    let (near, far) = (unseeded(), unseeded());
    let (mut a, mut b) = (Echoing(end(&near)), Echoing(end(&far)));
    settle(&mut a, &mut b);
    (0..9).for_each(|_| publish(&near, "x"));
    publish(&far, "y");
    settle(&mut a, &mut b);
    assert_eq!([&a, &b].map(|it| it.0.link.stats().received), [1, 9]);
    assert_eq!([a.0.notices, b.0.notices], [[Notice::Echo, Notice::Up]; 2]);
}

#[test]
fn events_from_before_the_link_was_up_are_a_gap_in_their_place() {
    let (near, far) = (unseeded(), unseeded());
    let (mut a, mut b) = (end(&near), end(&far));
    publish(&near, "early");
    settle(&mut a, &mut b);
    assert_eq!(a.notices, [Notice::Up]);
    assert!(b.notices.contains(&Notice::Gap(Gap::Uncounted)) && b.notices.len() == 2);

    b.notices.clear();
    near.publish_gap(Gap::Uncounted).unwrap();
    publish(&near, "late");
    settle(&mut a, &mut b);
    assert_eq!((b.notices, b.link.stats().received), (vec![Notice::Gap(Gap::Uncounted)], 1));
}

#[test]
fn a_call_after_a_reboot_does_not_take_the_answer_to_one_before_it() {
    const ASK: Endpoint<u8, u8> = Endpoint::new("ask");
    let builder = |bus: &Bus| Link::<_, _>::builder(bus.scope("link").unwrap(), Pattern::ALL);
    let host: Bus = Bus::new(Limits::default());
    let (mut a, mut asks) = (
        wired(builder(&host).expose(ASK).build(Options::DEFAULT).unwrap()),
        host.serve(ASK, 9).unwrap(),
    );
    let mut earlier = None;
    for boot in 0..3 {
        let device = unseeded();
        let link = builder(&device).forward(device.serve(ASK, 1).unwrap());
        let mut b = wired(link.build(Options::DEFAULT).unwrap());
        let mut call = device.call(ASK, boot, None);
        assert!(now(&mut call).is_pending());
        settle(&mut a, &mut b);
        if let Some((number, caller)) = earlier.replace(asks.try_next().unwrap().unwrap()) {
            caller.reply(number);
        }
        settle(&mut a, &mut b);
        assert!(now(&mut call).is_pending());
    }
}

#[test]
fn nor_does_a_request_by_tag_whether_or_not_the_link_was_up_for_it() {
    let host: Bus = Bus::new(Limits::default());
    let (mut a, mut asks) = (end(&host), host.subscribe("ask", 9).unwrap());
    let mut earlier: Vec<String> = Vec::new();
    for _boot in 0..3 {
        let device = unseeded();
        let (mut b, scope) = (end(&device), device.scope("asker").unwrap());
        let tags = std::cell::RefCell::new(Vec::new());
        let ask = || {
            let event = |tag: &str| {
                tags.borrow_mut().push(tag.to_owned());
                Event::new("ask", tag.as_bytes().to_vec())
            };
            scope.request(None, event).unwrap()
        };
        // On the first boot it asks only once the link is up, and with a tag that one of these then has.
        let mut waits = Vec::from_iter((0..9 * earlier.len()).map(|_| ask()));
        assert!(earlier.first().is_none_or(|first| tags.borrow().contains(first)));
        settle(&mut a, &mut b);
        drop(scope.wait("takes a serial", None).unwrap());
        let mut latest = ask();
        settle(&mut a, &mut b);

        earlier.iter().for_each(|tag| publish(&host, tag));
        settle(&mut a, &mut b);
        assert!(waits.iter_mut().chain([&mut latest]).all(|wait| wait.try_take() == Ok(None)));

        let request = asks.try_recv().unwrap().unwrap();
        earlier.push(String::from_utf8(request.payload().clone()).unwrap());
        publish(&host, &earlier[earlier.len() - 1]);
        settle(&mut a, &mut b);
        assert!(latest.try_take().unwrap().is_some());
    }
}

#[test]
fn twins_find_each_other_whichever_is_first_and_again_after_either_restarts() {
    // Each boots in the same place, and so has the same nonce.
    let mut place = None;
    let mut boot = || {
        let bus = unseeded();
        let hello = place.insert(end(&bus)).speak();
        (bus, place.take().unwrap(), hello)
    };
    let (mut twins, mut turn) = ([boot(), boot()], 0);
    assert_eq!(twins[0].2, twins[1].2);
    for restarts in [0, 1, 1, 0] {
        for _ in 0..12 {
            let [a, b] = &mut twins;
            a.2.drain(..).for_each(|hello| b.1.hear(&hello));
            b.2.drain(..).for_each(|hello| a.1.hear(&hello));
            settle(&mut a.1, &mut b.1);
            turn += 1;
            twins[turn % 2].0.host().advance(secs(1));
        }
        assert!(twins.iter().all(|twin| twin.1.link.is_up()), "before a restart of {restarts}");
        twins[restarts] = boot();
    }
}
