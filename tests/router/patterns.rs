use serde::Deserialize;
use tagbus_std::{Error, Limits, Pattern, Pool, Quantity, Regex, RegexError};

use crate::{drain, note, publish, start};

/// Checks the pattern by itself and through the index, which must agree.
fn matches(pattern: Pattern<'_>, tag: &str) -> bool {
    thread_local! {
        static BUS: (crate::Bus, crate::Scope) = start(Limits::default());
    }
    let is_delivered = BUS.with(|(bus, scope)| {
        let mut wait = scope.wait(pattern, None).unwrap();
        publish(bus, tag, [0]);
        wait.try_take() != Ok(None)
    });
    assert_eq!(is_delivered, pattern.matches(tag), "{pattern:?} on {tag:?}");
    is_delivered
}

#[test]
fn every_kind_agrees_with_salts_own_answers() {
    #[derive(Debug, Deserialize)]
    struct Vector {
        kind: String,
        pattern: String,
        tag: String,
        r#match: bool,
    }
    let vectors: Vec<Vector> = include_str!("../data/match-vectors.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(vectors.len(), 2000);
    for vector in &vectors {
        let kind = match vector.kind.as_str() {
            "fnmatch" => Pattern::glob,
            "startswith" => Pattern::prefix,
            "endswith" => Pattern::suffix,
            "find" => Pattern::contains,
            other => panic!("{other}"),
        };
        assert_eq!(matches(kind(&vector.pattern), &vector.tag), vector.r#match, "{vector:?}");
    }
}

#[test]
fn a_glob_covers_the_whole_tag() {
    let load = Pattern::glob("salt/beacon/*/load/");
    assert!(matches(load, "salt/beacon/a/load/") && matches(load, "salt/beacon/a/b/load/"));
    assert!(!matches(load, "salt/beacon/a/btmp/") && !matches(load, "salt/beacon/a/load/x"));
}

#[test]
fn a_bare_string_is_a_literal_and_any_text_can_be_escaped() {
    let (bus, scope) = start(Limits::default());
    let mut reader = scope.subscribe("job/*", 9).unwrap();
    publish(&bus, "job/1", [1]);
    publish(&bus, "job/*", [2]);
    assert_eq!(drain(&mut reader), "2");

    let mut rng = fastrand::Rng::with_seed(3);
    let mut text = || {
        (0..rng.usize(..6))
            .map(|_| rng.choice("*?[]!-\\.é".chars().collect::<Vec<_>>()).unwrap())
            .collect()
    };
    for _ in 0..5000 {
        let (literal, other): (String, String) = (text(), text());
        let glob = Pattern::escape(&literal).to_string();
        assert!(matches(Pattern::glob(&glob), &literal));
        assert_eq!(matches(Pattern::glob(&glob), &other), literal == other);
    }
}

#[test]
fn tags_and_patterns_work_up_to_a_kibibyte_and_are_refused_past_it() {
    let tag: String = (0..1024).map(|n| char::from(b"abcdefg/"[n * n % 251 % 8])).collect();
    let mut near_miss = tag.clone();
    near_miss.replace_range(500..501, "#");
    let glob = format!("?{}?", &tag[1..1023]);
    for kind in [Pattern::exact, Pattern::prefix, Pattern::suffix, Pattern::contains] {
        assert!(matches(kind(&tag), &tag) && !matches(kind(&tag), &near_miss));
    }
    assert!(matches(Pattern::glob(&glob), &tag) && !matches(Pattern::glob(&glob), &near_miss));

    let (bus, scope) = start(Limits::default());
    let too_large = |what| Error::TooLarge { what, size: 1025, max: 1024 };
    assert_eq!(scope.wait(format!("{tag}x"), None).unwrap_err(), too_large(Quantity::PatternLen));
    assert_eq!(scope.wait(vec!["x"; 1025], None).unwrap_err(), too_large(Quantity::Patterns));
    assert_eq!(
        bus.publish(note(&format!("{tag}x"), 0)).unwrap_err().error,
        too_large(Quantity::TagLen)
    );
}

#[test]
fn globs_that_make_a_backtracker_explode_come_back() {
    let tag = "a".repeat(1024);
    for glob in ["*a".repeat(511) + "*b", "*?".repeat(511) + "b", "*[a]".repeat(255) + "b"] {
        assert!(!matches(Pattern::glob(&glob), &tag));
    }
    assert!(!matches(Pattern::glob(&format!("*{}b", "[".repeat(1000))), &"[".repeat(1024)));
    assert!(!matches(Pattern::regex(&Regex::new("(a*)*(a|aa)+b").unwrap()), &tag));
}

#[test]
fn a_regex_is_anchored_as_salt_anchors_it() {
    for (source, tag, expected) in [
        (r"salt/job/\d+/ret", "salt/job/12/ret/a", true),
        (r"job/\d+", "salt/job/12", false),
        (r".*/ret/web-\d$", "salt/job/12/ret/web-1", true),
        (r".*/ret/web-\d$", "salt/job/12/ret/web-12", false),
        ("a|b", "xb", true),
        ("a|b", "xa", false),
        (r"(?i)salt/\w+\b", "SALT/été", true),
        (r"a\*\[$", "a*[", true),
        ("", "anything", true),
        ("$", "", true),
    ] {
        assert_eq!(
            matches(Pattern::regex(&Regex::new(source).unwrap()), tag),
            expected,
            "{source} on {tag}"
        );
    }
    let stars = "*".repeat(500);
    assert!(matches(Pattern::regex(&Regex::new(&Regex::escape(&stars)).unwrap()), &stars));
}

#[test]
fn a_regex_that_needs_backtracking_is_refused_by_name() {
    for source in ["a(?=b)", "a(?!b)", "(?<=a)b", "(?<!a)b"] {
        assert!(Regex::new(source).unwrap_err().to_string().starts_with("lookaround"), "{source}");
    }
    for source in [r"(a)\1", "(?P<x>a)(?P=x)"] {
        assert!(Regex::new(source).unwrap_err().to_string().contains("backreference"), "{source}");
    }
    assert!(matches!(Regex::new("ab(c"), Err(RegexError::Syntax { offset: 2, .. })));
    assert!(matches!(Regex::new("*a"), Err(RegexError::Syntax { offset: 0, .. })));
    assert_eq!(Regex::new(r"(\w{100}){100}"), Err(RegexError::TooLarge));
    assert!(Regex::new(r"salt/minion/[\w.-]{1,64}/start").is_ok());
}

#[test]
fn regexes_with_the_same_outline_are_told_apart() {
    let (bus, scope) = start(Limits::default());
    let [digits, letters] = [r"x/\d", r"x/[a-z]"].map(|source| Regex::new(source).unwrap());
    let mut reader = scope.subscribe([&digits, &letters], 9).unwrap();
    assert_eq!(reader.remove_pattern(Pattern::prefix("x/")), Ok(false));
    assert_eq!(reader.remove_pattern(Regex::new(r"x/\d").unwrap()), Ok(true));
    publish(&bus, "x/1", [1]);
    publish(&bus, "x/a", [2]);
    assert_eq!((drain(&mut reader), bus.gauge(Pool::Filters).used), ("2".into(), 1));
}

#[test]
fn the_index_finds_what_a_scan_finds_while_patterns_come_and_go() {
    const PIECES: &[&str] =
        &["a", "b", "/", "/", "é", "job/", "0123456789abcdef0123456789abcdef", "*", "?", "[ab]"];
    const KINDS: [fn(&str) -> Pattern<'_>; 5] = [
        |t| Pattern::exact(t),
        |t| Pattern::prefix(t),
        |t| Pattern::suffix(t),
        |t| Pattern::contains(t),
        |t| Pattern::glob(t),
    ];
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let text = |rng: &mut fastrand::Rng, pieces: usize, most| -> String {
            (0..rng.usize(..most)).map(|_| PIECES[rng.usize(..pieces)]).collect()
        };
        let (bus, scope) = start(Limits::default().step_budget(1 + seed as usize));
        let mut readers = Vec::new();
        for round in 0..1000 {
            let kind = rng.usize(..9).min(4);
            let pattern = text(&mut rng, if kind == 4 { 10 } else { 7 }, 7);
            readers.push((scope.subscribe(KINDS[kind](&pattern), 9).unwrap(), kind, pattern));
            if readers.len() > 200 {
                drop(readers.swap_remove(rng.usize(..200)));
            }
            let tag = text(&mut rng, 7, 9);
            publish(&bus, &tag, [round]);
            for (reader, kind, pattern) in &mut readers {
                let expected = if KINDS[*kind](pattern).matches(&tag) {
                    round.to_string()
                } else {
                    String::new()
                };
                assert_eq!(
                    drain(reader),
                    expected,
                    "kind {kind}, {pattern:?} on {tag:?}, seed {seed}"
                );
            }
        }
    }
}

/// Each answer is that of Python's `fnmatchcase`.
#[test]
fn sets_with_reversed_ranges_and_wide_characters_follow_python() {
    for (glob, hits, misses) in [
        ("[!!]", "a-", "!"),
        ("[!-a]", "0!", "-a"),
        ("[!- ]", "a!", "- "),
        ("[!c-a!]", "ab", "!"),
        ("[c-a!b]", "a!-", "b"),
        ("[c-a!-z]", "a!", "-z"),
        ("[é-ë]", "éêë", "èìa"),
    ] {
        let is_match = |tag: char| matches(Pattern::glob(glob), &tag.to_string());
        assert!(hits.chars().all(is_match) && !misses.chars().any(is_match), "{glob}");
    }
}

#[test]
fn regexes_are_compared_escaped_and_refused_by_their_text() {
    let regex = |source: &str| Regex::new(source);
    assert!(regex("a+") == regex("a+") && regex("a+") != regex("b+"));
    assert_eq!(Regex::escape("a.b"), r"a\.b");
    assert_eq!(regex(r"(a)\1"), Err(RegexError::Backreference));
    assert!(matches!(regex("(?z)"), Err(RegexError::Syntax { .. })));
    assert!(regex(r"\w{20}").is_ok());

    let longest = "a".repeat(Pattern::LEN_MAX);
    assert!(matches(Pattern::regex(&regex(&longest).unwrap()), &longest));
}

#[test]
fn a_regex_with_no_literal_text_counts_as_unanchored() {
    let (_bus, scope) = start(Limits::default().unanchored_patterns(0));
    let refusal = scope.wait(Regex::new(r"\d").unwrap(), None).unwrap_err();
    assert_eq!(refusal, Error::Full { pool: Pool::UnanchoredPatterns, capacity: 0 });
}
