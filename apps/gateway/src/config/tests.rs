use super::*;

#[test]
fn an_error_gives_the_line_and_the_remedy_but_no_secret() {
    let token = "[[token]]\nname = 'a'\n";
    for (text, expected) in [
        ("\nlisen = 1".into(), "line 2: unknown key `lisen`; the nearest is `listen`"),
        ("listen = ':80'".into(), "line 1: cannot use \":80\": expected an IP address and a port"),
        ("\nheartbeat = 0".into(), "line 2: heartbeat must be from 10ms"),
        ("max_waits = 0".into(), "line 1: max_waits must be from 1"),
        ("history = '1GiB'".into(), "line 1: history can be at most half the budget"),
        ("cors_origins = ['https://a/']".into(), "with no path"),
        ("port = 8000".into(), "unknown key `port`; write both as listen"),
        ("read = ['*']".into(), "the key `read` belongs under [[token]]"),
        (
            format!("{token}listen = 1"),
            "line 3: the key `listen` belongs before the first [[token]]",
        ),
        (token.into(), "line 1: the token \"a\" needs either a `secret` or a `secret_file`"),
        (format!("{token}secret = 777"), "line 3: expected a string; put it in quotes"),
        (format!("{token}secret = '777 7'"), "with no spaces"),
        (format!("{token}secret = '777'\n{token}secret = 'b'"), "is given twice"),
        (
            format!("{token}secret = '777'\nexpires = 2030-01-01"),
            "line 4: expected a date and time with",
        ),
        (format!("{token}secret = '777'\nread = ['']"), "line 4: expected up to 64 patterns"),
    ] {
        let text: String = text;
        let error = Config::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("777"), "{text}: {error}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_typed() {
    let clean = "listen = '127.0.0.1:81'\nheartbeat = '90s'\n[[token]]\nname = 'a'\nsecret = 'b'\nread = ['x']\nexpires = 2030-01-01T00:00:00Z\n";
    let read = |text: &str| format!("{:?}", Config::parse(text.as_bytes()).unwrap());
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
        clean.replace("'127.0.0.1:81'", "81").replace("90s", "1M30S").replace("['x']", "'x'"),
        clean
            .replace("127.0.0.1", "LocalHost")
            .replace("2030-01-01T00:00:00Z", "'2030-01-01 01:00:00+01:00'"),
    ] {
        assert_eq!(read(&variant), read(clean));
    }
    assert_ne!(read(clean), read(""));
}

#[test]
fn the_manuals_example_is_good_alone_and_in_the_daemons_file() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/salt/gateway.md"));
    let manual = manual.unwrap();
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(Config::parse(example.as_bytes()).unwrap().tokens.len(), 2);

    let nested =
        format!("budget = 1\n[gateway]{}", example.replace("[[token]]", "[[gateway.token]]"));
    assert_eq!(InDaemon::parse(nested.as_bytes()).unwrap().gateway.unwrap().tokens.len(), 2);
}
