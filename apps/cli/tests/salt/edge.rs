//! The firmware in QEMU, as a minion of a real master.

use std::process::Command;

use serde_json::json;

use crate::lab::Lab;
use crate::rig::{Process, free_port, until};
use crate::tools;

fn boot(serial: &str) -> Process {
    let boot = concat!(env!("CARGO_MANIFEST_DIR"), "/../edge/boot");
    Process::start(Command::new(boot).args(["minion", "-serial", serial]))
}

#[test]
fn the_firmware_is_seen_by_salt_and_takes_jobs_over_tcp_and_serial() {
    let address = format!("127.0.0.1:{}", free_port());
    let on_serial = boot("pty");
    let said = || on_serial.stdout() + &on_serial.stderr();
    until("QEMU names its terminal", || said().contains("(label"));
    let terminal = said().split(' ').find(|word| word.starts_with("/dev/")).unwrap().to_owned();

    let mut lab = Lab::new("3008.4", json!({}));
    let links = ["--link", &format!("tcp:{address}"), "--link", &format!("pump=serial:{terminal}")];
    let _daemon = lab.start_daemon(&lab.set_up(), &links);
    // After the daemon, which has to dial again.
    let _on_tcp = boot(&format!("tcp:{address},server=on,wait=off,nodelay=on"));
    lab.start_all();
    let events = tools::watch_events(&lab);
    for id in ["edge-1", "pump"] {
        events.await_stdout(&format!("edge/{id}/reading\t"));
    }
    assert!(events.stdout().contains(r#""sensor": "uptime_ms""#));

    let run =
        |args: &[&str]| lab.run(&[&["tagbus", "run", "--json"], args].concat()).expect(0).json();
    assert_eq!(
        run(&["*", "test.ping"]).last().unwrap()["returned"],
        json!(["db-1", "edge-1", "pump", "web-1"])
    );
    assert_eq!(run(&["edge*", "clock.set"])[0]["data"]["return"], true);
    let reading = &run(&["edge-1", "sensor.read", "uptime_ms"])[0]["data"]["return"];
    assert!(
        reading["value"].as_u64() > Some(0)
            && reading["unix_ms"].as_u64() > Some(1_700_000_000_000)
    );
    assert!(
        run(&["pump", "bus.usage"])[0]["data"]["return"]["pools"]["waits"]["capacity"].is_u64()
    );
}
