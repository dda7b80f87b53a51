//! What people read: error messages, and `Debug` output in their logs.

use std::fmt::{Debug, Display};

use tagbus_core::adapter::BusState;
use tagbus_core::link::{Link, Options, Stopped};
use tagbus_core::raw::{Deferred, OccupantCursor, Router};
use tagbus_core::roster::Member;
use tagbus_core::{
    Ended, Event, Filter, Gap, HashRoster, InlineEvent, Label, Limits, LoopBreaker, Outcome,
    PayloadError, RecvError, Regex,
};
use tagbus_std::simulated::Bus;
use tagbus_tests::secs;

use crate::{Note, note, start};

#[track_caller]
fn says(value: impl Display, expected: &str) {
    assert_eq!(value.to_string(), expected);
}

#[track_caller]
fn shows(value: impl Debug, parts: &[&str]) {
    let shown = format!("{value:?}");
    assert!(parts.iter().all(|part| shown.contains(part)), "{shown}");
}

#[test]
fn errors_name_their_cause() {
    let (bus, _scope) = start(Limits::default().tag_len(3));
    let refused = bus.publish(note("four", 0)).unwrap_err();
    says(&refused, "event not published: the tag length is 4, and can be at most 3");
    shows(&refused, &["Refused", "TagLen"]);
    says(RecvError::Ended(Ended::Closed), "the scope was closed or dropped");
    says(Outcome::Stalled, "the answers stopped coming");
    says(Stopped::Failed("no carrier"), "the stream failed: no carrier");
    shows(RecvError::Gap(Gap::Lost(7)).to_string(), &["7"]);
    shows("x".parse::<tagbus_core::Position>().unwrap_err().to_string(), &["not a position"]);
    shows(PayloadError::Unserializable.to_string(), &["postcard", "length"]);
    shows(
        Bus::<Note>::try_new(Limits::default().timers(usize::MAX)).unwrap_err().to_string(),
        &["timers"],
    );
}

#[test]
fn debug_output_names_the_type_and_tells_its_state() {
    let (bus, scope) = start(Limits::default());
    shows(&bus, &["Bus"]);
    shows(&scope, &["Scope", "serial: 1"]);
    shows(scope.wait("a", None).unwrap(), &["Wait(Some("]);
    shows(scope.subscribe("a", 1).unwrap(), &["Subscription(Some("]);
    shows(scope.timer(None).unwrap(), &["Timer(Some("]);
    shows(scope.run(async {}).unwrap(), &["Within"]);
    shows(scope.send(note("a", 0)), &["Sending", "serial: 1"]);
    shows(scope.gather("a/", ["b", "c"], None).unwrap(), &["Gather", "members: 2"]);
    let mut periodic = scope.every(secs(1)).unwrap();
    shows(&periodic, &["Periodic", "1000000000"]);
    bus.host().advance(secs(3));
    shows(periodic.try_tick().unwrap(), &["Tick", "missed: 2"]);

    let router = Router::<Note, _>::with_limits(Limits::SMALL).unwrap();
    shows(BusState::new(router), &["BusState(Router", "listeners: 0"]);
    shows(OccupantCursor::default(), &["OccupantCursor"]);
    shows(Deferred::<Note>::new(), &["Deferred", "len: 0"]);
    shows(Filter::<Note>::from_fn(|_| true), &["Filter"]);
    shows(Label::from("worker"), &["\"worker\""]);
    shows(Regex::new("a+").unwrap(), &["a+"]);
    shows(Member::<Note>::new("web"), &["Member(\"web\")"]);
    shows(HashRoster::<Note>::from_iter(["web", "db"]), &["[\"web\", \"db\"]"]);
    shows(Event::new("tag", 7), &["\"tag\"", "payload: 7"]);
    shows(InlineEvent::<8, 8>::new("tag", &[7]).unwrap(), &["\"tag\"", "[7]"]);

    let bus = Bus::<Event>::new(Limits::default());
    let mut wait =
        bus.scope("held").map(|scope| (scope.wait("root", None).unwrap(), scope)).unwrap();
    bus.publish(Event::new("root", Vec::new())).unwrap();
    let mut breaker = LoopBreaker::<1>::new(0, 9);
    shows(&breaker, &["LoopBreaker", "total: 9"]);
    let runaway = breaker.react(&wait.0.try_take().unwrap().unwrap(), Event::new("next", ()));
    shows(runaway.unwrap_err(), &["Runaway", "\"root\"", "Depth(0)"]);
    let link = Link::<_, _>::new(wait.1, "a", Options::DEFAULT).unwrap();
    shows(link, &["Link", "is_up: false"]);
}

#[test]
fn a_usage_report_prints_the_pools_in_use_and_each_label_on_one_line() {
    let bus = tagbus_std::simulated::Bus::<&str>::new(Limits::default().scopes(9).timers(5));
    let scope = bus.scope("two\nlines").unwrap();
    let _timers = [(); 2].map(|()| scope.timer(None).unwrap());
    let report = bus.usage().to_string();
    let rows = report.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    assert_eq!(
        Vec::from_iter(rows),
        [
            "POOL USED PEAK CAPACITY",
            "scopes 1 1 9",
            "timers 2 2 5",
            "",
            "SCOPES WAITS SUBSCRIPTIONS TIMERS UNREAD BYTES LABEL",
            r#"1 0 0 2 0 "two\nlines""#
        ]
    );
}
