use crate::{capture, events, file, tagbus};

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
    for (path, input, expected) in [
        ("no such file", &[][..], "cannot open no such file"),
        (env!("CARGO_MANIFEST_DIR"), &[], env!("CARGO_MANIFEST_DIR")),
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

#[test]
fn every_form_that_events_are_saved_in_gives_the_same_ones() {
    let array: serde_json::Value = serde_json::from_str(&file("array.json")).unwrap();
    let forms =
        ["state-event.txt", "state-event-pretty.txt", "array.json", "saved-stream.txt"].map(file);
    for form in
        forms.into_iter().chain([format!("{array:#}"), format!("{:#}\n{:#}", array[0], array[1])])
    {
        let from_windows = format!("\u{feff}\r\n{}", form.replace('\n', " \r\n"));
        let utf_16 = Vec::from_iter(from_windows.encode_utf16().flat_map(u16::to_le_bytes));
        for input in [form.trim_end().into(), from_windows.into_bytes(), utf_16] {
            let run = tagbus(&LISTEN, input);
            assert_eq!(
                (run.code, &*run.stdout),
                (0, "app/a\t{\"n\":1}\napp/b\t{\"hosts\":[\"web-1\"]}\n"),
                "{form}{}",
                run.stderr
            );
        }
    }
}

#[test]
fn pythons_own_numbers_are_read() {
    let run = tagbus(&LISTEN, r#"{"tag": "NaN", "data": [NaN, -Infinity, -1]}"#);
    assert_eq!(run.stdout, "NaN\t[{\"$float\":\"nan\"},{\"$float\":\"-inf\"},-1]\n");
}

#[test]
fn a_record_that_breaks_off_over_several_lines_costs_only_itself() {
    let run = tagbus(&LISTEN, "a\t{\n    \"n\": 1,\nb\t{\n}\n");
    assert_eq!((run.code, run.tags(), run.stderr.contains("line 1")), (2, vec!["b"], true));
}
