//! Compares globs with Python's `fnmatchcase`, and topics with Mosquitto's matcher, on generated pairs.
//! It needs `python3` and `libmosquitto.so.1`.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use tagbus_std::{Limits, Pattern, simulated};

const PATTERNS: usize = 100_000;
const TAGS_EACH: usize = 12;

/// Reads `[glob, [tag, ...]]` on each line, and prints a digit for each tag.
const FNMATCH: &str = "
import fnmatch, json, sys
for glob, tags in map(json.loads, sys.stdin.buffer):
    print(''.join('01'[fnmatch.fnmatchcase(tag, glob)] for tag in tags))
";

/// The same for topic patterns. It prints nothing on the line of one that is malformed.
const MOSQUITTO: &str = "
import ctypes, json, sys
mosquitto, found = ctypes.CDLL('libmosquitto.so.1'), ctypes.c_bool()
def matches(topic, tag):
    assert mosquitto.mosquitto_topic_matches_sub(topic.encode(), tag.encode(), ctypes.byref(found)) == 0
    return found.value
for topic, tags in map(json.loads, sys.stdin.buffer):
    is_valid = mosquitto.mosquitto_sub_topic_check(topic.encode()) == 0
    print(''.join('01'[matches(topic, tag)] for tag in tags if is_valid))
";

const PLAIN: &str = "aabbcz//-!^]\\&~|.\né€😀";

fn character(rng: &mut fastrand::Rng, among: &str) -> char {
    among.chars().nth(rng.usize(..among.chars().count())).unwrap()
}

/// A glob, and tags that follow it closely enough to match now and then.
fn glob_case(rng: &mut fastrand::Rng) -> (String, Vec<String>) {
    let piece = |rng: &mut fastrand::Rng| match rng.u8(..10) {
        0 | 1 => "*".to_owned(),
        2 => character(rng, "?[").to_string(),
        3..=5 => format!(
            "[{}]",
            (0..rng.usize(..7)).map(|_| character(rng, "---!!abcz]^[é€")).collect::<String>()
        ),
        _ => character(rng, PLAIN).to_string(),
    };
    let pieces: Vec<_> = (0..rng.usize(..6)).map(|_| piece(rng)).collect();
    let mut instance = |piece: &String| match piece.as_str() {
        _ if rng.u8(..25) == 0 => character(rng, PLAIN).to_string(),
        "*" => (0..rng.usize(..4)).map(|_| character(rng, PLAIN)).collect(),
        "?" => character(rng, PLAIN).to_string(),
        _ => {
            let among = if piece.len() > 1 && rng.bool() { PLAIN } else { piece };
            character(rng, among).to_string()
        }
    };
    let tags = (0..TAGS_EACH).map(|_| pieces.iter().map(&mut instance).collect()).collect();
    (pieces.concat(), tags)
}

/// A topic pattern, which is now and then malformed, and tags that follow it. MQTT has no empty one.
fn topic_case(rng: &mut fastrand::Rng) -> (String, Vec<String>) {
    const LEVELS: [&str; 7] =
        ["a", "a", "ab", "", "$a", "é*", "a-level-that-is-longer-than-most-anchors"];
    let mut level = |_| match rng.u8(..40) {
        0..12 => "+",
        12 => rng.choice(["#", "a+", "+a", "a#"]).unwrap(),
        _ => rng.choice(LEVELS).unwrap(),
    };
    let mut levels = Vec::from_iter((0..5).map(&mut level));
    levels.truncate(rng.usize(..6));
    if levels.concat().is_empty() || rng.u8(..3) == 0 {
        levels.push("#");
    }
    let tag = |_| {
        let mut tag = Vec::new();
        for &level in &levels {
            let count = if level == "#" || rng.u8(..12) == 0 { rng.usize(..3) } else { 1 };
            let is_free = level.contains(['+', '#']) || rng.u8(..12) == 0;
            tag.extend(
                (0..count).map(|_| if is_free { rng.choice(LEVELS).unwrap() } else { level }),
            );
        }
        Some(tag.join("/")).filter(|tag| !tag.is_empty()).unwrap_or("/".into())
    };
    (levels.join("/"), (0..TAGS_EACH).map(tag).collect())
}

#[test]
fn globs_agree_with_python_by_themselves_and_through_the_index() {
    compare(FNMATCH, glob_case, |glob| Some(Pattern::glob(glob)));
}

#[test]
fn topics_agree_with_mosquitto_by_themselves_and_through_the_index() {
    compare(MOSQUITTO, topic_case, |topic| Pattern::topic(topic).ok());
}

fn compare(
    oracle: &str,
    case: fn(&mut fastrand::Rng) -> (String, Vec<String>),
    parse: fn(&str) -> Option<Pattern<'_>>,
) {
    let mut rng = fastrand::Rng::with_seed(1);
    let cases: Vec<_> = (0..PATTERNS).map(|_| case(&mut rng)).collect();
    let mut python = Command::new("python3")
        .args(["-W", "ignore", "-c", oracle])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("python3 is installed");
    let mut input = BufWriter::new(python.stdin.take().unwrap());
    let output = std::thread::scope(|threads| {
        let cases = &cases;
        threads.spawn(move || {
            cases.iter().try_for_each(|case| writeln!(input, "{}", serde_json::json!(case)))
        });
        python.wait_with_output().unwrap()
    });
    let answers = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && answers.lines().count() == PATTERNS);

    let bus = simulated::Bus::<&str>::new(Limits::default());
    let scope = bus.scope("oracle").unwrap();
    for ((text, tags), answers) in cases.iter().zip(answers.lines()) {
        assert_eq!(parse(text).is_none(), answers.is_empty(), "{text:?}");
        let Some(pattern) = parse(text) else { continue };
        let mut reader = scope.subscribe(pattern, 1).unwrap();
        for (tag, answer) in tags.iter().zip(answers.chars()) {
            bus.publish(tag).unwrap();
            let ours = [pattern.matches(tag), reader.try_recv().unwrap().is_some()];
            assert_eq!(ours, [answer == '1'; 2], "{text:?} on {tag:?}");
        }
    }
    let matches = answers.matches('1').count();
    assert!((20..80).contains(&(100 * matches / (PATTERNS * TAGS_EACH))), "{matches} matches");
}
