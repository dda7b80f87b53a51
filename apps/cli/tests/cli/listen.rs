use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::{capture, events, json_lines, tagbus};

#[test]
fn with_no_pattern_it_prints_what_salt_decoded() {
    for name in ["3006.29.pub", "3008.4.minion"] {
        let expected =
            json_lines(&std::fs::read_to_string(capture(&format!("{name}.jsonl"))).unwrap());
        for extension in ["bin", "jsonl"] {
            let run = tagbus(
                &["listen", "--json", "--from", &capture(&format!("{name}.{extension}"))],
                "",
            );
            assert_eq!((run.code, run.stderr.as_str()), (0, ""));
            assert_eq!(run.json(), expected);
        }
    }
}

#[test]
fn each_match_type_means_what_it_does_in_salt() {
    let input = events(&["salt/beacon/a/load/", "salt/beacon/a/btmp/", "job/1", "job/*"]);
    for (args, expected) in [
        (&["salt/beacon/*/load/"][..], &["salt/beacon/a/load/"][..]),
        (&["job/*", "job/1"], &["job/1", "job/*"]),
        (&["job"], &[]),
        (&["--match-type", "startswith", "job"], &["job/1", "job/*"]),
        (&["--match-type", "endswith", "p/"], &["salt/beacon/a/btmp/"]),
        (&["--match-type", "FIND", "/*"], &["job/*"]),
        (&["--match-type", "regex", r"job/\d|load"], &["salt/beacon/a/load/", "job/1"]),
        (&["--match-type", "topic", "salt/+/a/load/#"], &["salt/beacon/a/load/"]),
        (&["--match-type", "exact", "job/*"], &["job/*"]),
    ] {
        let run = tagbus(&[&["listen", "--from", "-"], args].concat(), &*input);
        assert_eq!((run.code, run.tags()), (0, expected.to_vec()), "{args:?}");
    }
}

#[test]
fn a_pattern_that_cannot_be_used_says_why() {
    let run = tagbus(&["listen", "--from", "-", "--match-type", "regex", "a(?=b)"], "");
    assert!(run.code == 2 && run.stderr.contains("a(?=b): lookaround"), "{}", run.stderr);
    let run = tagbus(&["listen", "--from", "-", "--match-type", "topic", "a/b+"], "");
    assert!(
        run.code == 2 && run.stderr.contains("a/b+: misplaced wildcard at byte 3"),
        "{}",
        run.stderr
    );
    let run = tagbus(&["listen", "--from", "-", &"x".repeat(1025)], "");
    assert!(run.code == 2 && run.stderr.contains("at most 1024"), "{}", run.stderr);
}

#[test]
fn a_count_stops_it_and_one_that_is_not_reached_is_told_apart() {
    for (count, code, printed) in [("0", 0, 0), ("2", 0, 2), ("3", 0, 3), ("4", 1, 3)] {
        let run = tagbus(&["listen", "--from", "-", "--count", count], events(&["a", "b", "c"]));
        assert_eq!((run.code, run.tags().len()), (code, printed));
    }
}

#[test]
fn tags_and_data_cannot_act_on_a_terminal() {
    let input = r#"{"tag": "a\n\u001b[2J\u009b", "data": {"k": "\u001b\u007f\u009b\u202e é"}}"#;
    let run = tagbus(&["listen", "--from", "-"], input);
    assert_eq!(run.stdout, "a\\n\\u{1b}[2J\\u{9b}\t{\"k\":\"\\u001b\\u007f\\u009b\\u202e é\"}\n");
    let run = tagbus(&["listen", "--from", "-", "--json"], input);
    assert!(!run.stdout.trim_end().contains(char::is_control));
    assert_eq!(run.json(), json_lines(input));
}

#[test]
fn it_prints_as_a_pipe_delivers_and_leaves_quietly_when_its_reader_does() {
    let mut child = Command::new(env!("CARGO_BIN_EXE_tagbus"))
        .args(["listen", "--from", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, mut line) = (child.stdin.take().unwrap(), String::new());
    stdin.write_all(events(&["first"]).as_bytes()).unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "first\t{}\n");

    while stdin.write_all(events(&["more"]).as_bytes()).is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}
