//! Topic patterns.

use tagbus_std::{Limits, Pattern, PatternError, Pool};

use crate::{drain, note, start};

#[test]
fn a_plus_is_one_level_and_a_hash_is_all_the_rest_or_none() {
    let (bus, scope) = start(Limits::default());
    let subscribe = |topic| scope.subscribe(Pattern::topic(topic).unwrap(), 10).unwrap();
    let mut readers = ["a/#", "a/+", "a/+/c", "#", "+/+", "$SYS/#"].map(subscribe);
    for (tag, number) in
        ["a", "a/", "a//c", "a/b/c", "ab", "$SYS/load", "a/$b"].into_iter().zip(1..)
    {
        bus.publish(note(tag, number)).unwrap();
    }
    assert_eq!(
        readers.each_mut().map(drain),
        ["1 2 3 4 7", "2 7", "3 4", "1 2 3 4 5 7", "2 7", "6"]
    );
}

#[test]
fn each_wildcard_has_the_text_that_it_stands_for() {
    let captures = |topic, tag| Vec::from_iter(Pattern::topic(topic).unwrap().captures(tag));
    assert_eq!(captures("+/lights/+/#", "hall/lights//on/é"), ["hall", "", "on/é"]);
    assert_eq!(captures("a/+/#", "a/b"), ["b", ""]);
    assert_eq!(captures("#", "/a/"), ["/a/"]);
    assert!(captures("a/+", "b/c").is_empty() && captures("a/b", "a/b").is_empty());
    assert_eq!(Pattern::glob("+/*").captures("+/a").count(), 0);
}

#[test]
fn a_wildcard_in_the_wrong_place_is_refused_with_its_offset() {
    assert_eq!(Pattern::topic(""), Err(PatternError::EmptyTopic));
    for (topic, offset) in [("a+", 1), ("+a", 0), ("a/#/b", 2), ("a/b#", 3), ("#/", 0), ("++", 0)] {
        assert_eq!(
            Pattern::topic(topic),
            Err(PatternError::MisplacedWildcard { offset }),
            "{topic}"
        );
    }
}

#[test]
fn topics_with_text_of_their_own_are_looked_up_and_not_tried_one_by_one() {
    let (bus, scope) = start(Limits::default().unanchored_patterns(0));
    let shapes =
        |n| [format!("home/{n}/+"), format!("home/+/{n}"), format!("+/{n}/x/#"), "#".into()];
    let subscribe = |topic: String| scope.subscribe(Pattern::topic(&topic).unwrap(), 1).unwrap();
    let mut readers = Vec::from_iter((0..2000).map(|n| shapes(n).map(subscribe)));
    bus.publish(note("home/7/x", 1)).unwrap();
    assert_eq!(readers[7].each_mut().map(drain), ["1", "", "1", "1"]);
    assert_eq!(bus.gauge(Pool::QueueEntries).used, 1999);
}
