//! Configs and recordings that users have stored.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tagbus_compat::{assert_keeps, fixture, hold, text};
use tempfile::TempDir;

use crate::rig::{Finished, Process, tagbus};

const CONFIGS: [&str; 7] = [
    "gateway.toml",
    "daemon.toml",
    "daemon-attached.toml",
    "daemon-credentials.toml",
    "daemon-password-file.toml",
    "daemon-token.toml",
    "daemon-token-file.toml",
];

const CONFIGS_0_2: [&str; 3] = ["gateway.toml", "daemon.toml", "daemon-minion.toml"];

/// A directory with the files that the configs name.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        fs::create_dir(home.0.path().join("salt")).unwrap();
        home.write(
            "salt/master",
            &format!("sock_dir: {:?}\nreactor: [a: b.sls]", home.0.path().join("run")),
        );
        home.write("salt/minion", "");
        home.write("secret", "not-a-real-secret-1\n");
        home.write("user.nk", &nkeys::KeyPair::new_user().seed().unwrap());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem";
        let mut openssl = Command::new("openssl");
        Process::start(openssl.args(request.split(' ')).current_dir(&home.0)).finish().expect(0);
        home
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn run(&self, args: &[&str]) -> Finished {
        Process::start(tagbus(self.0.path(), args).current_dir(&self.0)).finish()
    }

    fn check(&self, name: &str, config: &str) -> Finished {
        self.write(name, config);
        self.run(&[name.split(['-', '.']).next().unwrap(), "--check", "--config", name])
    }
}

#[test]
fn the_configs_of_0_1_are_good() {
    let home = Home::new();
    for name in CONFIGS {
        home.check(name, &text(&format!("0.1/{name}"))).expect(0);
    }
}

#[test]
fn the_configs_of_0_2_are_good() {
    let home = Home::new();
    for name in CONFIGS_0_2 {
        home.check(name, &text(&format!("0.2/{name}"))).expect(0);
    }
}

/// The refusal of an unknown key names those that its table has.
#[test]
fn every_key_is_listed_and_is_in_a_fixture() {
    let (home, mut keys) = (Home::new(), Vec::new());
    let fixtures = CONFIGS.map(|name| text(&format!("0.1/{name}"))).concat()
        + &CONFIGS_0_2.map(|name| text(&format!("0.2/{name}"))).concat();
    for name in &CONFIGS[..2] {
        let config = text(&format!("0.1/{name}")) + &text(&format!("0.2/{name}"));
        for table in config.lines().filter(|line| line.starts_with('[')).chain([""]) {
            let parent = if table == "[[reaction.action]]" { "[[reaction]]\n" } else { "" };
            let refusal = home.check(name, &format!("{parent}{table}\nzzz = 1")).expect(2).stderr;
            let known = refusal.split_once("the keys here are ").expect(&refusal).1;
            for key in known.trim_end().trim_end_matches(')').split(", ") {
                let spellings = [format!("\n{key} = "), format!("[{key}]"), format!(".{key}]")];
                assert!(spellings.iter().any(|it| fixtures.contains(it)), "{table} {key}");
                keys.push(format!("{name}: {table}{key}"));
            }
        }
    }
    hold("config-keys.txt", keys);
}

#[track_caller]
fn assert_prints(finished: Finished, expected: &str) {
    let expected = text(expected);
    let expected = expected.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_keeps(&finished.json().into(), &expected.collect());
}

#[test]
fn the_recordings_of_0_1_read_whole_and_its_rules_act_as_they_did() {
    let home = Home::new();
    home.write("daemon.toml", &text("0.1/daemon.toml"));
    for name in ["0.1/recording.bin", "0.1/recording.jsonl"] {
        let file = fixture(name).display().to_string();
        assert_prints(
            home.run(&["listen", "--json", "--from", &file]).expect(0),
            "0.1/recording.jsonl",
        );
        assert_prints(home.run(&["replay", "--json", &file]).expect(0), "0.1/recording-jobs.jsonl");
        let dry_run = home.run(&["replay", "--json", &file, "--config", "daemon.toml"]);
        assert_prints(dry_run, "0.1/recording-rules.jsonl");
    }
}
