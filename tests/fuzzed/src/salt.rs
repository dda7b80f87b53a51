use bytes::BytesMut;
use tagbus_salt::internal::{JobData, Plain, parse_plain, yaml};
use tagbus_salt::json::parse_event;
use tagbus_salt::{Data, Decoder, Event, FrameError, Framing, Value, encode};

const FRAME_LEN_MAX: usize = 600;

/// Salt's decoder under arbitrary bytes. The first byte sets the size of the reads.
pub fn salt(input: &[u8]) {
    let Some((&read_len, stream)) = input.split_first() else { return };
    let results = decode(stream, usize::MAX);
    assert_eq!(results, decode(stream, usize::from(read_len) + 1));
    results.iter().flatten().for_each(check_event);
}

/// The reader of JSON Lines under arbitrary bytes.
pub fn json(line: &[u8]) {
    parse_event(line).iter().for_each(check_event);
}

fn decode(stream: &[u8], read_len: usize) -> Vec<Result<Event, FrameError>> {
    let (mut decoder, mut buffer, mut results) =
        (Decoder::new(FRAME_LEN_MAX), BytesMut::new(), Vec::new());
    for read in stream.chunks(read_len) {
        buffer.extend_from_slice(read);
        results.extend(std::iter::from_fn(|| decoder.decode(&mut buffer).transpose()));
    }
    results.extend(std::iter::from_fn(|| decoder.decode_eof(&mut buffer).transpose()));
    results
}

/// Valid data comes back the same from JSON, and from a frame.
fn check_event(event: &Event) {
    let Ok(data) = event.payload().value() else { return };
    let job = JobData::read(event.payload()).unwrap();
    _ = (job.stamp(), job.function(), job.has_failed(), job.expected().count());
    let spelled = serde_json::to_string(&data).unwrap();
    let again = parse_event(format!(r#"{{"tag": "t", "data": {spelled}}}"#).as_bytes()).unwrap();
    assert_eq!(serde_json::to_string(&again.payload().value().unwrap()).unwrap(), spelled);
    assert_eq!(serde_json::to_string(&Data::from_serde(&data)).unwrap(), spelled);
    parse_plain(&serde_json::to_vec(&Plain(data)).unwrap())
        .map(drop)
        .unwrap_or_else(|it| assert!(it.is_past_limit()));
    check_yaml(data, &spelled);

    let mut frame = BytesMut::new();
    if encode(event, Framing::Prefixed, &mut frame).is_ok() {
        assert_eq!(Decoder::default().decode(&mut frame), Ok(Some(event.clone())));
    }
}

/// What needs no spelling comes back the same from YAML, unless it has a key twice.
fn check_yaml(data: Value<'_>, spelled: &str) {
    let mut text = Vec::new();
    yaml::to_writer(&mut text, &data).unwrap();
    let text = String::from_utf8(text).unwrap();
    match yaml::parse_data(&text) {
        Ok(_) if spelled.contains('$') || spelled.contains("\"<<\"") => {}
        Ok(again) => assert_eq!(serde_json::to_string(&again).unwrap(), spelled, "{text}"),
        Err(error) => {
            assert!(error.is_past_limit() || error.to_string().contains("twice"), "{error}: {text}")
        }
    }
}
