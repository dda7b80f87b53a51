//! The three publishers, each behind the same few calls.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use tagbus_salt::internal::{PUB_SOCKET, PULL_SOCKET};
use tagbus_salt::{Data, Event, Framing, encode};
use tempfile::TempDir;

const SALT_RELEASE: &str = "3006.29";
const TAG: &str = "salt/job/20260229133705123456/ret/web-1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Tagbus,
    Nats,
    Salt,
}

pub struct Server {
    kind: Kind,
    child: Child,
    dir: TempDir,
    port: u16,
}

pub fn build_tagbus() {
    let built =
        Command::new(env!("CARGO")).args(["build", "-q", "--release", "-p", "tagbus"]).status();
    assert!(built.unwrap().success());
}

impl Server {
    pub fn start(kind: Kind) -> Self {
        let dir = TempDir::new().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command;
        match kind {
            Kind::Tagbus => {
                command =
                    Command::new(std::env::current_exe().unwrap().with_file_name("../tagbus"));
                command
                    .args(["daemon", "--salt-version", SALT_RELEASE, "--sock-dir"])
                    .arg(dir.path());
            }
            Kind::Nats => {
                // Its pings would be counted as events, and go unanswered.
                fs::write(dir.path().join("conf"), "ping_interval: '1h'").unwrap();
                command = Command::new("nats-server");
                command
                    .args(["-a", "127.0.0.1", "-p", &port.to_string(), "-c"])
                    .arg(dir.path().join("conf"));
            }
            Kind::Salt => {
                let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
                let root = above.find(|dir| dir.join(".ci").is_dir()).unwrap();
                let venv =
                    Command::new(root.join(".ci/install-salt")).arg(SALT_RELEASE).output().unwrap();
                assert!(venv.status.success(), "{venv:?}");
                command = Command::new(format!(
                    "{}/bin/python",
                    String::from_utf8_lossy(&venv.stdout).trim()
                ));
                command.arg(root.join("benches/publishers/salt_publisher.py")).arg(dir.path());
            }
        }
        let child = command
            .stderr(Stdio::null())
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let mut server = Self { kind, child, dir, port };
        while server.try_connect(PULL_SOCKET).is_none() {
            assert!(server.child.try_wait().unwrap().is_none(), "{command:?} has exited");
            sleep(Duration::from_millis(50));
        }
        server
    }

    fn try_connect(&self, socket: &str) -> Option<File> {
        let socket: OwnedFd = match self.kind {
            Kind::Nats => TcpStream::connect(("127.0.0.1", self.port))
                .ok()
                .inspect(|it| it.set_nodelay(true).unwrap())?
                .into(),
            _ => UnixStream::connect(self.dir.path().join(socket)).ok()?.into(),
        };
        Some(socket.into())
    }

    fn connect(&self, socket: &str, nats_line: &str) -> File {
        let mut socket = self.try_connect(socket).unwrap();
        if self.kind == Kind::Nats {
            write!(socket, "CONNECT {{\"verbose\":false}}\r\n{nats_line}PING\r\n").unwrap();
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap() == "PONG");
        }
        socket
    }

    #[allow(dead_code, reason = "one of the two benchmarks needs it")]
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn writer(&self) -> File {
        self.connect(PULL_SOCKET, "")
    }

    pub fn subscriber(&self) -> File {
        self.connect(PUB_SOCKET, "SUB > 1\r\n")
    }

    /// What a writer sends for an event with `len` bytes of tag and data, and how many bytes
    /// a subscriber gets for it.
    pub fn message(&self, len: usize) -> (Vec<u8>, usize) {
        // A map of one string, which takes about ten bytes itself.
        self.message_with(&"x".repeat(len - TAG.len() - 10))
    }

    pub fn message_with(&self, text: &str) -> (Vec<u8>, usize) {
        let data = Data::from_serde(&serde_json::json!({"return": text}));
        let mut bytes = Vec::new();
        if self.kind == Kind::Nats {
            let data = data.as_msgpack();
            write!(bytes, "PUB {} {}\r\n", TAG.replace('/', "."), data.len()).unwrap();
            bytes.extend([data, b"\r\n"].concat());
            let received = bytes.len() + " 1".len();
            return (bytes, received);
        }
        encode(&Event::new(TAG, data), Framing::Prefixed, &mut bytes).unwrap();
        let received = bytes.len();
        (bytes, received)
    }

    /// In user and kernel mode, over all its threads.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let nanos = threads.filter_map(|thread| {
            fs::read_to_string(thread.ok()?.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()
        });
        Duration::from_nanos(nanos.sum())
    }

    /// `VmRSS`, or its peak `VmHWM`.
    pub fn memory_mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
