//! Compares globs with Python's `fnmatchcase`, on generated pairs. It needs `python3`.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use tagbus_std::{Limits, Pattern, simulated};

const GLOBS: usize = 100_000;
const TAGS_PER_GLOB: usize = 12;

/// Reads `[glob, [tag, ...]]` on each line, and prints a digit for each tag.
const ORACLE: &str = "
import fnmatch, json, sys
for glob, tags in map(json.loads, sys.stdin.buffer):
    print(''.join('01'[fnmatch.fnmatchcase(tag, glob)] for tag in tags))
";

const PLAIN: &str = "aabbcz//-!^]\\&~|.\né€😀";

fn character(rng: &mut fastrand::Rng, among: &str) -> char {
    among.chars().nth(rng.usize(..among.chars().count())).unwrap()
}

/// A glob, and tags that follow it closely enough to match now and then.
fn case(rng: &mut fastrand::Rng) -> (String, Vec<String>) {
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
    let tags = (0..TAGS_PER_GLOB).map(|_| pieces.iter().map(&mut instance).collect()).collect();
    (pieces.concat(), tags)
}

#[test]
fn globs_agree_with_python_by_themselves_and_through_the_index() {
    let mut rng = fastrand::Rng::with_seed(1);
    let cases: Vec<_> = (0..GLOBS).map(|_| case(&mut rng)).collect();
    let mut python = Command::new("python3")
        .args(["-W", "ignore", "-c", ORACLE])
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
    assert!(output.status.success() && answers.lines().count() == GLOBS);

    let bus = simulated::Bus::<&str>::new(Limits::default());
    let scope = bus.scope("oracle").unwrap();
    for ((glob, tags), answers) in cases.iter().zip(answers.lines()) {
        let mut reader = scope.subscribe(Pattern::glob(glob), 1).unwrap();
        for (tag, answer) in tags.iter().zip(answers.chars()) {
            bus.publish(tag).unwrap();
            let ours = [Pattern::glob(glob).matches(tag), reader.try_recv().unwrap().is_some()];
            assert_eq!(ours, [answer == '1'; 2], "{glob:?} on {tag:?}");
        }
    }
    let matches = answers.matches('1').count();
    assert!((20..80).contains(&(100 * matches / (GLOBS * TAGS_PER_GLOB))), "{matches} matches");
}
