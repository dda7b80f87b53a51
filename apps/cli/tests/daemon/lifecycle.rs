//! Starting, refusing to start, running short, and stopping.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;
use tagbus_salt::Framing;
use tagbus_salt::internal::{PUB_SOCKET, PULL_SOCKET};
use tempfile::TempDir;

use crate::rig::{Daemon, PATIENCE, Process, filler, frame, tagbus};

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn start_in(dir: &Path, args: &[&str]) -> Process {
    Process::start(tagbus(dir, &["daemon"]).args(args).current_dir(dir))
}

#[test]
fn sockets_have_the_permissions_of_the_release_and_the_masters_config() {
    for (release, settings, pub_mode) in [
        ("3006.29", "", 0o600),
        ("3006.29", "publisher_acl:\n  fred: [test.ping]", 0o660),
        ("3007.16", "", 0o660),
    ] {
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join("master.d")).unwrap();
        fs::write(
            home.path().join("master"),
            format!("root_dir: {:?}\nsock_dir: /old", home.path()),
        )
        .unwrap();
        fs::write(
            home.path().join("master.d/more.conf"),
            format!("sock_dir: /run\nuser: nobody\n{settings}"),
        )
        .unwrap();
        let daemon = start_in(home.path(), &["-c", ".", "--salt-version", release]);
        daemon.await_stderr("listening");
        let dir = home.path().join("run");
        assert_eq!(
            [PUB_SOCKET, PULL_SOCKET, "tagbus.ipc"].map(|it| mode(dir.join(it))),
            [pub_mode, 0o600, 0o600]
        );

        // Only root can give them away.
        let is_root = rustix::process::geteuid().is_root();
        let owner = if is_root { 65534 } else { rustix::process::geteuid().as_raw() };
        assert_eq!(
            [&dir, &dir.join(PULL_SOCKET)].map(|it| fs::metadata(it).unwrap().uid()),
            [owner; 2]
        );
        Process::start(tagbus(home.path(), &["fire", "x", "-c"]).arg(home.path()))
            .finish()
            .expect(0);
    }
    let stand_alone = Daemon::start("");
    assert_eq!([mode(stand_alone.dir()), mode(stand_alone.dir().join(PUB_SOCKET))], [0o700, 0o600]);
}

#[test]
fn stale_sockets_are_taken_over_and_anything_else_is_left_alone() {
    let home = TempDir::new().unwrap();
    let (dir, args) = (home.path(), ["--sock-dir", "."]);
    fs::write(dir.join(PUB_SOCKET), "notes").unwrap();
    start_in(dir, &args).finish().expect(2).saying("is not a socket");
    assert_eq!(fs::read(dir.join(PUB_SOCKET)).unwrap(), b"notes");
    fs::remove_file(dir.join(PUB_SOCKET)).unwrap();

    let live = UnixListener::bind(dir.join(PULL_SOCKET)).unwrap();
    start_in(dir, &args).finish().expect(2).saying("in use by another publisher");
    assert_eq!(fs::read_dir(dir).unwrap().count(), 1);
    // Another test's child may have a copy of it for a moment.
    rustix::net::shutdown(&live, rustix::net::Shutdown::Both).unwrap();

    let mut daemon = start_in(dir, &args);
    daemon.await_stderr("listening");
    start_in(dir, &args).finish().expect(2).saying("in use by another publisher");

    // Salt's own publisher does this without asking.
    fs::remove_file(dir.join(PUB_SOCKET)).unwrap();
    let _usurper = UnixListener::bind(dir.join(PUB_SOCKET)).unwrap();
    daemon.finish().expect(2).saying("was removed or replaced");
    assert!(dir.join(PUB_SOCKET).exists() && !dir.join("tagbus.ipc").exists());
}

#[test]
fn a_misspelt_setting_is_refused_at_the_start() {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("bad.toml"), "\n[readers]\nsilense = '1s'").unwrap();
    for args in [&["--config", "bad.toml"][..], &["--config", "bad.toml", "--check"]] {
        let refused = start_in(home.path(), args).finish().expect(2);
        refused.saying("bad.toml: line 3: unknown key `silense`; the nearest is `silence`");
    }
    start_in(home.path(), &["--check", "--budget", "1MiB", "--max-frame", "1MiB"])
        .finish()
        .expect(2);
    start_in(home.path(), &["--check", "--budget", "1MiB"]).finish().expect(0);
    for dir in ["bad.toml", &"long".repeat(30)] {
        start_in(home.path(), &["--check", "--sock-dir", dir])
            .finish()
            .expect(2)
            .saying("sock_dir is");
    }
    assert!(!home.path().join("tagbus").exists());
}

#[test]
fn a_client_past_the_limit_is_turned_away() {
    let daemon = Daemon::start("max_clients = 2");
    let (mut reader, mut writer) = (daemon.reader(), daemon.writer());
    writer.send("x", json!({}));
    reader.next();
    assert!(daemon.reader().try_next().is_none());
    daemon.run(&["stats"]).expect(2).saying("its limit of 2 clients; raise max_clients");
}

#[test]
fn running_out_of_file_descriptors_is_reported_and_loses_nothing() {
    let daemon = Daemon::start("");
    let few = Rlimit { current: Some(40), maximum: Some(40) };
    prlimit(Pid::from_raw(daemon.process.id() as i32), Resource::Nofile, few).unwrap();
    let mut reader = daemon.reader();
    let crowd: Vec<_> = (0..60).map(|_| daemon.reader()).collect();
    daemon.process.await_stderr("file descriptors");
    daemon.writer().send("patient", json!({}));
    daemon.process.assert_at_rest();
    drop(crowd);
    assert_eq!(reader.next().tag(), "patient");
}

#[test]
fn sigterm_delivers_what_was_sent_and_does_not_wait_for_ever() {
    let mut daemon = Daemon::start("drain = '3s'\n[readers]\nsilence = '1h'");
    let (mut reader, _stalled, mut writer) = (daemon.reader(), daemon.reader(), daemon.writer());
    writer.send_all((0..5000).map(|number| filler("x", number, 1000)));
    // These are still in their sockets, one of which has not been accepted.
    daemon.stats_when(|stats| stats["events"] == 5000);
    daemon.process.signal(Signal::STOP);
    writer.send_all([filler("x", 5000, 0)]);
    daemon.writer().send_all([filler("x", 5001, 0)]);
    daemon.process.signal(Signal::TERM);
    daemon.process.signal(Signal::CONT);

    assert_eq!(reader.read_up_to(5002, drop), 0);
    assert!(reader.try_next().is_none());
    daemon.process.finish().expect(0).saying("the drain time has passed");
    assert_eq!(fs::read_dir(daemon.dir()).unwrap().count(), 0);
}

#[test]
fn at_sigterm_a_slow_reader_does_not_keep_what_was_sent_from_the_others() {
    let mut daemon = Daemon::start("budget = '1MiB'\ndrain = '6s'\n[readers]\nsilence = '1h'");
    let (mut reader, _slow, mut writer) = (daemon.reader(), daemon.reader(), daemon.writer());
    std::thread::scope(|threads| {
        let frames = (0..).map(|number| frame(&filler("x", number, 1000), Framing::Bare));
        let sent =
            threads.spawn(move || frames.take_while(|it| writer.0.write_all(it).is_ok()).count());
        let received = threads.spawn(move || std::iter::from_fn(|| reader.try_next()).count());
        daemon.stats_when(|stats| stats["held_s"].as_f64() > Some(0.5));
        daemon.process.signal(Signal::TERM);
        assert_eq!(sent.join().unwrap(), received.join().unwrap());
    });
    daemon.process.finish().expect(0);
}

#[test]
fn systemd_is_told_when_it_is_ready_alive_and_stopping() {
    let home = TempDir::new().unwrap();
    let systemd = UnixDatagram::bind(home.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" daemon --json", env!("CARGO_BIN_EXE_tagbus")]);
    command.env("XDG_RUNTIME_DIR", home.path()).env("WATCHDOG_USEC", "30000000");
    let mut daemon = Process::start(command.env("NOTIFY_SOCKET", home.path().join("notify")));
    let told = || {
        let mut message = [0; 100];
        let len = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).trim().to_owned()
    };
    assert_eq!(told(), "READY=1");
    assert!(home.path().join("tagbus").join(PULL_SOCKET).exists());
    assert_eq!(told(), "WATCHDOG=1");
    daemon.signal(Signal::HUP);
    daemon.await_stderr("started with no --config");
    daemon.signal(Signal::TERM);
    while told() != "STOPPING=1" {}
    let log = daemon.finish().expect(0).stderr;
    let first: serde_json::Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    assert_eq!(first["message"], "listening");
}

#[test]
fn a_master_with_ipv6_finds_its_ports_at_either_loopback_address() {
    let (home, ports) =
        (TempDir::new().unwrap(), [crate::rig::free_port(), crate::rig::free_port()]);
    let user =
        String::from_utf8(std::process::Command::new("id").arg("-un").output().unwrap().stdout)
            .unwrap();
    let master = serde_json::json!({"root_dir": home.path(), "user": user.trim(), "ipc_mode": "tcp", "ipv6": true,
        "tcp_master_pub_port": ports[0], "tcp_master_pull_port": ports[1]});
    std::fs::write(home.path().join("master"), master.to_string()).unwrap();
    let args = ["daemon", "-c", home.path().to_str().unwrap(), "--salt-version", "3008.4"];
    let daemon = Process::start(&mut crate::rig::tagbus(home.path(), &args));
    daemon.await_stderr("listening");
    for host in ["::1", "127.0.0.1"] {
        let has_address = std::net::TcpListener::bind((host, 0)).is_ok();
        assert_eq!(
            ports.map(|port| std::net::TcpStream::connect((host, port)).is_ok()),
            [has_address; 2]
        );
    }
}
