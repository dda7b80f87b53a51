//! A master's config, put together from its files as Salt does it.

use std::fs;

use tagbus_salt::ConfigError;
use tagbus_salt::internal::MasterConfig;

fn read(files: &[(&str, &str)]) -> Result<MasterConfig, ConfigError> {
    let dir = tempfile::Builder::new().prefix("salt[1]").tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    MasterConfig::find(Some(dir.path()))
}

#[test]
fn included_files_merge_among_themselves_and_replace_the_main_ones_settings() {
    let config = read(&[
        ("master", "user: main\nret_port: 1\nnodegroups: {old: x}\ninclude: last"),
        ("master.d/a.conf", "nodegroups: {web: [a, b]}\nuser: early\ninclude: more/*"),
        ("master.d/b.conf", "nodegroups: {web: [b, c], db: 'd or e'}"),
        ("master.d/.hidden.conf", "root_dir: /no"),
        ("master.d/more/port", "ret_port: 2"),
        ("last", "user: salt\nroot_dir: /r"),
    ])
    .unwrap();
    assert_eq!((config.user.as_str(), config.request_address.port()), ("salt", 2));
    assert_eq!(config.sock_dir.to_str(), Some("/r/var/run/salt/master"));
    assert_eq!(
        format!("{:?}", config.nodegroups),
        r#"{"db": ["d", "or", "e"], "web": ["a", "b", "c"]}"#
    );
}

#[test]
fn a_config_that_cannot_be_used_says_where_and_why() {
    let bomb = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    for (text, expected) in [
        ("a: 1\nb: [", "line 2"),
        ("ret_port: many", "ret_port cannot be \"many\""),
        ("user: a\nuser: b", "line 2: a key is given twice"),
        ("include: master", "includes itself"),
        (&format!("a0: &a0 x\n{}", String::from_iter(bomb)), "too large"),
        (&"- ".repeat(10_000), "nested deeper"),
    ] {
        let error = read(&[("master", text)]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_mangled_yaml_makes_the_parser_panic() {
    let pieces = [
        "a",
        "é",
        "😀",
        " ",
        "\t",
        "\n",
        "\r\n",
        "\n  ",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "\0",
        ":",
        ": ",
        "- ",
        "? ",
        ",",
        "[",
        "]",
        "{",
        "}",
        "'",
        "\"",
        "\\",
        "\\u",
        "\\Ud800",
        "#",
        "&a ",
        "*a",
        "<<: ",
        "!",
        "!!",
        "!<",
        "%",
        "%C3",
        "%YAML 1.1",
        "%TAG ",
        "|",
        ">",
        "+",
        "9",
        "---",
        "...",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let texts = (0..50_000).map(|_| {
        String::from_iter((0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]))
    });
    assert!(texts.filter(|text| MasterConfig::parse(text.as_bytes()).is_ok()).count() > 1000);
}

#[test]
fn a_broken_included_file_is_skipped_and_named() {
    let config =
        read(&[("master", "user: 'main'# note"), ("master.d/a.conf", "user: a\nuser: b")]).unwrap();
    assert_eq!(config.user, "main");
    assert!(config.skipped[0].to_string().ends_with("a.conf: line 2: a key is given twice"));
}
