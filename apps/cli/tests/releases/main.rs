//! This release against an earlier one, each way round. `.ci/earlier-release` builds that, and runs these.

#[path = "../rig/mod.rs"]
mod rig;

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::rig::nats::Server;
use self::rig::{Finished, Process, free_port, until, usage_in};

#[derive(Clone)]
struct Release {
    binary: PathBuf,
    source: PathBuf,
}

/// Each of the two, with the other.
fn each_way() -> [[Release; 2]; 2] {
    let source = PathBuf::from(std::env::var("EARLIER_RELEASE").expect("run .ci/earlier-release"));
    let earlier = Release { binary: source.join("tagbus"), source };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let this = Release { binary: rig::binary(), source };
    let version = |it: &Release| Command::new(&it.binary).arg("--version").output().unwrap().stdout;
    assert_ne!(version(&earlier), version(&this));
    [[earlier.clone(), this.clone()], [this, earlier]]
}

impl Release {
    fn start(&self, home: &TempDir, args: &[&str]) -> Process {
        Process::start(rig::tagbus_at(&self.binary, home.path(), args).current_dir(home))
    }

    fn run(&self, home: &TempDir, args: &[&str]) -> Finished {
        self.start(home, args).finish().expect(0)
    }

    fn daemon(&self, home: &TempDir, config: &str) -> Process {
        std::fs::write(home.path().join("tagbus.toml"), config).unwrap();
        let daemon = self.start(home, &["daemon", "--config", "tagbus.toml"]);
        daemon.await_stderr("listening");
        daemon
    }

    /// The first `count` events under `glob`, from the daemon's history on.
    fn events(&self, home: &TempDir, glob: &str, count: usize) -> Vec<Value> {
        self.run(home, &["listen", glob, "--history", "--json", "--count", &count.to_string()])
            .json()
    }
}

fn stats(home: &TempDir) -> Value {
    usage_in(&home.path().join("tagbus"))
}

fn stop(mut daemon: Process) {
    daemon.signal(Signal::TERM);
    daemon.finish().expect(0);
}

#[test]
fn the_commands_of_one_work_with_the_daemon_and_the_rules_of_the_other() {
    let config = "budget = '8MiB'\n[[reaction]]\nname = 'echo'\non = 'app/ask'\nfire = 'app/answer'\ndata = { n = '{{ data.n + 1 }}' }";
    for [server, client] in each_way() {
        let home = TempDir::new().unwrap();
        let daemon = server.daemon(&home, config);
        let fire = [client.binary.to_str().unwrap(), "fire", "app/ask", "n=6"];
        let answer =
            client.run(&home, &[&["wait", "app/answer", "--json", "--"][..], &fire].concat());
        assert_eq!(answer.last_json()["data"]["n"], 7);
        assert_eq!(client.events(&home, "app/*", 2)[0]["data"]["n"], 6);
        assert_eq!(client.run(&home, &["stats", "--json"]).last_json()["pid"], daemon.id());
        assert!(client.run(&home, &["stats"]).stdout.contains("echo"));
    }
}

#[test]
fn each_reads_the_recordings_of_the_other() {
    for [writer, reader] in each_way() {
        let home = TempDir::new().unwrap();
        let _daemon = writer.daemon(&home, "");
        let capture = writer.source.join("apps/salt/captures/3008.4.pub.bin");
        let events_in =
            |file: &str| reader.run(&home, &["listen", "--json", "--from", file]).json();
        let original = events_in(capture.to_str().unwrap());
        let count = original.len().to_string();
        let recorders = [&["frames.bin"][..], &["lines.jsonl", "--json"]]
            .map(|args| writer.start(&home, &[&["record", "--count", &count], args].concat()));
        until("both record", || stats(&home)["readers"] == 2);
        writer.run(&home, &["fire", "--from", capture.to_str().unwrap()]);
        recorders.into_iter().for_each(|mut it| _ = it.finish().expect(0));
        for file in ["frames.bin", "lines.jsonl"] {
            let parts = |events: &[Value]| {
                Vec::from_iter(events.iter().map(|it| [it["tag"].clone(), it["data"].clone()]))
            };
            assert_eq!(parts(&events_in(file)), parts(&original));
            assert!(reader.run(&home, &["replay", file]).stdout.contains("missing: edge-1"));
        }
    }
}

#[test]
fn the_firmware_of_one_takes_jobs_from_the_daemon_of_the_other() {
    for [device, host] in each_way() {
        let (home, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        let serial = format!("tcp:{address},server=on,wait=off,nodelay=on");
        let mut boot = Command::new(device.source.join("apps/edge/boot"));
        let _qemu = Process::start(boot.args(["minion", "-serial", &serial]));
        let _daemon =
            host.daemon(&home, &format!("[[link]]\nid = 'pump'\naddress = 'tcp:{address}'"));
        assert_eq!(host.events(&home, "edge/pump/reading", 1)[0]["data"]["id"], "pump");
        // The second has the device ask its host for the time.
        for (jid, fun) in
            [("20261225073018684871", "test.ping"), ("20261225073018684872", "clock.set")]
        {
            let job = json!({"jid": jid, "fun": fun, "arg": []}).to_string();
            host.run(&home, &["fire", "tagbus/link/job/pump", &job]);
            let returned = host.events(&home, &format!("salt/job/{jid}/ret/pump"), 1);
            assert_eq!(returned[0]["data"]["return"], true, "{fun}");
        }
    }
}

#[test]
fn sites_of_both_share_a_nats_server_and_take_over_each_others_stores() {
    for [one, other] in each_way() {
        let server = Server::start("");
        let [east, west] = [(); 2].map(|()| TempDir::new().unwrap());
        let site = |release: &Release, home, name, direction| {
            let url = server.url();
            release.daemon(
                home,
                &format!("[nats]\nurl = '{url}'\nsite = '{name}'\n{direction} = 'app/*'"),
            )
        };
        let export = |release: &Release, numbers: [u64; 2]| {
            let exporter = site(release, &east, "east", "export");
            for number in numbers {
                release.run(&east, &["fire", "app/n", &format!("n={number}")]);
            }
            until("both are stored", || stats(&east)["nats"]["exported"] == 2);
            stop(exporter);
        };
        let imported = |release: &Release, count| {
            let events = release.events(&west, "app/*", count);
            assert_eq!(stats(&west)["nats"]["sites"]["east"]["gaps"], 0);
            Vec::from_iter(events.iter().map(|it| it["data"]["n"].as_u64().unwrap()))
        };
        let importer = site(&other, &west, "west", "import");
        until("it is connected", || stats(&west)["nats"]["connected"] == true);
        export(&one, [1, 2]);
        assert_eq!(imported(&other, 2), [1, 2]);
        stop(importer);

        // Each site changes its release, and goes on where the other release stopped.
        export(&other, [3, 4]);
        let _importer = site(&one, &west, "west", "import");
        assert_eq!(imported(&one, 2), [3, 4]);
    }
}
