use super::*;

#[test]
fn an_error_gives_the_line_and_the_remedy() {
    for (text, expected) in [
        ("\nbugdet = 1", "line 2: unknown key `bugdet`; the nearest is `budget`"),
        ("BUDGET = 1", "line 1: unknown key `BUDGET`; the nearest is `budget`"),
        (
            "[[client]]\nuser = 'a'\nsilent = 1",
            "line 3: unknown key `silent`; the nearest is `silence`",
        ),
        ("[reader]", "line 1: unknown key `reader`; the nearest is `readers`"),
        ("\r\n\r\nbudget = 'lots'", "line 3: cannot use \"lots\": expected a size"),
        ("budget = 128", "line 1: budget is 128 B, and must be from 1MiB"),
        ("budget = '2MiB'\nmax_frame = '2MiB'", "line 2: max_frame must be from 1 byte to 1 MiB"),
        ("salt_version = 3006.30", "put it in quotes"),
        ("silence = 1", "line 1: the key `silence` belongs under [readers]"),
        ("[readers]\nbudget = 1", "line 2: the key `budget` belongs before the first [table]"),
        ("[client]\nhold = 0", "double brackets"),
        ("[[client]]\nuser = 'no such'", "line 2: cannot use \"no such\": there is no such user"),
        ("budget: 1MiB", "this is TOML"),
        ("[[client]]\nhold = 0", "line 1: client needs a `command` or a `user`"),
        ("[[link]]\nid = 'a'\naddress = 'tcp:host'", "line 3: cannot use \"tcp:host\""),
    ] {
        let error = Config::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn the_manuals_example_is_good() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/salt/config.md"));
    let manual = manual.unwrap();
    let example = manual.split("```").nth(1).unwrap().trim_start_matches("toml");
    assert_eq!(Config::parse(example.as_bytes()).map(|config| config.links.len()), Ok(1));
}

#[test]
fn the_example_for_several_sites_is_good() {
    let manual = include_str!("../../../../docs/salt/scaling.md");
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(Config::parse(example.as_bytes()).unwrap().nats.unwrap().url.len(), 3);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "budget = '4MiB'\ndrain = '90s'\n[readers]\noverflow = 'close'\n";
    let read = |text: &str| format!("{:?}", Config::parse(text.as_bytes()).unwrap());
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
        clean.replace('\n', "\r"),
        clean.replace("'4MiB'", "4194304").replace("90s", "1M30S").replace("close", "Close"),
    ] {
        assert_eq!(read(&variant), read(clean));
    }
    assert_ne!(read(clean), read(""));
}

#[test]
fn a_link_takes_one_glob_or_a_list_and_checks_them() {
    let see = |globs: &str| {
        let config = format!("[[link]]\nid = 'a'\naddress = 'tcp:host:1'\nsee = {globs}");
        Config::parse(config.as_bytes()).map(|config| config.links[0].see.clone())
    };
    assert_eq!([see("'a/*'"), see("['a/*']")], [Ok(vec!["a/*".into()]), Ok(vec!["a/*".into()])]);
    assert!(
        see(&format!("'{}'", "x".repeat(1025))).unwrap_err().to_string().contains("1024 bytes")
    );
}
