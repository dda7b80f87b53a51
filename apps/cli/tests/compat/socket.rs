//! The daemon's own socket, with one side played from a fixture.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};

use serde_json::Value;
use tagbus_compat::{assert_keeps, bytes, transcript};

use crate::rig::{Daemon, PATIENCE, Process, tagbus, until};

struct Peer(BufReader<UnixStream>);

impl Peer {
    fn new(socket: UnixStream) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    #[track_caller]
    fn play(&mut self, step: &str, text: &str) {
        match step {
            "asks" | "answers" => writeln!(self.0.get_mut(), "{text}").unwrap(),
            "sends" => self.0.get_mut().write_all(&bytes(text)).unwrap(),
            "ends" => self.0.get_ref().shutdown(Shutdown::Write).unwrap(),
            "reads" => {
                assert_keeps(&json(&(&mut self.0).lines().next().unwrap().unwrap()), &json(text))
            }
            "gets" => {
                let mut got = bytes(text);
                self.0.read_exact(&mut got).unwrap();
                assert_eq!(got, bytes(text));
            }
            _ => panic!("no step {step}"),
        }
    }
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_client_of_0_1_is_served() {
    let (daemon, mut client) = (Daemon::start(""), None);
    for (step, text) in transcript("0.1/socket-client.txt") {
        if step == "asks" {
            client = Some(Peer::new(UnixStream::connect(daemon.dir().join("tagbus.ipc")).unwrap()));
        }
        client.as_mut().unwrap().play(&step, &text);
    }
}

#[test]
fn a_daemon_of_0_1_is_understood() {
    let home = tempfile::tempdir().unwrap();
    let door = UnixListener::bind(home.path().join("tagbus.ipc")).unwrap();
    let mut command = tagbus(home.path(), &["listen", "a/*", "--json", "--sock-dir", "."]);
    let listener = Process::start(command.current_dir(&home));
    let (mut daemon, mut printed) = (Peer::new(door.accept().unwrap().0), 0);
    for (step, text) in transcript("0.1/socket-daemon.txt") {
        match step.as_str() {
            "warns" => listener.await_stderr(&text),
            "prints" => {
                until("it prints an event", || listener.stdout().matches('\n').count() > printed);
                assert_keeps(&json(listener.stdout().lines().nth(printed).unwrap()), &json(&text));
                printed += 1;
            }
            _ => daemon.play(&step, &text),
        }
    }
}
