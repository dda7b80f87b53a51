//! Typed calls over a link.

use std::task::Poll;

use postcard_schema::Schema;
use serde::{Deserialize, Serialize};
use tagbus_core::link::{Builder, Link, Notice, Options};
use tagbus_core::{
    CallError, Ended, Endpoint, Error, Event, Limits, Overflow, Pattern, Patterns, Pool, Queue,
};
use tagbus_std::simulated::{Bus, Simulated};
use tagbus_tests::{in_use, secs};

use crate::wired::{Talker, Wired, exchange, now, settle, wired};

const SQUARE: Endpoint<u64, u64> = Endpoint::new("math/square");
const REPEAT: Endpoint<(String, u16), String> = Endpoint::new("text/repeat");

type End<P> = Wired<Link<Simulated<Event>, P>>;

fn bus() -> Bus {
    Bus::new(Limits::default())
}

fn link(bus: &Bus) -> Builder<Simulated<Event>, Pattern<'static>, 128, 4> {
    Link::builder(bus.scope("link").unwrap(), Pattern::ALL)
}

fn built<P: Patterns>(link: Builder<Simulated<Event>, P, 128, 4>) -> End<P> {
    wired(link.build(Options::DEFAULT).unwrap())
}

/// It calls `SQUARE`, and serves `REPEAT`.
fn near_end(bus: &Bus) -> End<impl Patterns + use<>> {
    built(link(bus).forward(bus.serve(SQUARE, 100).unwrap()).expose(REPEAT))
}

fn far_end(bus: &Bus) -> End<impl Patterns + use<>> {
    built(link(bus).expose(SQUARE).forward(bus.serve(REPEAT, 100).unwrap()))
}

type Call<'a, Q, R> = Box<dyn Future<Output = Result<R, CallError<Q>>> + Unpin + 'a>;

fn start<Q: Send + 'static, R: Send + 'static>(
    bus: &Bus,
    endpoint: Endpoint<Q, R>,
    request: Q,
) -> Call<'_, Q, R> {
    let mut call = Box::new(bus.call(endpoint, request, secs(60)));
    assert!(now(&mut call).is_pending());
    call
}

fn outcome<Q, R>(call: &mut Call<'_, Q, R>) -> Option<Result<R, Error>> {
    match now(call) {
        Poll::Ready(outcome) => Some(outcome.map_err(Error::from)),
        Poll::Pending => None,
    }
}

fn failure<R>(reason: Ended) -> Option<Result<R, Error>> {
    Some(Err(reason.into()))
}

#[test]
fn calls_cross_both_ways_and_may_start_before_the_link_is_up() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let (mut squares, mut repeats) =
        (far.serve(SQUARE, 1).unwrap(), near.serve(REPEAT, 1).unwrap());
    let (mut square, mut repeat) = (start(&near, SQUARE, 3), start(&far, REPEAT, ("ab".into(), 2)));
    settle(&mut a, &mut b);
    let (number, caller) = squares.try_next().unwrap().unwrap();
    caller.reply(number * number);
    let ((text, times), caller) = repeats.try_next().unwrap().unwrap();
    caller.reply(text.repeat(times.into()));
    settle(&mut a, &mut b);
    assert_eq!(
        (outcome(&mut square), outcome(&mut repeat)),
        (Some(Ok(9)), Some(Ok("abab".into())))
    );
    drop((a, b, squares, repeats));
    assert_eq!((in_use(&near), in_use(&far)), (vec![], vec![]));
}

#[test]
fn twenty_callers_are_served_in_turn_through_four_channels() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let mut squares = far.serve(SQUARE, 2).unwrap();
    let mut calls = Vec::from_iter((0..20).map(|number| start(&near, SQUARE, number)));
    for expected in 0..20 {
        settle(&mut a, &mut b);
        // The two servers' own slots, and the calls that have crossed.
        assert!(far.gauge(Pool::Waits).used <= 2 + 4);
        let (number, caller) = squares.try_next().unwrap().unwrap();
        assert_eq!(number, expected);
        caller.reply(number * number);
    }
    settle(&mut a, &mut b);
    assert!(calls.iter_mut().map(outcome).eq((0..20).map(|number| Some(Ok(number * number)))));
}

#[test]
fn a_caller_learns_at_once_why_there_is_no_reply() {
    const HIDDEN: Endpoint<u8, u8> = Endpoint::new("hidden");
    let (near, far) = (bus(), Bus::new(Limits::default().waits(4)));
    let mut a = built(
        link(&near).forward(near.serve(SQUARE, 9).unwrap()).forward(near.serve(HIDDEN, 1).unwrap()),
    );
    let mut b = far_end(&far);
    let _not_exposed = far.serve(HIDDEN, 1).unwrap();
    let (mut hidden, mut unserved) = (start(&near, HIDDEN, 1), start(&near, SQUARE, 1));
    settle(&mut a, &mut b);
    assert_eq!(
        (outcome(&mut hidden), outcome(&mut unserved)),
        (failure(Ended::Unheard), failure(Ended::Unheard))
    );

    let mut squares = far.serve(SQUARE, 9).unwrap();
    let (mut dropped, mut crowded) = (start(&near, SQUARE, 1), start(&near, SQUARE, 2));
    settle(&mut a, &mut b);
    drop(squares.try_next());
    settle(&mut a, &mut b);
    assert_eq!(
        (outcome(&mut dropped), outcome(&mut crowded)),
        (failure(Ended::Unanswered), failure(Ended::PeerFull))
    );
}

#[test]
fn a_request_or_a_reply_that_is_too_large_fails_only_its_call() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let mut repeats = near.serve(REPEAT, 9).unwrap();
    // 90 bytes fit, and a string's length takes one of them.
    let mut calls =
        [("x".repeat(89), 1), ("x".into(), 90), ("x".into(), 89)].map(|it| start(&far, REPEAT, it));
    settle(&mut a, &mut b);
    while let Some(((text, times), caller)) = repeats.try_next().unwrap() {
        caller.reply(text.repeat(times.into()));
    }
    settle(&mut a, &mut b);
    assert_eq!(
        calls.each_mut().map(outcome),
        [failure(Ended::TooLarge), failure(Ended::TooLarge), Some(Ok("x".repeat(89)))]
    );
}

#[test]
fn types_that_differ_only_in_a_name_are_an_error_that_names_the_endpoint() {
    #[derive(Debug, Serialize, Deserialize, Schema)]
    struct Celsius {
        celsius: i16,
    }
    #[derive(Serialize, Deserialize, Schema)]
    struct Fahrenheit {
        fahrenheit: i16,
    }
    const OURS: Endpoint<(), Celsius> = Endpoint::new("oven/read");
    const THEIRS: Endpoint<(), Fahrenheit> = Endpoint::new("oven/read");

    let (near, far) = (bus(), bus());
    let mut a = built(link(&near).forward(near.serve(OURS, 1).unwrap()));
    let mut b = built(link(&far).expose(THEIRS));
    let (mut reads, mut call) = (far.serve(THEIRS, 1).unwrap(), start(&near, OURS, ()));
    settle(&mut a, &mut b);
    let Poll::Ready(Err(error)) = now(&mut call) else { panic!("it has not failed") };
    assert!(
        error
            .to_string()
            .starts_with("the call to oven/read failed: the endpoint is served with other types")
    );
    assert_eq!(b.notices, [Notice::Up, Notice::WrongTypes("oven/read")]);
    assert!(reads.try_next().unwrap().is_none());
}

#[test]
fn a_server_sees_its_caller_give_up_and_its_late_reply_goes_to_nobody() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let mut squares = far.serve(SQUARE, 9).unwrap();
    for crosses_the_cancellation in [false, true] {
        let first = start(&near, SQUARE, 1);
        settle(&mut a, &mut b);
        let (_, late) = squares.try_next().unwrap().unwrap();
        drop(first);
        let mut second = start(&near, SQUARE, 2);
        if !crosses_the_cancellation {
            settle(&mut a, &mut b);
            assert!(late.is_gone());
        }
        late.reply(1);
        settle(&mut a, &mut b);
        assert_eq!(outcome(&mut second), None);
        squares.try_next().unwrap().unwrap().1.reply(4);
        settle(&mut a, &mut b);
        assert_eq!(outcome(&mut second), Some(Ok(4)));
    }
}

#[test]
fn a_restart_of_the_peer_ends_a_call_at_once_and_is_no_timeout() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let (mut squares, mut call) = (far.serve(SQUARE, 1).unwrap(), start(&near, SQUARE, 3));
    settle(&mut a, &mut b);
    let _taken = squares.try_next().unwrap().unwrap();
    settle(&mut a, &mut far_end(&bus()));
    assert_eq!(outcome(&mut call), failure(Ended::PeerRestarted));
}

#[test]
fn events_that_are_held_do_not_hold_calls() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let holding = Queue::new(1).overflow(Overflow::Hold);
    let _stuck = [near.subscribe("up", holding).unwrap(), far.subscribe("down", holding).unwrap()];
    let mut squares = far.serve(SQUARE, 1).unwrap();
    settle(&mut a, &mut b);
    for _ in 0..50 {
        near.publish(Event::new("down", vec![])).unwrap();
        far.publish(Event::new("up", vec![])).unwrap();
    }
    for number in 0..10 {
        settle(&mut a, &mut b);
        let mut call = start(&near, SQUARE, number);
        settle(&mut a, &mut b);
        squares.try_next().unwrap().unwrap().1.reply(number);
        settle(&mut a, &mut b);
        assert_eq!(outcome(&mut call), Some(Ok(number)));
    }
    assert_eq!([a.link.stats(), b.link.stats()].map(|it| (it.sent, it.lost)), [(5, 0); 2]);
}

#[test]
fn a_drain_lets_a_call_from_the_peer_finish() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let (mut squares, mut call) = (far.serve(SQUARE, 1).unwrap(), start(&near, SQUARE, 3));
    settle(&mut a, &mut b);
    let (_, caller) = squares.try_next().unwrap().unwrap();
    far.drain(secs(10)).unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.ended, None);
    caller.reply(9);
    settle(&mut a, &mut b);
    assert_eq!((outcome(&mut call), b.ended), (Some(Ok(9)), Some(Ended::Drained)));
}

#[test]
fn on_a_lossy_wire_each_call_runs_at_most_once_and_ends_with_its_own_reply_or_a_reason() {
    let (mut replies, mut failures) = (0, 0);
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (near, mut far) = (bus(), bus());
        let (mut a, mut b) = (near_end(&near), far_end(&far));
        let mut squares = far.serve(SQUARE, 3).unwrap();
        let (mut calls, mut taken, mut has_run) =
            (Vec::new(), Vec::new(), std::collections::HashSet::new());
        for turn in 0..600 {
            // The last turns are on a clean wire, with no new calls.
            let is_stormy = turn < 400;
            match rng.u8(..if is_stormy { 100 } else { 50 }) {
                0..10 => [&near, &far].iter().for_each(|bus| _ = bus.host().advance(secs(1))),
                10..50 if !taken.is_empty() => {
                    let (number, caller): (u64, tagbus_core::Caller<_, _>) =
                        taken.swap_remove(rng.usize(..taken.len()));
                    caller.reply(number * number);
                }
                50..80 if calls.len() < 8 => {
                    calls.push((turn, Box::new(near.call(SQUARE, turn, None)) as Call<_, _>))
                }
                80..88 if !calls.is_empty() => drop(calls.swap_remove(rng.usize(..calls.len()))),
                88..95 => _ = near.publish(Event::new("x", vec![])),
                99 => {
                    far = bus();
                    (b, squares) = (far_end(&far), far.serve(SQUARE, 3).unwrap());
                }
                _ => {}
            }
            exchange(&mut a, &mut b, || !is_stormy || rng.u8(..10) > 0);
            while let Some(next) = squares.try_next().unwrap() {
                assert!(has_run.insert(next.0), "seed {seed}");
                taken.push(next);
            }
            calls.retain_mut(|(number, call)| {
                match outcome(call) {
                    None => return true,
                    Some(Ok(square)) if square == *number * *number => replies += 1,
                    Some(Err(Error::Ended(Ended::Unanswered | Ended::PeerRestarted))) => {
                        failures += 1
                    }
                    other => panic!("seed {seed}: {other:?} for {number}"),
                }
                false
            });
        }
        assert!(calls.is_empty() && far.gauge(Pool::Waits).used == 2, "seed {seed}");
    }
    assert!(replies > 1000 && failures > 100, "{replies} and {failures}");
}

#[test]
fn a_drain_sends_all_the_calls_that_had_begun() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let mut squares = far.serve(SQUARE, 1).unwrap();
    settle(&mut a, &mut b);
    let mut calls = Vec::from_iter((0..9).map(|number| start(&near, SQUARE, number)));
    near.drain(None).unwrap();
    for _ in 0..9 {
        settle(&mut a, &mut b);
        let (number, caller) = squares.try_next().unwrap().unwrap();
        caller.reply(number);
    }
    settle(&mut a, &mut b);
    assert!(calls.iter_mut().map(outcome).eq((0..9).map(|number| Some(Ok(number)))));
    assert_eq!(a.ended, Some(Ended::Drained));
}

#[test]
fn a_peer_that_has_gone_keeps_no_room_of_a_server() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let (mut squares, mut call) = (far.serve(SQUARE, 1).unwrap(), start(&near, SQUARE, 3));
    settle(&mut a, &mut b);
    let (_, away) = squares.try_next().unwrap().unwrap();
    for _ in 0..4 {
        assert!(!away.is_gone());
        far.host().advance(secs(1));
        exchange(&mut a, &mut b, || false);
    }
    let _local = start(&far, SQUARE, 4);
    assert!(away.is_gone() && squares.try_next().unwrap().is_some());

    far.host().advance(secs(1));
    settle(&mut a, &mut b);
    assert_eq!(outcome(&mut call), failure(Ended::Unanswered));
}

#[test]
fn endpoints_take_turns_at_the_channels() {
    const CUBE: Endpoint<u64, u64> = Endpoint::new("math/cube");
    let (near, far) = (bus(), bus());
    let [squares, cubes] = [SQUARE, CUBE].map(|endpoint| near.serve(endpoint, 9).unwrap());
    let mut a = built(link(&near).forward(squares).forward(cubes));
    let mut b = built(link(&far).expose(SQUARE).expose(CUBE));
    let mut servers = [SQUARE, CUBE].map(|endpoint| far.serve(endpoint, 9).unwrap());
    let _calls = [SQUARE, CUBE].map(|endpoint| [1, 2, 3, 4].map(|it| start(&near, endpoint, it)));
    settle(&mut a, &mut b);
    let taken = servers.each_mut().map(|it| std::iter::from_fn(|| it.try_next().unwrap()).count());
    assert_eq!(taken, [2, 2]);
}

#[test]
fn a_caller_that_gives_up_cancels_only_the_call_on_its_own_channel() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b, mut squares) =
        (near_end(&near), far_end(&far), far.serve(SQUARE, 9).unwrap());
    let [_first, second, _third] = [1, 2, 3].map(|number| start(&near, SQUARE, number));
    settle(&mut a, &mut b);
    let callers = [(); 3].map(|()| squares.try_next().unwrap().unwrap().1);
    drop(second);
    settle(&mut a, &mut b);
    assert_eq!(callers.each_ref().map(|it| it.is_gone()), [false, true, false]);
}

#[test]
fn a_server_with_other_types_than_its_link_exposes_is_named_as_the_cause() {
    const OTHER: Endpoint<u8, u8> = Endpoint::new("math/square");
    let (near, far) = (bus(), bus());
    let (mut a, mut b, _server) = (near_end(&near), far_end(&far), far.serve(OTHER, 1).unwrap());
    let mut call = start(&near, SQUARE, 1);
    settle(&mut a, &mut b);
    assert_eq!(outcome(&mut call), failure(Ended::WrongTypes));
}

/// The frame of a call or a reply, as a faulty peer might have sent it.
fn on_channel(channel: u8, frame: &[u8]) -> Vec<u8> {
    let mut body = cobs::decode_vec(&frame[1..frame.len() - 1]).unwrap();
    body.truncate(body.len() - 4);
    body[3] = channel;
    let check = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&body).to_le_bytes();
    [&[0][..], &cobs::encode_vec(&[&body[..], &check].concat()), &[0]].concat()
}

#[test]
fn a_frame_for_a_channel_that_the_link_does_not_have_is_ignored() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b, mut squares) =
        (near_end(&near), far_end(&far), far.serve(SQUARE, 9).unwrap());
    settle(&mut a, &mut b);
    let mut call = start(&near, SQUARE, 3);
    let request = a.speak().remove(0);
    b.hear(&on_channel(4, &request));
    assert!(squares.try_next().unwrap().is_none());
    b.hear(&request);
    squares.try_next().unwrap().unwrap().1.reply(9);
    let reply = b.speak().pop().unwrap();
    a.hear(&on_channel(4, &reply));
    assert_eq!(outcome(&mut call), None);
    a.hear(&reply);
    assert_eq!(outcome(&mut call), Some(Ok(9)));
}

#[test]
fn a_drain_ends_a_link_as_soon_as_its_calls_both_ways_are_over_and_no_sooner() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b) = (near_end(&near), far_end(&far));
    let (mut squares, mut repeats) =
        (far.serve(SQUARE, 9).unwrap(), near.serve(REPEAT, 9).unwrap());
    let _calls = [1, 2].map(|it| (start(&near, SQUARE, it), start(&far, REPEAT, ("".into(), 0))));
    settle(&mut a, &mut b);
    let callers = [(); 2]
        .map(|()| (squares.try_next().unwrap().unwrap().1, repeats.try_next().unwrap().unwrap().1));
    near.drain(None).unwrap();
    for (square, repeat) in callers {
        settle(&mut a, &mut b);
        assert!(a.ended.is_none() && !a.link.__is_ending());
        square.reply(0);
        settle(&mut a, &mut b);
        repeat.reply(String::new());
    }
    a.speak();
    assert_eq!(a.ended, Some(Ended::Drained));
}

#[test]
fn a_call_on_a_channel_that_is_taken_ends_the_call_that_had_it() {
    let (near, far) = (bus(), bus());
    let (mut a, mut b, mut squares) =
        (near_end(&near), far_end(&far), far.serve(SQUARE, 9).unwrap());
    let _calls = [1, 2].map(|number| start(&near, SQUARE, number));
    settle(&mut a, &mut b);
    let callers = [(); 2].map(|()| squares.try_next().unwrap().unwrap().1);
    let _third = start(&near, SQUARE, 3);
    b.hear(&on_channel(1, &a.speak()[0]));
    assert_eq!(callers.each_ref().map(|it| it.is_gone()), [false, true]);
}
