//! Events that are values, and not bytes.

use postcard_schema::Schema;
use serde::{Deserialize, Serialize};
use tagbus_core::link::{Link, Notice, Options, Portable, Typed};
use tagbus_core::{Event, Gap, Limits, Pattern, Tagged};
use tagbus_std::simulated::{Bus, Simulated};

use crate::wired::{Wired, settle, wired};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Schema)]
enum Message {
    Celsius(f32),
    Led { is_on: bool },
}

impl Typed for Message {}

impl Tagged for Message {
    fn tag(&self) -> &str {
        match self {
            Self::Celsius(_) => "up/celsius",
            Self::Led { .. } => "down/led",
        }
    }
}

type End<E> = Wired<Link<Simulated<E>, Pattern<'static>>>;

fn end<E: Portable>(topic: &'static str) -> (Bus<E>, End<E>) {
    let bus = Bus::new(Limits::default());
    let link =
        Link::new(bus.scope("link").unwrap(), Pattern::topic(topic).unwrap(), Options::DEFAULT);
    (bus, wired(link.unwrap()))
}

/// What a reader of everything at the far end gets, and what the two ends are told.
fn carry<A: Portable, B: Portable>(
    topic: &'static str,
    events: Vec<A>,
) -> (Vec<B>, [Vec<Notice>; 2]) {
    let ((near, mut a), (far, mut b)) = (end::<A>("nothing"), end::<B>(topic));
    let mut all = far.subscribe(Pattern::ALL, 99).unwrap();
    settle(&mut a, &mut b);
    events.into_iter().for_each(|event| assert!(near.publish(event).is_ok()));
    settle(&mut a, &mut b);
    let events = std::iter::from_fn(|| all.try_recv().unwrap()).map(|it| it.event).collect();
    (events, [a.notices, b.notices])
}

#[test]
fn an_enum_crosses_by_its_tags() {
    let events = vec![Message::Led { is_on: true }, Message::Celsius(21.5)];
    assert_eq!(carry::<_, Message>("up/+", events).0, [Message::Celsius(21.5)]);
}

#[test]
fn a_typed_payload_crosses_unless_it_is_too_large() {
    let events = Vec::from([5, 96, 97, 5000, 0].map(|len| Event::new("a", "x".repeat(len))));
    let (arrived, [_, notices]) = carry::<_, Event<String>>("#", events.clone());
    assert_eq!(arrived, [0, 1, 4].map(|place| events[place].clone()));
    assert_eq!(notices, [Notice::Up, Notice::Gap(Gap::Lost(2))]);
}

#[test]
fn ends_with_different_events_are_both_told_and_decode_nothing() {
    let told = [(); 2].map(|()| vec![Notice::WrongEvents, Notice::Up]);
    assert_eq!(carry::<_, Event<i32>>("#", vec![Event::new("a", 7_u32)]), (vec![], told.clone()));
    assert_eq!(
        carry::<_, Event<u8>>("#", vec![Event::new("a", vec![7_u8])]),
        (vec![], told.clone())
    );
    assert_eq!(carry::<_, Event>("#", vec![Message::Celsius(1.0)]), (vec![], told));
}

#[test]
fn a_topic_pattern_means_the_same_at_the_other_end() {
    let tags = ["home/hall/celsius", "home/a/b/celsius", "home//celsius", "home/celsius"];
    let arrived =
        carry::<_, Event<()>>("home/+/celsius", tags.map(|tag| Event::new(tag, ())).into()).0;
    assert_eq!(Vec::from_iter(arrived.iter().map(Event::tag)), [tags[0], tags[2]]);
}
