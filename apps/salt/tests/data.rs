//! Event data: its JSON spelling, its limits, and what it says about jobs.

use std::time::{Duration, UNIX_EPOCH};

use tagbus_salt::internal::{DEPTH_MAX, JobData, JobTag};
use tagbus_salt::{Data, DataError, json};

fn parse(data: &str) -> Result<Data, json::JsonError> {
    json::parse_event(format!(r#"{{"tag": "t", "data": {data}}}"#).as_bytes())
        .map(|event| event.into_payload())
}

fn spell(msgpack: &[u8]) -> String {
    serde_json::to_string(&Data::from_msgpack(msgpack).value().unwrap()).unwrap()
}

#[test]
fn what_json_lacks_is_spelled_out_and_read_back() {
    for (msgpack, json) in [
        (&b"\xc4\x04\x30\x82\xff\x00"[..], r#"{"$bytes":"3082ff00"}"#),
        (b"\xc7\x18\x4e20240229T13:37:05.123456", r#"{"$datetime":"20240229T13:37:05.123456"}"#),
        (b"\xd5\x4f\x01\x02", r#"{"$ext":[79,"0102"]}"#),
        (b"\xd4\x4e\xff", r#"{"$ext":[78,"ff"]}"#),
        (b"\xcb\x7f\xf8\0\0\0\0\0\0", r#"{"$float":"nan"}"#),
        (b"\xcb\x7f\xf0\0\0\0\0\0\0", r#"{"$float":"inf"}"#),
        (b"\xcb\xff\xf0\0\0\0\0\0\0", r#"{"$float":"-inf"}"#),
        (b"\x82\x01\xa1a\xa1k\x81\xc0\x90", r#"{"$map":[[1,"a"],["k",{"$map":[[null,[]]]}]]}"#),
        (b"\x81\xa6$bytes\xa200", r#"{"$map":[["$bytes","00"]]}"#),
        (b"\x82\xa6$bytes\xa200\xa1b\x01", r#"{"$bytes":"00","b":1}"#),
        (
            b"\x92\xcf\xff\xff\xff\xff\xff\xff\xff\xff\xd3\x80\0\0\0\0\0\0\0",
            "[18446744073709551615,-9223372036854775808]",
        ),
    ] {
        assert_eq!(spell(msgpack), json);
        assert_eq!(parse(json).unwrap().as_msgpack(), msgpack, "{json}");
    }
    assert_eq!(spell(b"\xa1\xff"), r#"{"$bytes":"ff"}"#);
    assert_eq!(
        spell(parse(r#"{"$bytes":"not hex"}"#).unwrap().as_msgpack()),
        r#"{"$map":[["$bytes","not hex"]]}"#
    );
}

#[test]
fn bad_data_is_an_error_whatever_length_it_claims() {
    for (msgpack, error) in [
        (&b""[..], DataError::Truncated),
        (b"\xdd\xff\xff\xff\xff", DataError::Truncated),
        (b"\xdb\xff\xff\xff\xff", DataError::Truncated),
        (b"\x91\xc1", DataError::NotMsgpack),
        (b"\x80\x80", DataError::Trailing(1)),
        (&[0x91; 1_000_000], DataError::TooDeep),
    ] {
        assert_eq!(Data::from_msgpack(msgpack).value().unwrap_err(), error);
    }
}

#[test]
fn the_depth_limit_is_the_same_in_both_formats() {
    let nested = |depth| [b"\x81\x01".repeat(depth), b"\xd4\x01\x00".to_vec()].concat();
    assert_eq!(parse(&spell(&nested(DEPTH_MAX))).unwrap().as_msgpack(), nested(DEPTH_MAX));
    assert_eq!(Data::from_msgpack(nested(DEPTH_MAX + 1)).value().unwrap_err(), DataError::TooDeep);
    for depth in [DEPTH_MAX + 1, 1_000_000] {
        let error = parse(&("[".repeat(depth) + &"]".repeat(depth))).unwrap_err();
        assert_eq!(error.to_string(), DataError::TooDeep.to_string());
    }
}

#[test]
fn a_line_that_is_no_event_says_why() {
    for (line, expected) in [
        (r#"{"data": {}}"#, r#"no "tag""#),
        (r#"{"tag": "t", "Data": {}}"#, r#"no "data""#),
        (r#"{"tag": "", "data": {}}"#, "the tag is empty"),
        (r#"{"tag": 1, "data": {}}"#, "expected a string"),
        (r#"[{"tag": "t", "data": {}}]"#, "on each line"),
        (r#"{"tag": "t", "data": {}} x"#, "not JSON"),
        ("{", "one whole"),
    ] {
        let message = json::parse_event(line.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(expected), "{line}: {message}");
    }
}

#[test]
fn only_announcements_and_returns_are_job_tags() {
    assert_eq!(JobTag::parse("salt/job/1_2/new"), Some(JobTag::New { jid: "1_2" }));
    assert_eq!(
        JobTag::parse("salt/job/1/ret/wéb.1"),
        Some(JobTag::Return { jid: "1", minion: "wéb.1" })
    );
    for tag in [
        "salt/job/1/publish",
        "salt/job/1/sub/a/error/f",
        "salt/job//new",
        "salt/job/1/ret/",
        "salt/run/1/progress",
    ] {
        assert_eq!(JobTag::parse(tag), None, "{tag}");
    }
}

#[test]
fn a_return_fails_if_any_of_its_functions_does() {
    for (data, function, has_failed) in [
        (r#"{"fun": "a.b", "retcode": 0, "success": true}"#, Some("a.b"), false),
        (r#"{"retcode": 2, "success": true}"#, None, true),
        (r#"{"success": false}"#, None, true),
        (r#"{"fun": ["a.b", "c.d"], "retcode": {"a.b": 0, "c.d": 0}}"#, Some("a.b,c.d"), false),
        (r#"{"fun": ["a.b", "c.d"], "retcode": {"a.b": 0, "c.d": 1}}"#, Some("a.b,c.d"), true),
        (r#"{"success": [true, false]}"#, None, true),
        ("7", None, false),
    ] {
        let parsed = parse(data).unwrap();
        let job = JobData::read(&parsed).unwrap();
        assert_eq!((job.function().as_deref(), job.has_failed()), (function, has_failed), "{data}");
    }
}

#[test]
fn stamps_are_read_in_each_releases_form() {
    let read = |text| {
        JobData::read(&parse(&format!(r#"{{"_stamp": "{text}"}}"#)).unwrap()).unwrap().stamp()
    };
    let second = UNIX_EPOCH + Duration::from_secs(1_709_213_825);
    for text in [
        "2024-02-29T13:37:05",
        "2024-02-29T13:37:05+00:00",
        "2024-02-29T14:37:05+01:00",
        "2024-02-29 13:37:05Z",
    ] {
        assert_eq!(read(text), Some(second), "{text}");
    }
    assert_eq!(read("2024-02-29T13:37:05.123456"), Some(second + Duration::from_micros(123_456)));
    assert_eq!(
        (read("yesterday"), read("2024-02-30T00:00:00"), read("2024-02-29é")),
        (None, None, None)
    );
}

#[test]
fn a_lines_site_is_kept_if_it_is_a_name_and_passed_over_however_deep_if_not() {
    let site_of = |site: &str| {
        let line = format!(r#"{{"tag": "a", "data": {{}}, "site": {site}}}"#);
        let event = tagbus_salt::json::parse_event(line.as_bytes()).unwrap();
        event.payload().site().map(String::from)
    };
    assert_eq!(site_of(r#""e\u0061st""#).as_deref(), Some("east"));
    assert_eq!(site_of(&["[".repeat(1 << 20), "]".repeat(1 << 20)].concat()), None);
}
