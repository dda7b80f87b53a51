//! Settings that are wrong, and streams that were there before.

use serde_json::json;
use tempfile::TempDir;

use crate::rig::nats::Server;
use crate::rig::{Process, free_port, tagbus};
use crate::site;

#[test]
fn wrong_settings_are_refused_with_their_remedy() {
    let home = TempDir::new().unwrap();
    let check = |table: &str, flags: &str| {
        std::fs::write(home.path().join("t.toml"), table).unwrap();
        let mut command = tagbus(home.path(), &["daemon", "--check", "--config", "t.toml"]);
        Process::start(command.args(flags.split_whitespace()).current_dir(&home)).finish()
    };
    let whole = "--nats 127.0.0.1 --site a --export *";
    check("[nats]\nsite = 'a'", "--nats 127.0.0.1 --import *").expect(0);
    for (table, flags, saying) in [
        ("", "--site a --export *", "give --nats URL"),
        ("", "--nats 127.0.0.1 --export *", "give --site"),
        ("", "--nats 127.0.0.1 --site a", "give --export or --import"),
        ("", "--nats 127.0.0.1 --site a.b --export *", "use up to 64 of a-z"),
        ("", "--nats http://ann:sesame@127.0.0.1 --site a --export *", "is not nats://HOST:PORT"),
        ("", "--nats 127.0.0.1 --site a --import salt.>", "write a glob over tags"),
        ("", "--nats nats://sesame/x@127.0.0.1 --site a --export *", "is not nats://HOST:PORT"),
        ("", "--nats 127.0.0.1 --site a --export a/*,b/*", "give each pattern by itself"),
        ("[nats]\nmax_event = '1GiB'", whole, "over max_frame"),
        ("attach = true", whole, "needs the daemon to be the publisher"),
        ("site = 'a'", "", "line 1: the key `site` belongs under [nats]"),
        ("[nats]\nexports = '*'", "", "the nearest is `export`"),
        ("[nats]\nuser = 'ann'", whole, "both `user` and `password`"),
        ("[nats]\ntoken = 'sesame'\ncredentials = 'x'", whole, "only one of"),
        ("[nats]\ncredentials = 'none'", whole, "cannot read credentials"),
        ("[nats]\ncredentials = 't.toml'", whole, "a .creds file or an NKey seed"),
        ("[nats]\ntls_ca = 't.toml'", whole, "has no CERTIFICATE"),
        ("[nats]\nbacklog = '1GiB'", whole, "part of the budget"),
        ("[nats]\n\nreplicas = 7", whole, "line 3: cannot use"),
        ("[nats]\nstream_age = 0", whole, "line 2: stream_age must be"),
    ] {
        assert!(!check(table, flags).expect(2).saying(saying).stderr.contains("sesame"));
    }
}

#[test]
fn a_stream_is_made_with_bounds_and_keeps_those_that_the_config_does_not_set() {
    let server = Server::start("");
    let limits = |settings: &str| {
        let daemon = site(&server.url(), "east", &format!("export = '*'\n{settings}"));
        daemon.run(&["fire", "x"]).expect(0);
        daemon.nats_when(|stats| stats["exported"] == 1);
        let config = server.stream_of("east")["config"].take();
        json!([
            config["max_bytes"],
            config["max_age"].as_u64().unwrap() / 1_000_000_000,
            config["num_replicas"]
        ])
    };
    assert_eq!(limits(""), json!([256 << 20, 86_400, 1]));
    assert_eq!(limits("stream_age = '1m30s'"), json!([256 << 20, 90, 1]));
    assert_eq!(limits("stream_size = '1 MiB'"), json!([1 << 20, 90, 1]));
}

#[test]
fn a_server_that_cannot_serve_is_named_with_the_remedy() {
    let without_jetstream = Server::start_on(free_port(), "");
    site(&without_jetstream.url(), "a", "export = '*'").process.await_stderr("nats-server -js");

    let server =
        Server::start_on(free_port(), "jetstream { store_dir: store, max_file_store: 10MB }");
    site(&server.url(), "a", "export = '*'").process.await_stderr("lower `stream_size`");
    site(&server.url(), "b", "export = '*'\nreplicas = 3\nstream_size = '1MiB'")
        .process
        .await_stderr("set `replicas` to 1");
    server.call("STREAM.CREATE.tagbus_v1_c", json!({"name": "tagbus_v1_c", "subjects": ["other"]}));
    site(&server.url(), "c", "export = '*'").process.await_stderr("must have the one subject");
}

#[test]
fn two_daemons_with_one_name_both_say_so_until_one_has_gone() {
    let server = Server::start("");
    let [first, second] =
        ["export", "import"].map(|key| site(&server.url(), "east", &format!("{key} = '*'")));
    for daemon in [&first, &second] {
        daemon
            .nats_when(|stats| stats["problems"].to_string().contains("give each its own --site"));
    }
    drop(second);
    first.nats_when(|stats| stats["problems"] == json!({}));
}
