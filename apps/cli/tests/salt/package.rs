//! The Debian package, from its build to its removal.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::lab::Lab;
use crate::rig::{Finished, Process, binary};

const UNITS: [&str; 3] = ["tagbus", "tagbus-gateway", "tagbus-minion"];

fn shell(script: &str) -> Finished {
    Process::start(Command::new("bash").args(["-ec", script])).finish()
}

/// Removes the package even if the test fails.
struct Installed;

impl Drop for Installed {
    fn drop(&mut self) {
        shell("dpkg --purge tagbus");
    }
}

#[test]
#[ignore = "it installs a package on this machine, so `.ci/run debian` runs it, as root"]
fn it_installs_replaces_a_masters_publisher_and_leaves_nothing_behind() {
    assert!(!Path::new("/usr/bin/tagbus").exists(), "tagbus is installed here already");
    let mut lab = Lab::new("3008.4", json!({}));
    let build = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/deb");
    let built = shell(&format!("COMPRESSION_LEVEL=0 {build} {:?} {:?}", binary(), lab.path("out")));
    let installed = Installed;
    shell(&format!("dpkg --install {}", built.expect(0).stdout)).expect(0);
    let files = shell("dpkg --listfiles tagbus").expect(0).stdout;

    assert!(shell("zcat /usr/share/man/man1/tagbus.1.gz").stdout.contains("TAGBUS DAEMON"));
    let complete = "source /usr/share/bash-completion/completions/tagbus; COMP_WORDS=(tagbus dae); \
        COMP_CWORD=1; _tagbus tagbus dae tagbus; echo $COMPREPLY";
    assert_eq!(shell(complete).stdout, "daemon\n");
    for unit in UNITS {
        let file = format!("/usr/lib/systemd/system/{unit}.service");
        assert_eq!(shell(&format!("systemd-analyze verify {file}")).expect(0).stderr, "");
        let text = std::fs::read_to_string(file).unwrap();
        let command = text.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        let command = command.replace("/etc/salt/master", "master/master");
        let command = command.replace("/etc/salt/minion", "web-1/minion") + " --check";
        lab.run(&Vec::from_iter(command.split(' '))).expect(0);
    }

    lab.binary = "/usr/bin/tagbus".into();
    let unit = lab.set_up();
    assert_eq!([&unit[0], &unit[unit.len() - 1]], ["/usr/bin/tagbus", "/etc/tagbus/daemon.toml"]);
    let daemon = lab.start_daemon(&unit, &[]);
    lab.start_all();
    lab.run(&["salt", "*", "test.ping"]).expect(0);
    assert_eq!(lab.run(&["tagbus", "stats", "--json"]).last_json()["pid"], daemon.id());

    let remove = format!("SALT_CONFIG_DIR={:?} dpkg --purge tagbus", lab.path("master"));
    shell(&remove).expect(1).saying("the Salt master relies on the daemon");
    let plan = lab.run(&["tagbus", "setup", "--json", "--unit-dir", "."]).last_json();
    let undo = plan["undo"].as_array().unwrap().iter().map(|step| step.as_str().unwrap());
    undo.filter(|step| step.starts_with("rm "))
        .for_each(|rm| _ = lab.run(&["sh", "-c", rm]).expect(0));
    shell(&remove).expect(0);
    let ours = Vec::from_iter(files.lines().filter(|file| file.contains("tagbus")));
    assert!(ours.len() > 10 && ours.iter().all(|file| !Path::new(file).exists()), "{ours:?}");
    drop(installed);
}
