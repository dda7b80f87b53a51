//! The files that `setup` makes. The tests with real Salt put them to work.

use std::fs;
use std::process::Command;

use tagbus_salt::internal::MasterConfig;

use crate::rig::{Process, tagbus};

#[test]
fn setup_keeps_the_masters_own_settings_and_can_be_repeated_and_undone() {
    let home = tempfile::Builder::new().prefix("50% o'f $HOME").tempdir().unwrap();
    let dir = home.path();
    fs::write(
        dir.join("master"),
        "\u{feff}fileserver_backend:\r\n  - gitfs\r\nmodule_dirs: [/srv/m]\r\n",
    )
    .unwrap();
    let setup = |args: &[&str]| {
        let mut command =
            tagbus(dir, &["setup", "-c", ".", "--unit-dir", ".", "--salt-version", "3006.29"]);
        Process::start(command.args(args).current_dir(dir)).finish()
    };
    assert!(setup(&[]).expect(0).stdout.contains("To undo:"));
    assert_eq!(fs::read_dir(dir).unwrap().count(), 1);

    fs::write(dir.join("tagbus.service"), "mine").unwrap();
    setup(&["--write"]).expect(2).saying("tagbus did not write it");
    fs::remove_file(dir.join("tagbus.service")).unwrap();

    setup(&["--write", "--config", "own.toml"]).expect(2).saying("own.toml");
    fs::write(dir.join("own.toml"), "").unwrap();
    fs::create_dir(dir.join("master.d")).unwrap();
    fs::write(dir.join("master.d/old.conf"), "fileserver_backend: [s3fs]").unwrap();
    setup(&["--write", "--config", "own.toml"]).expect(0);
    fs::remove_file(dir.join("master.d/old.conf")).unwrap();
    let plan = setup(&["--write", "--json"]).expect(0).last_json();
    let master = MasterConfig::find(Some(dir)).unwrap();
    assert_eq!(master.fileserver_backend, ["gitfs", "tagbus"]);
    assert_eq!(master.module_dirs, ["/srv/m", dir.join("tagbus").to_str().unwrap()]);
    assert!(fs::read_to_string(dir.join("tagbus.service")).unwrap().contains("own.toml\""));

    assert!(plan["files"][1]["text"].as_str().unwrap().contains("50%% o'f $$HOME"));

    let removal = plan["undo"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|it| it.as_str().filter(|it| it.starts_with("rm ")));
    Process::start(Command::new("sh").args(["-c", removal.unwrap()])).finish().expect(0);
    assert_eq!(MasterConfig::find(Some(dir)).unwrap().fileserver_backend, ["gitfs"]);
    assert!(!dir.join("tagbus").exists());

    fs::write(dir.join("master"), "default_include: other.d/*").unwrap();
    setup(&["--write"]).expect(2).saying("does not read");
    fs::write(dir.join("master"), "cluster_id: c").unwrap();
    setup(&[]).expect(2).saying("cluster");
}

#[test]
fn units_beside_salt_change_nothing_of_its_own() {
    let home = tempfile::tempdir().unwrap();
    ["master", "minion", "own.toml"]
        .iter()
        .for_each(|name| fs::write(home.path().join(name), "").unwrap());
    let setup = |words: &str| {
        let mut command =
            tagbus(home.path(), &["setup", "--json", "--unit-dir", ".", "--config", "own.toml"]);
        Process::start(command.args(words.split(' ')).current_dir(&home)).finish()
    };
    for (words, unit, command) in [
        ("--attach -c .", "tagbus", "daemon --attach"),
        ("--attach -c minion", "tagbus-minion", "daemon --attach"),
        ("--gateway -c .", "tagbus-gateway", "gateway"),
    ] {
        assert_eq!(
            setup(&format!("--write {words}")).expect(0).last_json()["files"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
        let unit = fs::read_to_string(home.path().join(format!("{unit}.service"))).unwrap();
        let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        assert!(start.contains(command), "{start}");
        let words = Vec::from_iter(start.split(' ').skip(1).chain(["--check"]));
        Process::start(&mut tagbus(home.path(), &words)).finish().expect(0);
    }
    setup("-c minion").expect(2).saying("give --attach");
}
