//! Processes, a daemon, a gateway, and their protocols spoken by hand.

#![allow(dead_code, unused_imports, reason = "each test crate uses a part of it")]

mod gateway;
pub mod http;
mod master;
pub mod nats;
mod process;
mod relay;
mod websocket;
mod wire;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use tagbus_salt::internal::native;
use tempfile::TempDir;

pub use self::gateway::{Gateway, TOKEN};
pub use self::master::SimulatedMaster;
pub use self::process::{Finished, Process};
pub use self::relay::{Flow, Relay};
pub use self::wire::{Reader, Writer, event, filler, frame, number_of};

/// Far longer than anything should take.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(2));
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = Duration::from_millis(100).min(pause * 2);
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn binary() -> PathBuf {
    env!("CARGO_BIN_EXE_tagbus").into()
}

/// The binary, kept from any Salt or daemon that the machine has.
pub fn tagbus(home: &Path, args: &[&str]) -> Command {
    tagbus_at(&binary(), home, args)
}

pub fn tagbus_at(binary: &Path, home: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(binary);
    command.args(args).env("XDG_RUNTIME_DIR", home).env("SALT_MASTER_CONFIG", "/dev/null");
    command.env_remove("TAGBUS_SOCK_DIR").env_remove("TAGBUS_TOKEN").env_remove("NOTIFY_SOCKET");
    command
}

/// On a busy machine any test's traffic may last long enough to be reported as a storm, among the
/// events that the test is counting.
fn without_storms(config: &str) -> String {
    const TABLE: &str = "[reactor]\n";
    match config.split_once(TABLE) {
        _ if config.contains("storm_") => config.into(),
        Some((before, after)) => format!("{before}{TABLE}storm_rate = 'off'\n{after}"),
        None => format!("{config}\n{TABLE}storm_rate = 'off'\n"),
    }
}

/// A daemon's stats, straight from its socket, which is quick enough to be asked in a loop.
pub fn usage_in(dir: &Path) -> Value {
    let mut socket = UnixStream::connect(dir.join(native::SOCKET)).unwrap();
    socket.write_all(&native::write_line(Ok(&native::Request::Stats))).unwrap();
    let line = BufReader::new(socket).lines().nth(1).unwrap().unwrap();
    serde_json::from_str(&line).unwrap()
}

/// A stand-alone daemon, in a runtime directory of its own.
pub struct Daemon {
    pub process: Process,
    pub home: TempDir,
}

impl Daemon {
    pub fn start(config: &str) -> Self {
        Self::start_with(config, |_| ())
    }

    pub fn start_with(config: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let home = TempDir::new().unwrap();
        std::fs::write(home.path().join("tagbus.toml"), without_storms(config)).unwrap();
        Self { process: Self::spawn(home.path(), adjust), home }
    }

    fn spawn(home: &Path, adjust: impl FnOnce(&mut Command)) -> Process {
        let mut command = tagbus(home, &["daemon", "--config", "tagbus.toml"]);
        adjust(command.current_dir(home));
        let mut process = Process::start(&mut command);
        until("the daemon listens", || {
            assert!(!process.has_exited());
            process.stderr().contains("listening")
        });
        process
    }

    pub fn kill_and_restart(&mut self) {
        self.process.kill();
        self.process = Self::spawn(self.home.path(), |_| ());
    }

    pub fn stop(&mut self) {
        self.process.signal(rustix::process::Signal::TERM);
        self.process.finish().expect(0);
    }

    /// Puts a file in its home, all at once.
    pub fn write(&self, name: &str, text: &str) {
        let draft = self.home.path().join("draft");
        std::fs::write(&draft, text).unwrap();
        std::fs::rename(draft, self.home.path().join(name)).unwrap();
    }

    /// Returns the reactor's stats, once it has taken the config or refused it.
    pub fn reload(&self, config: &str) -> Value {
        let count =
            |stats: &Value| ["reloads", "bad_reloads"].map(|it| stats[it].as_u64().unwrap_or(0));
        let before = count(&self.reactor());
        self.write("tagbus.toml", &without_storms(config));
        self.process.signal(rustix::process::Signal::HUP);
        self.reactor_when(|stats| count(stats) != before)
    }

    pub fn reactor(&self) -> Value {
        self.usage()["reactor"].take()
    }

    pub fn usage(&self) -> Value {
        usage_in(&self.dir())
    }

    #[track_caller]
    pub fn nats_when(&self, as_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut stats = Value::Null;
        until("the bridge's stats are as wanted", || {
            stats = self.usage()["nats"].take();
            as_wanted(&stats)
        });
        stats
    }

    #[track_caller]
    pub fn reactor_when(&self, as_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut stats = Value::Null;
        until("the reactor's stats are as wanted", || {
            stats = self.reactor();
            as_wanted(&stats)
        });
        stats
    }

    pub fn dir(&self) -> PathBuf {
        self.home.path().join("tagbus")
    }

    pub fn reader(&self) -> Reader {
        Reader::connect(&self.dir())
    }

    pub fn writer(&self) -> Writer {
        Writer::connect(&self.dir())
    }

    pub fn command(&self, args: &[&str]) -> Command {
        tagbus(self.home.path(), args)
    }

    pub fn run(&self, args: &[&str]) -> Finished {
        Process::start(&mut self.command(args)).finish()
    }

    /// Starts a command that subscribes, and returns once it has.
    pub fn subscribe(&self, args: &[&str]) -> Process {
        let process = Process::start(&mut self.command(args));
        self.stats_when(|stats| {
            let mut clients = stats["clients"].as_array().unwrap().iter();
            clients.any(|client| client["pid"] == process.id() && client["role"] == "reader")
        });
        process
    }

    pub fn stats(&self) -> Value {
        self.run(&["stats", "--json"]).expect(0).json().remove(0)
    }

    #[track_caller]
    pub fn stats_when(&self, as_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut stats = Value::Null;
        until("the stats are as wanted", || {
            stats = self.stats();
            as_wanted(&stats)
        });
        stats
    }

    /// Waits until it holds nothing but history, the scope for frames, and that of the client that asks.
    pub fn await_idle(&self) {
        self.stats_when(|stats| {
            let used = |pool: &str| stats["pools"][pool]["used"].as_u64().unwrap();
            ["waits", "subscriptions", "patterns", "queue_entries"].map(used) == [0; 4]
                && (used("scopes"), used("event_bytes")) == (2, used("history_bytes"))
        });
    }
}
