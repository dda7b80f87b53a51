//! A job's arguments, against Salt's own reading of them.

use serde_json::json;
use tagbus_salt::Data;
use tagbus_salt::internal::Arguments;

use crate::lab::Lab;

const CHOSEN: &[&str] = &[
    "",
    " ",
    "word",
    "two words",
    "None",
    "null",
    "~",
    "yes",
    "No",
    "oN",
    "y",
    "TRUE",
    "0",
    "-0",
    "007",
    "089",
    "-010",
    "0x1F",
    "0b101",
    "0o17",
    "1_000",
    "-1_000",
    "1:30",
    "1:60",
    "12:30:45.5",
    "1.10",
    "1e3",
    "1.0e+3",
    ".5",
    "-.5",
    ".inf",
    "-.INF",
    "1.2.3",
    "20260229133705123456",
    "18446744073709551615",
    "-9223372036854775809",
    "2026-02-28",
    "2026-02-28 13:37:05",
    "'3'",
    "\"a\\tb\"",
    "'a' b",
    "a: b",
    "- a",
    "[a, 1, [no]]",
    " [a]",
    "[a",
    "{a: 1, 2: [b]}",
    "{\"a\":1,\"b\":\"c\"}",
    "{a: 1, a: 2}",
    "{a}",
    "{}",
    "[]",
    "echo a # b",
    "#a",
    "3 # three",
    "a: b # c",
    "|",
    "!",
    ">",
    "---",
    "*",
    "*.conf",
    "&",
    "%",
    "@a",
    "`id`",
    "a\nb",
    "a\tb",
    "a=1",
    "a.b-c=[1]",
    "a==1",
    "1a=2",
    "é=é",
    "a=",
    "a=b=c",
    "a=x\ny",
    "=",
    "<<",
    "a b=1",
    "ls -l | grep 'x' && echo \"$HOME\"",
    "https://example.org/?a=1#b",
    "C:\\dir",
    "!!str 3",
    "pillar={\"users\": [{\"name\": \"a\", \"uid\": 1000}]}",
    "[a:b, 'c''d']",
    "{a: , b: ~}",
    "? a",
    "-",
    "--flag",
    " padded ",
];

#[test]
fn words_are_read_as_salt_reads_them() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut numeric = || {
        String::from_iter(
            (0..rng.usize(1..7))
                .map(|_| rng.choice("0011789_:.+-exb".as_bytes()).map(|&it| it as char).unwrap()),
        )
    };
    let words: Vec<_> =
        CHOSEN.iter().map(|&it| it.to_owned()).chain((0..20_000).map(|_| numeric())).collect();

    let lab = Lab::new("3008.4", json!({}));
    std::fs::write(lab.path("words"), json!(words).to_string()).unwrap();
    let theirs = lab.script("read_arguments.py", &["words"]).finish().expect(0).stdout;
    assert_eq!(theirs.lines().count(), words.len());
    let differences: Vec<_> = (words.iter().zip(theirs.lines()))
        .filter_map(|(word, theirs)| {
            let ours = Data::from_serde(&Arguments::parse([word.as_str()]));
            let hex = String::from_iter(ours.as_msgpack().iter().map(|byte| format!("{byte:02x}")));
            (hex != theirs).then(|| format!("{word:?} is {ours:?}, and not {theirs}"))
        })
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
