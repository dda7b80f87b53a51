use crate::{capture, events, tagbus};

const LISTEN: [&str; 3] = ["listen", "--from", "-"];

#[test]
fn json_lines_are_read_however_an_editor_saved_them() {
    let clean = events(&["a", "é"]);
    for input in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\n \t\n{}", clean.replace('\n', "  \n\n")),
        clean.trim_end().to_owned(),
        format!("\u{feff}{}\u{feff}{}", events(&["a"]), events(&["é"])),
    ] {
        let run = tagbus(&LISTEN, &*input);
        assert_eq!((run.code, run.tags()), (0, vec!["a", "é"]), "{input:?}");
    }
    let run = tagbus(&LISTEN, "");
    assert_eq!((run.code, run.stdout.as_str()), (0, ""));
}

#[test]
fn a_bad_line_is_named_and_the_good_ones_still_come_out() {
    let too_long = format!(r#"{{"tag": "long", "data": "{}"}}"#, "x".repeat(200_000));
    let input = format!(
        "junk\n{}{{\"tag\": \"cut\", \"da\r\n{too_long}\n{}",
        events(&["a"]),
        events(&["b"])
    );
    let run = tagbus(&[&LISTEN[..], &["--max-frame", "1kB"]].concat(), input);
    assert_eq!((run.code, run.tags()), (2, vec!["a", "b"]));
    for expected in [
        "line 1, column 1: not JSON",
        "line 3, column",
        "line 4: longer than the limit of 1000",
        "3 bad records",
    ] {
        assert!(run.stderr.contains(expected), "{expected}: {}", run.stderr);
    }
}

#[test]
fn a_bad_frame_is_named_by_offset_and_the_good_ones_still_come_out() {
    let good = std::fs::read(capture("3006.29.pub.bin")).unwrap();
    let bad_data = b"\x82\xa4head\x80\xa4body\xc4\x04x\n\n\xc1";
    let input = [b"junk\n", &good[..], bad_data, &good, &good[..30]].concat();
    for args in [&LISTEN[..], &["replay", "-"]] {
        let run = tagbus(args, &*input);
        assert_eq!(run.code, 2);
        let at = |offset: usize, problem| {
            assert!(run.stderr.contains(&format!("at byte {offset}: {problem}")), "{}", run.stderr)
        };
        at(0, "not a Salt frame");
        at(5 + good.len(), "the event's data is not msgpack");
        at(input.len() - 30, "the input ends in the middle");
        assert!(run.stdout.lines().count() == 216 || run.stdout.contains("events: 216,"));
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let utf16: Vec<_> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (path, input, expected) in [
        ("no such file", &[][..], "cannot open no such file"),
        (env!("CARGO_MANIFEST_DIR"), &[], env!("CARGO_MANIFEST_DIR")),
        ("-", &utf16, "save it as UTF-8"),
        ("-", b"\x1f\x8b\x08\x00", "zcat"),
    ] {
        let run = tagbus(&["replay", path], input);
        assert!(
            run.code == 2 && run.stdout.is_empty() && run.stderr.contains(expected),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn damage_at_the_start_does_not_hide_the_format() {
    let run = tagbus(&LISTEN, format!("\0\0\0\0{}", events(&["a", "b"])));
    assert_eq!((run.code, run.tags()), (2, vec!["b"]));
    let mut frames = std::fs::read(capture("3006.29.pub.bin")).unwrap();
    frames[0] = b'{';
    assert_eq!(tagbus(&LISTEN, frames).tags().len(), 108);
}
