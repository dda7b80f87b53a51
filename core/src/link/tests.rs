//! The protocol's corners, which two well-behaved ends do not reach.

use super::frame::{self, BadFrame, Deframer, Frame, Hello, Status, Terms, VERSION};
use super::session::Session;

const OURS: u32 = 5;
const TERMS: Terms =
    Terms { heartbeat_ms: 100, wants: 1, tag_len_max: 8, payload_len_max: 8, content_len_max: 10 };

fn hello(echo: u32) -> Hello {
    let terms = Terms { heartbeat_ms: 300, ..TERMS };
    Hello { version: VERSION, id: 9, echo, is_confirmed: echo != 0, is_sequel: false, terms }
}

fn confirmed() -> Session {
    let mut session = Session::new(OURS, TERMS);
    session.handle_hello(hello(OURS));
    session
}

#[test]
fn a_repeated_hello_is_no_restart_until_it_has_forgotten_us() {
    let mut session = Session::new(OURS, TERMS);
    let is_new =
        [0, 0, OURS, OURS, 0].map(|echo| session.handle_hello(hello(echo)).stranded.is_some());
    assert_eq!(is_new, [true, false, false, false, true]);
    assert_eq!(session.heartbeat_ms(), 300);
}

#[test]
fn neither_side_goes_past_the_patterns_that_were_announced() {
    let mut session = confirmed();
    session.handle_want(0, || true);
    session.handle_want(1, || panic!("the peer announced one pattern"));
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

#[test]
fn an_overlong_frame_is_corrupt_even_if_it_ends_in_a_good_one() {
    let mut good = [0; 64];
    let len = frame::encode(&Frame::Hello(hello(0)), &mut good).unwrap();
    let mut deframer = Deframer::<64>::new();
    assert_eq!(deframer.next(&mut &[0][..]), None);
    assert_eq!(deframer.next(&mut &[1; 65][..]), None);
    assert_eq!(deframer.next(&mut &good[1..len]), Some(Err(BadFrame::Corrupt)));
    assert_eq!(deframer.next(&mut &good[1..len]), Some(Ok(Frame::Hello(hello(0)))));
}
