//! What people read: error messages, and `Debug` output in their logs.

use std::fmt::{Debug, Display};

use tagbus_core::adapter::BusState;
use tagbus_core::link::{Link, Options, Stopped};
use tagbus_core::raw::{Deferred, OccupantCursor, Router};
use tagbus_core::roster::Member;
use tagbus_core::{CallSlots, Endpoint, PatternBuf};
use tagbus_core::{
    Ended, Event, Filter, Gap, HashRoster, InlineEvent, Label, Limits, LoopBreaker, Outcome,
    PayloadError, RecvError, Regex,
};
use tagbus_std::simulated::Bus;
use tagbus_tests::Task;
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

#[test]
fn the_handles_of_calls_requests_and_groups_show_themselves_and_say_when_they_are_over() {
    use futures::future::FusedFuture;
    use futures::stream::FusedStream;

    const ECHO: Endpoint<u8, u8> = Endpoint::new("echo");
    let (task, (bus, scope)) = (Task::default(), start(Limits::default()));
    shows(ECHO, &["Endpoint(\"echo\")"]);
    shows(task.poll(&mut bus.call(ECHO, 1, None)), &["CallError", "echo", "Unheard"]);
    shows(CallSlots::<u8, u8, 1>::new(), &["CallSlots"]);
    let (mut server, mut call) = (scope.serve(ECHO, 1).unwrap(), bus.call(ECHO, 1, None));
    assert!(task.poll(&mut call).is_pending());
    shows(server.try_next(), &["Caller"]);
    shows(&server, &["Server(\"echo\")"]);

    let table = scope.requests::<u8>(1).unwrap();
    let (id, mut response) = table.start(None).unwrap();
    shows((&table, &response), &["Requests(Scope", &format!("Response({id})")]);
    let stray = table.finish(99_999, 0).unwrap_err();
    says(&stray, "no request with id 99999 is pending; the reply is late, repeated or stray");
    shows(stray, &["Unexpected", "99999"]);

    let mut reader = scope.subscribe("a", 1).unwrap();
    shows(reader.peek_many(&mut Vec::new(), 1), &["Peeked", "len: 0"]);
    let mut worker = reader.into_worker().unwrap();
    shows((&worker, scope.try_reserve(1)), &["Worker(", "Reservation("]);
    let link = Bus::<Event>::new(Limits::SMALL).scope("link").unwrap();
    shows(Link::<_, _>::builder(link, "a"), &["Builder"]);

    assert!(!(server.is_terminated() || response.is_terminated() || worker.is_terminated()));
    bus.shutdown();
    assert!(server.try_next().is_err() && worker.try_recv().is_err());
    assert!(task.poll(&mut response).is_ready());
    assert!(server.is_terminated() && response.is_terminated() && worker.is_terminated());
}

#[test]
fn a_refused_pattern_says_what_is_wrong_with_it() {
    let refusal = |text: &str| text.parse::<PatternBuf>().unwrap_err().to_string();
    shows(refusal("topic:a+"), &["misplaced wildcard at byte 1"]);
    shows(refusal("regex:("), &["the regex is malformed"]);
    shows(Regex::new("(?=a)").unwrap_err().to_string(), &["lookaround", "linear time"]);
    shows(Regex::new("(?P<a>b)(?P=a)").unwrap_err().to_string(), &["a backreference"]);
}

#[test]
fn a_label_is_its_text_whoever_owns_that() {
    use std::hash::{BuildHasher, RandomState};

    let (fixed, owned, keys) =
        (Label::from("web"), Label::from("web".to_owned()), RandomState::new());
    assert!(fixed == owned && fixed != Label::from("db") && owned.as_ref() == "web");
    assert_eq!(
        (keys.hash_one(&owned), format!("{fixed:>4}")),
        (keys.hash_one("web"), " web".into())
    );
}
