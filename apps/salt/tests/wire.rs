//! The wire format, against recordings of real Salt and against damage.

use bytes::BytesMut;
use tagbus_salt::{
    Data, Decoder, EncodeError, Event, FrameError, FrameProblem, Framing, encode, json,
};

const CAPTURES: [(&str, Framing, usize); 7] = [
    ("3006.25.pub", Framing::Bare, 110),
    ("3006.29.pub", Framing::Prefixed, 108),
    ("3007.16.pub", Framing::Bare, 130),
    ("3008.4.pub", Framing::Bare, 119),
    ("3006.25.pull", Framing::Bare, 109),
    ("3008.4.pull", Framing::Prefixed, 122),
    ("3008.4.minion", Framing::Bare, 64),
];

fn capture(name: &str, extension: &str) -> Vec<u8> {
    std::fs::read(format!("{}/captures/{name}.{extension}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Feeds `stream` in reads of `read_len`. Also returns the most that the buffer held.
fn decode(
    mut decoder: Decoder,
    stream: &[u8],
    read_len: usize,
) -> (Vec<Result<Event, FrameError>>, usize) {
    let (mut input, mut results, mut peak) = (BytesMut::new(), Vec::new(), 0);
    for read in stream.chunks(read_len) {
        input.extend_from_slice(read);
        peak = peak.max(input.len());
        results.extend(std::iter::from_fn(|| decoder.decode(&mut input).transpose()));
    }
    results.extend(std::iter::from_fn(|| decoder.decode_eof(&mut input).transpose()));
    (results, peak)
}

/// The tags and the problems, which must be the same however the stream is split.
fn outline(stream: &[u8]) -> Vec<Result<String, (u64, FrameProblem)>> {
    let whole = decode(Decoder::new(1000), stream, usize::MAX).0;
    assert_eq!(whole, decode(Decoder::new(1000), stream, 1).0);
    whole
        .into_iter()
        .map(|result| result.map(|it| it.tag().into()).map_err(|it| (it.offset, it.problem)))
        .collect()
}

fn frame(tag: &str, data: &[u8], framing: Framing) -> Vec<u8> {
    let mut out = Vec::new();
    encode(&Event::new(tag, Data::from_msgpack(data)), framing, &mut out).unwrap();
    out
}

#[test]
fn every_capture_decodes_to_what_salt_itself_decoded() {
    for (name, _, count) in CAPTURES {
        let expected = String::from_utf8(capture(name, "jsonl")).unwrap();
        let events = decode(Decoder::default(), &capture(name, "bin"), usize::MAX).0;
        assert_eq!((events.len(), expected.lines().count()), (count, count), "{name}");
        for (event, line) in events.into_iter().map(Result::unwrap).zip(expected.lines()) {
            let ours =
                serde_json::json!({"tag": event.tag(), "data": event.payload().value().unwrap()});
            assert_eq!(ours, serde_json::from_str::<serde_json::Value>(line).unwrap(), "{name}");
        }
    }
}

#[test]
fn every_capture_is_written_back_byte_for_byte_from_its_json() {
    for (name, framing, _) in CAPTURES {
        let mut written = Vec::new();
        for line in String::from_utf8(capture(name, "jsonl")).unwrap().lines() {
            encode(&json::parse_event(line.as_bytes()).unwrap(), framing, &mut written).unwrap();
        }
        assert!(written == capture(name, "bin"), "{name}");
    }
}

#[test]
fn a_stream_may_be_split_at_any_byte() {
    for (name, ..) in CAPTURES {
        let stream = capture(name, "bin");
        let whole = decode(Decoder::default(), &stream, usize::MAX).0;
        for read_len in [1, 2, 3, 7, 4096] {
            assert!(
                decode(Decoder::default(), &stream, read_len).0 == whole,
                "{name} in reads of {read_len}"
            );
        }
    }
}

#[test]
fn other_writers_spellings_of_a_frame_are_read() {
    for stream in [
        &b"\x82\xa4head\x81\xa3mid\x01\xa4body\xa4x\n\n\x80"[..],
        b"\x82\xa4body\xc4\x04x\n\n\x80\xa4head\x80",
    ] {
        assert_eq!(outline(stream), [Ok("x".into())]);
    }
}

#[test]
fn a_bad_frame_costs_only_itself() {
    use FrameProblem::*;

    for framing in [Framing::Bare, Framing::Prefixed] {
        let framed = |bare: &[u8]| match framing {
            Framing::Bare => bare.to_vec(),
            _ => [&(bare.len() as u32).to_be_bytes(), bare].concat(),
        };
        let (first, last) = (frame("first", b"\x80", framing), frame("last", b"\x80", framing));
        let cut_short = frame("cut", &[0xc0; 500], framing)[..40].to_vec();
        for (bad, problem) in [
            (framed(b"\x82\xa4head\x80\xa4body\xc4\x03tag"), NoTag),
            (framed(b"\x82\xa4head\x80\xa4body\xc4\x03\n\n\x80"), NoTag),
            (framed(b"\x82\xa4head\x80\xa4body\xc4\x04\xff\n\n\x80"), NoTag),
            (framed(b"\x82\xa4head\x80\xa4body\x07"), NoBody),
            (framed(b"\x81\xa4head\x80"), NoBody),
            (b"some text that is no frame".to_vec(), NotAFrame),
            (cut_short.clone(), Truncated),
            (frame("large", &[0xc0; 2000], framing), TooLarge { len: 2022, max: 1000 }),
        ] {
            let expected =
                [Ok("first".into()), Err((first.len() as u64, problem)), Ok("last".into())];
            assert_eq!(outline(&[&first[..], &bad, &last].concat()), expected, "{framing:?}");
        }
        assert_eq!(outline(&first[..first.len() - 1]), [Err((0, Truncated))]);
    }
}

#[test]
fn a_damaged_prefix_loses_no_event() {
    for prefix in [0, 5, 999, 0x7fff_ffff_u32] {
        let stream = [
            &prefix.to_be_bytes()[..],
            &frame("a", b"\x80", Framing::Bare),
            &frame("b", b"\x80", Framing::Prefixed),
        ];
        assert_eq!(
            outline(&stream.concat()),
            [Err((0, FrameProblem::WrongPrefix(prefix))), Ok("a".into()), Ok("b".into())]
        );
    }
}

#[test]
fn a_frame_over_the_limit_is_never_buffered_or_searched() {
    let frames = frame("smuggled", b"\x80", Framing::Bare).repeat(10_000);
    let smuggled = [&[0xc6][..], &(frames.len() as u32).to_be_bytes(), &frames].concat();
    let stream =
        [frame("large", &smuggled, Framing::Bare), frame("next", b"\x80", Framing::Bare)].concat();
    let (results, peak) = decode(Decoder::new(1000), &stream, 100);
    assert!(matches!(&results[..], [Err(_), Ok(next)] if next.tag() == "next"));
    assert!(peak <= 1000);

    let claims_4_gib = b"\x82\xa4head\x80\xa4body\xc6\xff\xff\xff\xff";
    assert!(matches!(
        outline(claims_4_gib)[..],
        [Err((0, FrameProblem::TooLarge { .. })), Err((17, FrameProblem::Truncated))]
    ));
}

#[test]
fn a_large_event_under_the_limit_arrives_whole() {
    let data = [&b"\xc6\x00\x30\x00\x00"[..], &vec![7; 3 << 20]].concat();
    let (results, _) =
        decode(Decoder::new(4 << 20), &frame("large", &data, Framing::Prefixed), 1 << 16);
    assert!(matches!(&results[..], [Ok(event)] if event.payload().as_msgpack() == data));
}

#[test]
fn random_damage_never_panics_and_spares_most_events() {
    let mut rng = fastrand::Rng::with_seed(5);
    for (name, _, count) in CAPTURES.repeat(30) {
        let mut stream = capture(name, "bin");
        let at = rng.usize(..stream.len() - 4);
        stream.splice(at..at + rng.usize(..4), [rng.u8(..)]);
        let results = decode(Decoder::default(), &stream, rng.usize(1..5000)).0;
        let as_json = |event: &Event| serde_json::to_string(&event.payload().value().ok()?).ok();
        assert!(results.iter().flatten().filter_map(as_json).count() > count - 4, "{name} at {at}");
    }
}

#[test]
fn a_tag_that_would_come_back_different_is_not_written() {
    for tag in ["", "a\n\nb", "a\n"] {
        let mut out = Vec::new();
        let result =
            encode(&Event::new(tag, Data::from_msgpack(*b"\x80")), Framing::Bare, &mut out);
        assert_eq!((result, out.len()), (Err(EncodeError::BadTag), 0));
    }
    assert_eq!(outline(&frame("\na\nb", b"\n", Framing::Bare)), [Ok("\na\nb".into())]);
}

#[test]
fn a_damaged_length_does_not_take_the_next_frames_along() {
    for framing in [Framing::Bare, Framing::Prefixed] {
        let data = [&b"\xc5\x01\x00"[..], &[7; 256]].concat();
        let mut stream =
            [frame("damaged", &data, framing), frame("next", b"\x80", framing).repeat(100)]
                .concat();
        let length_at = stream.iter().position(|&byte| byte == 0xc5).unwrap() + 1;
        for high_byte in [0x02, 0x7f] {
            stream[length_at] = high_byte;
            let results = outline(&stream);
            assert_eq!(results.iter().flatten().collect::<Vec<_>>(), ["next"; 100], "{framing:?}");
            assert!(
                results.iter().any(|result| matches!(result, Err((_, FrameProblem::WrongLength))))
            );
        }
    }
}
