//! Firmware in the field outlives a release: its frames and its payloads still have to be read.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tagbus_compat::{bytes, transcript};
use tagbus_edge_protocol::{Job, RUN, Reading, Return, Start, TIME};
use tagbus_std::link::{Link, Notice, Options};
use tagbus_std::simulated::Bus;
use tagbus_std::{Ended, Endpoint, Event, Limits, Pattern};

const HELLO: u8 = 0;

/// What stands in the fixture for the id of this end, which is its own choice.
const RECORDED_ID: &[u8] = &[0x7f];

fn body_of(frame: &[u8]) -> Vec<u8> {
    let mut body = cobs::decode_vec(&frame[1..frame.len() - 1]).unwrap();
    body.truncate(body.len() - 4);
    body
}

fn frame_of(body: &[u8]) -> Vec<u8> {
    let check = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(body).to_le_bytes();
    [&[0][..], &cobs::encode_vec(&[body, &check].concat()), &[0]].concat()
}

/// Replaces a hello's id (number 0) or its echo (number 1), and returns what was there.
fn replace_number(hello: &mut Vec<u8>, number: usize, with: &[u8]) -> Vec<u8> {
    let mut ends = (1..hello.len()).filter(|&at| hello[at] < 0x80).skip(number);
    let (before, last) = (ends.next().unwrap(), ends.next().unwrap());
    hello.splice(before + 1..=last, with.iter().copied()).collect()
}

#[test]
fn a_session_with_a_peer_of_0_1_goes_as_it_did() {
    const PING: Endpoint<(), ()> = Endpoint::new("ping");
    let bus: Bus = Bus::new(Limits::default());
    let scope = bus.scope("test").unwrap();
    let mut arrived = scope.subscribe(Pattern::prefix("edge/"), 9).unwrap();
    let wants = [Pattern::prefix("edge/"), Pattern::glob("x/?/*")];
    let link = Link::<_, _>::builder(bus.scope("link").unwrap(), wants);
    // That peer knows neither calls nor retained events, and has to be sent no frame for them.
    let mut link = link.forward(bus.serve(PING, 1).unwrap()).build(Options::DEFAULT).unwrap();
    let (mut ping, cx) = (bus.call(PING, (), None), &mut Context::from_waker(Waker::noop()));
    assert!(Pin::new(&mut ping).poll(cx).is_pending());
    let (mut id, mut notices) = (Vec::new(), Vec::new());

    for (step, text) in transcript("0.1/link.txt") {
        _ = link.poll(cx, |notice: Notice| notices.push(format!("{notice:?}")));
        let (tag, payload) = text.split_once(' ').unwrap_or_default();
        match step.as_str() {
            "hears" => match body_of(&bytes(&text)) {
                mut hello if hello[0] == HELLO => {
                    assert_eq!(replace_number(&mut hello, 1, &id), RECORDED_ID);
                    link.handle_input(&frame_of(&hello));
                }
                _ => link.handle_input(&bytes(&text)),
            },
            "says" => {
                let mut body = body_of(link.output());
                assert_eq!(link.output(), frame_of(&body));
                if body[0] == HELLO {
                    id = replace_number(&mut body, 0, RECORDED_ID);
                }
                // A later release may add fields at the end.
                assert!(body.starts_with(&body_of(&bytes(&text))), "{body:02x?} for {text}");
                link.consume_output(usize::MAX);
            }
            "offers" if tag == "job/7" => {
                _ = bus.publish_retained(Event::new(tag, bytes(payload))).unwrap()
            }
            "offers" => _ = bus.publish(Event::new(tag, bytes(payload))).unwrap(),
            "publishes" => {
                assert_eq!(
                    arrived.try_recv().unwrap().unwrap().event,
                    Event::new(tag, bytes(payload))
                )
            }
            "notices" => assert_eq!(notices.remove(0), text),
            _ => panic!("no step {step}"),
        }
    }
    assert_eq!((link.stats().received, link.stats().sent, link.output()), (2, 5, &[][..]));
    let failure = Pin::new(&mut ping).poll(cx).map_err(|it| it.error);
    assert_eq!(failure, Poll::Ready(Err(Ended::Unheard.into())));
}

#[test]
fn a_session_with_a_peer_of_0_2_goes_as_it_did() {
    const SQUARE: Endpoint<u64, u64> = Endpoint::new("math/square");
    let bus: Bus = Bus::new(Limits::default());
    let mut squares = bus.serve(SQUARE, 1).unwrap();
    let link = Link::<_, _>::builder(bus.scope("link").unwrap(), Pattern::prefix("edge/"));
    let link = link.forward(bus.serve(RUN, 1).unwrap()).forward(bus.serve(TIME, 1).unwrap());
    let mut link = link.expose(SQUARE).build(Options::DEFAULT).unwrap();
    let (mut run, mut time) = (bus.call(RUN, Job::Ping, None), bus.call(TIME, (), None));
    let cx = &mut Context::from_waker(Waker::noop());
    let (mut id, mut notices) = (Vec::new(), Vec::new());

    for (step, text) in transcript("0.2/link.txt") {
        _ = link.poll(cx, |notice: Notice| notices.push(format!("{notice:?}")));
        let event = || text.split_once(' ').map(|(tag, payload)| Event::new(tag, bytes(payload)));
        match step.as_str() {
            "hears" => {
                let mut body = bytes(&text);
                if body[0] == HELLO {
                    replace_number(&mut body, 1, &id);
                }
                link.handle_input(&frame_of(&body));
            }
            "says" => {
                let mut body = body_of(link.output());
                if body[0] == HELLO {
                    id = replace_number(&mut body, 0, RECORDED_ID);
                }
                assert!(body.starts_with(&bytes(&text)), "{body:02x?} for {text}");
                link.consume_output(usize::MAX);
            }
            "notices" => assert_eq!(notices.remove(0), text),
            "retains" => _ = bus.publish_retained(event().unwrap()).unwrap(),
            "keeps" => assert_eq!(bus.retained("edge/x").map(|it| it.event), event()),
            "serves" => {
                let (number, caller) = squares.try_next().unwrap().unwrap();
                assert_eq!(number.to_string(), text);
                caller.reply(number * number);
            }
            "calls" if text == RUN.name() => assert!(Pin::new(&mut run).poll(cx).is_pending()),
            "calls" => assert!(Pin::new(&mut time).poll(cx).is_pending()),
            "fails" => {
                let outcome = Pin::new(&mut run).poll(cx).map_err(|it| format!("{:?}", it.error));
                assert_eq!(outcome, Poll::Ready(Err(text)));
            }
            "gets" => {
                let outcome = Pin::new(&mut time).poll(cx).map(Result::ok);
                assert_eq!(outcome, Poll::Ready(text.parse().ok()));
            }
            _ => panic!("no step {step}"),
        }
    }
    assert!(link.output().is_empty());
}

fn assert_is<T: Serialize + DeserializeOwned>(payload: Vec<u8>, value: Value) {
    let event = Event::new("edge", payload);
    let read: T = event.decode().unwrap();
    assert_eq!(serde_json::to_value(&read).unwrap(), value);
    assert_eq!(Event::encode("edge", &read).unwrap(), event);
}

#[test]
fn the_payloads_of_a_minion_of_0_1_mean_what_they_did() {
    for (kind, text) in transcript("0.1/edge.txt") {
        let (payload, value) = text.split_once(' ').unwrap();
        let check = match kind.as_str() {
            "job" => assert_is::<Job>,
            "return" => assert_is::<Return>,
            "reading" => assert_is::<Reading>,
            "start" => assert_is::<Start>,
            _ => panic!("no kind {kind}"),
        };
        check(bytes(payload), serde_json::from_str(value).unwrap());
    }
}
