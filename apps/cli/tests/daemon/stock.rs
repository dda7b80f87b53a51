//! The commands, against stand-ins for publishers that misbehave as a real one cannot be made to.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::thread;

use serde_json::json;
use tagbus_salt::Framing;
use tagbus_salt::internal::{PUB_SOCKET, PULL_SOCKET};
use tempfile::TempDir;

use crate::rig::{Process, event, filler, frame, tagbus};

struct Sockets {
    dir: TempDir,
    readers: UnixListener,
    writers: UnixListener,
}

impl Sockets {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let [readers, writers] =
            [PUB_SOCKET, PULL_SOCKET].map(|it| UnixListener::bind(dir.path().join(it)).unwrap());
        Self { dir, readers, writers }
    }

    fn start(&self, args: &[&str]) -> Process {
        Process::start(
            tagbus(self.dir.path(), args).args(["--sock-dir", "."]).current_dir(&self.dir),
        )
    }

    fn next_writers_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.writers.accept().unwrap().0.read_to_end(&mut bytes).unwrap();
        bytes
    }
}

#[test]
fn fire_fails_if_its_event_never_shows() {
    let bus = Sockets::new();
    let mut firing = bus.start(&["fire", "x", "--timeout", "500ms"]);
    let [first, second] = [(); 2].map(|()| bus.next_writers_bytes());
    assert_eq!(first, second[4..], "it tries each framing once");
    firing.finish().expect(2).saying("did not appear on the bus");
}

#[test]
fn fire_fails_if_a_late_echo_has_misled_it_about_the_framing() {
    let bus = Sockets::new();
    let two = ["a", "b"].map(|tag| frame(&event(tag, json!({})), Framing::Bare));
    std::fs::write(bus.dir.path().join("two"), two.concat()).unwrap();
    let mut firing = bus.start(&["fire", "--from", "two", "--timeout", "2s"]);
    let mut reader = bus.readers.accept().unwrap().0;
    let [bare, _prefixed] = [(); 2].map(|()| bus.next_writers_bytes());
    reader.write_all(&bare).unwrap();
    bus.next_writers_bytes();
    firing.finish().expect(2).saying("did not appear on the bus");
}

#[test]
fn firing_at_a_bus_that_has_stopped_reading_fails_in_bounded_memory() {
    let bus = Sockets::new();
    let file = frame(&filler("x", 0, 1 << 20), Framing::Bare).repeat(100);
    std::fs::write(bus.dir.path().join("many"), file).unwrap();
    let mut firing = bus.start(&["fire", "--from", "many", "--timeout", "2s"]);
    let mut reader = bus.readers.accept().unwrap().0;
    reader.write_all(&bus.next_writers_bytes()).unwrap();
    thread::sleep(std::time::Duration::from_millis(500));
    assert!(firing.peak_memory() < 40 * crate::MIB);
    firing.finish().expect(2).saying("only the first 0 events");
}

#[test]
fn a_listener_follows_a_stock_publisher_into_another_framing() {
    let bus = Sockets::new();
    let mut listener = bus.start(&["listen", "--count", "2"]);
    for (tag, framing) in [("old", Framing::Bare), ("new", Framing::Prefixed)] {
        let frame = frame(&event(tag, json!({})), framing);
        // The second frame is cut short.
        bus.readers.accept().unwrap().0.write_all(&[&frame[..], &frame[..9]].concat()).unwrap();
    }
    assert_eq!(listener.finish().expect(0).saying("gap").stdout, "old\t{}\nnew\t{}\n");
}

#[test]
fn without_history_a_minion_is_missing_only_if_the_job_was_seen_to_start() {
    for (is_announced, silent) in [(true, "missing"), (false, "unknown")] {
        let bus = Sockets::new();
        let mut gather =
            bus.start(&["gather", "7", "--minions", "a,b", "--timeout", "1s", "--json"]);
        let mut socket = bus.readers.accept().unwrap().0;
        for tag in
            ["salt/job/7/new", "salt/job/7/ret/a"].into_iter().skip(usize::from(!is_announced))
        {
            socket.write_all(&frame(&event(tag, json!({})), Framing::Bare)).unwrap();
        }
        assert_eq!(gather.finish().expect(1).last_json()[silent], json!(["b"]));
    }
}

#[test]
fn stats_recommend_a_budget_that_follows_the_traffic() {
    let bus = Sockets::new();
    let mut stats = bus.start(&["stats", "--json", "--sample", "2s"]);
    let mut socket = bus.readers.accept().unwrap().0;
    socket.write_all(&frame(&filler("big", 0, 20 << 20), Framing::Bare)).unwrap();
    let stats = stats.finish().expect(0).last_json();
    assert_eq!(
        (&stats["recommended_budget_bytes"], &stats["tags"][0]["tag"]),
        (&json!(256 << 20), &json!("big"))
    );
    assert!(stats["pools"]["waits"]["capacity"].is_u64());
}
