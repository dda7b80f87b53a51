//! The frames' bytes, and the protocol's corners, which two well-behaved ends do not reach.

use std::string::String;
use std::vec::Vec;
use std::{format, vec};

use super::echo::Identity;
use super::frame::{
    self, Abilities, BadFrame, CALL_OVERHEAD, Deframer, EndpointKey, EventFrame, FRAME_LEN_MIN,
    Failure, Flow, Frame, Hello, Progress, Status, Terms, Trailer, VERSION,
};
use super::portable::key_of;
use super::session::Session;
use crate::bus::hash_of_name;
use crate::pattern::Pattern;
use crate::types::Instant;

const OURS: u32 = 5;
const TERMS: Terms =
    Terms { heartbeat_ms: 100, wants: 1, tag_len_max: 8, payload_len_max: 8, content_len_max: 10 };
const PLAIN: Trailer = Trailer::Other(true);

fn hello(echo: u32) -> Hello {
    let terms = Terms { heartbeat_ms: 300, ..TERMS };
    Hello { version: VERSION, id: 9, echo, is_confirmed: echo != 0, is_sequel: false, terms }
}

fn confirmed() -> Session {
    let mut session = Session::new(OURS, TERMS);
    session.handle_hello(hello(OURS), None);
    session
}

fn bytes_of(frame: Frame<'_>, trailer: Trailer, frame_len: usize) -> Option<Vec<u8>> {
    let mut buffer = vec![0; frame_len];
    frame::encode(&frame, &trailer, &mut buffer).map(|len| buffer[..len].to_vec())
}

#[test]
fn the_bytes_are_those_of_the_specification() {
    let specification = include_str!("../../../docs/devices/link-protocol.md");
    let terms = Terms {
        heartbeat_ms: 1000,
        wants: 2,
        tag_len_max: 48,
        payload_len_max: 46,
        content_len_max: 98,
    };
    let abilities =
        Abilities { nonce: [1, 2, 3, 4], earlier_sessions: 0, events: None, channels: 4 };
    let status = Status {
        frames_sent: 1,
        offered: 300,
        credit: 4,
        accounted: 5,
        wants_known: 2,
        wants_refused: 0,
    };
    let progress = Progress { gaps: 0, frames_seen: 3, awaited: 1, working: 2 };
    let event =
        EventFrame { frames_sent: 2, offered: 301, credit: 4, tag: "up", payload: &[0, 255] };
    let flow = Flow { frames_sent: 3, credit: 4 };
    let name = hash_of_name("math/square").to_le_bytes();
    let key = EndpointKey { name, types: key_of::<(u64, u64)>("call") };
    let mut missing = String::new();
    for (frame, trailer) in [
        (Frame::Hello(Hello { id: 7, terms, ..hello(0) }), Trailer::Hello(abilities)),
        (Frame::Status(status), Trailer::Status(true, progress)),
        (Frame::Want { index: 1, pattern: Some(frame::spell(Pattern::prefix("job/"))) }, PLAIN),
        (Frame::Event(event), Trailer::Event(true, 0)),
        (Frame::Retained(event), Trailer::Event(true, 0)),
        (Frame::Call { flow, channel: 0, key, request: &[3] }, PLAIN),
        (Frame::Reply { flow, channel: 0, outcome: Ok(&[9]) }, PLAIN),
        (Frame::Reply { flow, channel: 0, outcome: Err(Failure::WrongTypes) }, PLAIN),
    ] {
        let bytes = bytes_of(frame, trailer, FRAME_LEN_MIN).unwrap();
        let hex: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
        if !specification.contains(&format!("`{}`", hex.trim())) {
            missing += &format!("{frame:?} is{hex}\n");
        }
        let mut deframer = Deframer::<FRAME_LEN_MIN>::new();
        assert_eq!(deframer.next(&mut &bytes[1..]), Some(Ok((frame, Some(trailer)))));
    }
    assert!(missing.is_empty(), "{missing}");
}

#[test]
fn each_kind_of_pattern_has_its_number() {
    let globs = ["a", "a*", "*a", "*a*", "a?"].map(Pattern::glob);
    for (number, pattern) in (0..).zip(globs.into_iter().chain(Pattern::topic("a/+"))) {
        assert_eq!(frame::spell(pattern).0, number);
        assert_eq!(frame::unspell(frame::spell(pattern)), Some(pattern));
    }
    assert_eq!([(5, "a/#/b"), (6, "a")].map(frame::unspell), [None; 2]);
}

#[test]
fn the_largest_frames_fit() {
    let (big, huge, key) = (u16::MAX, u64::MAX, [255; 8]);
    let terms = Terms {
        heartbeat_ms: u32::MAX,
        wants: big,
        tag_len_max: big,
        payload_len_max: big,
        content_len_max: big,
    };
    let hello = Hello { id: u32::MAX, terms, ..hello(u32::MAX) };
    let abilities =
        Abilities { nonce: [255; 4], earlier_sessions: big, events: Some(key), channels: 255 };
    assert!(bytes_of(Frame::Hello(hello), Trailer::Hello(abilities), FRAME_LEN_MIN).is_some());
    let status = Status {
        frames_sent: big,
        offered: huge,
        credit: big,
        accounted: huge,
        wants_known: big,
        wants_refused: big,
    };
    let progress = Progress { gaps: big, frames_seen: big, awaited: u32::MAX, working: u32::MAX };
    assert!(
        bytes_of(Frame::Status(status), Trailer::Status(true, progress), FRAME_LEN_MIN).is_some()
    );

    for frame_len in (FRAME_LEN_MIN..1200).chain([40_000, 65_535]) {
        let text = "x".repeat(frame::content_len_max(frame_len));
        let (tag, payload) = text.split_at(text.len() / 2);
        let (payload, request) = (payload.as_bytes(), &text.as_bytes()[CALL_OVERHEAD..]);
        let (flow, key) =
            (Flow { frames_sent: big, credit: big }, EndpointKey { name: key, types: key });
        for frame in [
            Frame::Event(EventFrame {
                frames_sent: big,
                offered: huge >> 15,
                credit: big,
                tag,
                payload,
            }),
            Frame::Want { index: big, pattern: Some((5, &text)) },
            Frame::Call { flow, channel: 255, key, request },
            Frame::Reply { flow, channel: 255, outcome: Ok(request) },
        ] {
            let is_event = matches!(frame, Frame::Event(_));
            let trailer = if is_event { Trailer::Event(true, 255) } else { PLAIN };
            assert!(bytes_of(frame, trailer, frame_len).is_some(), "{frame_len}");
        }
    }
}

#[test]
fn no_flipped_bit_gets_through_and_another_version_is_recognised() {
    let bytes = bytes_of(Frame::Hello(hello(9)), PLAIN, FRAME_LEN_MIN).unwrap();
    for bit in 8..8 * (bytes.len() - 1) {
        let (mut damaged, mut deframer) = (bytes.clone(), Deframer::<FRAME_LEN_MIN>::new());
        damaged[bit / 8] ^= 1 << (bit % 8);
        let mut input = &damaged[..];
        while !input.is_empty() {
            let next = deframer.next(&mut input);
            assert!(matches!(next, None | Some(Err(BadFrame::Corrupt))), "bit {bit}");
        }
    }
    let foreign = bytes_of(Frame::Hello(Hello { version: 2, ..hello(9) }), PLAIN, FRAME_LEN_MIN);
    assert_eq!(
        Deframer::<FRAME_LEN_MIN>::new().next(&mut &foreign.unwrap()[1..]),
        Some(Err(BadFrame::Version(2)))
    );
}

#[test]
fn an_overlong_frame_is_corrupt_even_if_it_ends_in_a_good_one() {
    let good = bytes_of(Frame::Hello(hello(0)), PLAIN, 64).unwrap();
    let mut deframer = Deframer::<64>::new();
    assert_eq!(deframer.next(&mut &[0][..]), None);
    assert_eq!(deframer.next(&mut &[1; 65][..]), None);
    assert_eq!(deframer.next(&mut &good[1..]), Some(Err(BadFrame::Corrupt)));
    assert_eq!(deframer.next(&mut &good[1..]), Some(Ok((Frame::Hello(hello(0)), Some(PLAIN)))));
}

#[test]
fn a_repeated_hello_is_no_restart_until_it_has_forgotten_us() {
    let mut session = Session::new(OURS, TERMS);
    let is_new = [0, 0, OURS, OURS, 0]
        .map(|echo| session.handle_hello(hello(echo), None).stranded.is_some());
    assert_eq!(is_new, [true, false, false, false, true]);
    assert_eq!(session.heartbeat_ms(), 300);
}

#[test]
fn neither_side_goes_past_the_patterns_that_were_announced() {
    let mut session = confirmed();
    assert!(session.handle_want(0, || true));
    assert!(!session.handle_want(1, || panic!("the peer announced one pattern")));
    session.handle_status(Status { wants_known: 1, ..Status::default() });
    assert!(session.is_up() && session.poll_want().is_none());
}

#[test]
fn a_peer_that_is_heard_again_is_answered_at_once() {
    let mut session = confirmed();
    session.handle_cut();
    assert!(session.poll_status(4, 2).is_some() && session.poll_status(4, 2).is_none());
    session.handle_status(Status::default());
    assert!(session.poll_status(4, 2).is_some());
}

#[test]
fn tag_and_payload_must_fit_a_frame_together() {
    let session = confirmed();
    assert_eq!(
        [(5, 5), (6, 5), (9, 1), (1, 9)].map(|(tag, payload)| session.fits(tag, payload)),
        [true, false, false, false]
    );
    assert_eq!([64, 128, 4096].map(frame::content_len_max), [34, 98, 4050]);
}

const ABLE: Abilities = Abilities { nonce: [1; 4], earlier_sessions: 0, events: None, channels: 4 };

#[test]
fn a_peer_counts_as_confirmed_only_once_it_has_echoed_us() {
    let mut session = Session::new(OURS, TERMS);
    assert!(!session.has_peer() && session.poll_hello().is_some());
    session.handle_hello(hello(0), None);
    assert!(session.has_peer() && !session.is_confirmed() && session.poll_hello().is_some());
    session.handle_beat(false);
    assert!(session.poll_hello().is_some(), "it says hello at each heartbeat until then");
}

#[test]
fn a_session_has_wants_if_either_end_does() {
    let has_wants = [(0, 0), (1, 0), (0, 1)].map(|(ours, wants)| {
        let mut session = Session::new(OURS, Terms { wants: ours, ..TERMS });
        session.handle_hello(Hello { terms: Terms { wants, ..TERMS }, ..hello(OURS) }, None);
        session.has_wants()
    });
    assert_eq!(has_wants, [false, true, true]);
}

#[test]
fn events_start_only_after_the_last_pattern_and_only_if_some_were_accepted() {
    let starts = |accepted: [bool; 2]| {
        let mut session = Session::new(OURS, TERMS);
        session.handle_hello(Hello { terms: Terms { wants: 2, ..TERMS }, ..hello(OURS) }, None);
        [0, 1].map(|index| session.handle_want(index, || accepted[usize::from(index)]))
    };
    assert_eq!([[true, false], [false; 2]].map(starts), [[false, true], [false; 2]]);
}

#[test]
fn only_a_frame_past_the_credit_is_answered_with_a_status() {
    let mut session = confirmed();
    assert_eq!(session.poll_status(4, 99).unwrap().credit, 4);
    let is_answered = [3, 4, 5].map(|frames_sent| {
        session.handle_flow(Flow { frames_sent, credit: 0 });
        session.poll_status(0, 99).is_some()
    });
    assert_eq!(is_answered, [false, false, true]);
}

#[test]
fn an_event_tells_of_the_losses_before_it_and_a_call_does_not() {
    let mut session = confirmed();
    session.send(0, 4);
    assert!(!session.has_untold_loss());
    session.skip(Some(1));
    let has_untold_loss = [0, 1].map(|events| {
        session.send(events, 4);
        session.has_untold_loss()
    });
    assert_eq!((has_untold_loss, session.frames_sent()), ([true, false], 3));
}

#[test]
fn an_events_low_byte_of_the_gaps_agrees_with_the_next_status() {
    let mut session = confirmed();
    assert!(session.handle_gaps(511) && !session.handle_low_gaps(255));
    assert!(session.handle_low_gaps(1) && !session.handle_gaps(513));
}

#[test]
fn an_end_that_has_not_heard_of_a_restart_finds_a_gap_in_the_first_status() {
    let [mut aware, mut unaware] = [true, false].map(|is_sequel| {
        let mut session = Session::new(OURS, TERMS);
        session.handle_hello(Hello { is_sequel, ..hello(OURS) }, Some(ABLE));
        session
    });
    let gaps = aware.progress().gaps;
    assert!(unaware.handle_gaps(gaps) && !aware.handle_gaps(gaps));
}

#[test]
fn a_peer_with_a_new_nonce_has_restarted_even_if_it_echoes_us() {
    let mut session = Session::new(OURS, TERMS);
    let is_new = [1, 1, 2].map(|byte| {
        let abilities = Abilities { nonce: [byte; 4], ..ABLE };
        session.handle_hello(hello(OURS), Some(abilities)).stranded.is_some()
    });
    assert_eq!(is_new, [true, false, true]);
}

#[test]
fn the_greater_nonce_has_the_true_side() {
    let mut identity = Identity::default();
    let ours = identity.nonce(7);
    let sides =
        [[0; 4], ours, [255; 4]].map(|nonce| identity.side(Some(Abilities { nonce, ..ABLE })));
    assert_eq!(sides, [true, false, false]);
}

#[test]
fn an_end_that_hears_its_nonce_takes_another_and_knows_the_old_ones_echoes_until_it_is_confirmed() {
    let (mut identity, now) = (Identity::default(), || Instant::ZERO);
    let first = identity.nonce(7);
    assert!(!identity.is_own(hello(0), [0; 4], now) && !identity.handle_beat(false));
    assert!(identity.is_own(hello(9), first, now) && !identity.handle_beat(true));
    assert!(identity.is_own(hello(0), first, now) && identity.nonce(7) == first);
    assert!(identity.handle_beat(false) && identity.nonce(7) != first);
    assert!(identity.is_own(hello(0), first, now) && !identity.is_own(hello(9), first, now));
    identity.handle_confirmation();
    assert!(!identity.is_own(hello(0), first, now));
}
