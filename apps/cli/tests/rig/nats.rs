//! Real NATS servers on loopback, and their protocol spoken by hand.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PATIENCE, Process, free_port, until};

pub struct Server {
    pub port: u16,
    pub process: Process,
    dir: TempDir,
}

impl Server {
    /// With JetStream, and `settings` in the server's own syntax.
    pub fn start(settings: &str) -> Self {
        Self::start_on(free_port(), &format!("jetstream {{ store_dir: store }}\n{settings}"))
    }

    pub fn start_on(port: u16, settings: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let config = format!("listen: \"127.0.0.1:{port}\"\n{settings}\n");
        std::fs::write(dir.path().join("nats.conf"), config).unwrap();
        Self { port, process: Self::spawn(&dir), dir }
    }

    /// Three, named `n0` to `n2`. They do not tell clients of each other, so that a client that is
    /// cut off stays so.
    pub fn cluster() -> [Self; 3] {
        let ports = [(); 3].map(|()| free_port());
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}"));
        let servers = [0, 1, 2].map(|number| {
            let listen = format!("listen: \"127.0.0.1:{}\"", ports[number]);
            let cluster = format!("name: lab, {listen}, routes: {routes:?}, no_advertise: true");
            Self::start(&format!("server_name: n{number}\ncluster {{ {cluster} }}"))
        });
        until("the cluster has a leader", || {
            servers
                .iter()
                .any(|it| it.process.stderr().contains("new JetStream cluster metadata leader"))
        });
        servers
    }

    /// `NATS_SERVER` names another release to test with.
    fn spawn(dir: &TempDir) -> Process {
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command =
            Command::new(std::env::var("NATS_SERVER").unwrap_or("nats-server".into()));
        let mut process =
            Process::start(command.args(["-c", "nats.conf"]).env("PATH", path).current_dir(dir));
        until("the server is ready", || {
            assert!(!process.has_exited());
            process.stderr().contains("Server is ready")
        });
        process
    }

    /// Stops it, and runs a shell command in its directory, where its data is in `store`.
    pub fn stop_and(&mut self, command: &str) {
        self.process.signal(rustix::process::Signal::INT);
        self.process.finish();
        Process::start(Command::new("sh").args(["-c", command]).current_dir(&self.dir))
            .finish()
            .expect(0);
    }

    /// With what it had stored.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Self::spawn(&self.dir);
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn client(&self) -> Client {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut client = Client { socket: BufReader::new(socket), info: Value::Null };
        client.info = serde_json::from_str(&client.line().unwrap()["INFO ".len()..]).unwrap();
        client.say(b"CONNECT {\"verbose\":false,\"headers\":true}\r\n");
        client
    }

    /// Calls JetStream, until it answers.
    pub fn call(&self, name: &str, body: Value) -> Value {
        let mut answer = None;
        until("JetStream answers", || {
            let (mut client, inbox) = (self.client(), format!("_INBOX.{}", fastrand::u64(..)));
            client.subscribe(&inbox);
            client.publish(&format!("$JS.API.{name} {inbox}"), "", body.to_string().as_bytes());
            client.socket.get_ref().set_read_timeout(Some(Duration::from_secs(3))).unwrap();
            answer = client.try_next().map(|it| serde_json::from_slice::<Value>(&it.body).unwrap());
            answer.as_ref().is_some_and(|answer| answer["error"]["code"] != 503)
        });
        answer.unwrap()
    }

    pub fn stream_of(&self, site: &str) -> Value {
        self.call(&format!("STREAM.INFO.tagbus_v1_{site}"), json!({}))
    }
}

pub struct Client {
    socket: BufReader<TcpStream>,
    pub info: Value,
}

#[derive(Debug)]
pub struct Message {
    pub subject: String,
    pub headers: String,
    pub body: Vec<u8>,
}

impl Client {
    fn say(&mut self, bytes: &[u8]) {
        self.socket.get_mut().write_all(bytes).unwrap();
    }

    fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.socket.read_line(&mut line).ok().filter(|&len| len > 0).map(|_| line)
    }

    /// Returns once the server has it.
    pub fn subscribe(&mut self, subject: &str) {
        self.say(format!("SUB {subject} {}\r\nPING\r\n", fastrand::u32(..)).as_bytes());
        while !self.line().unwrap().starts_with("PONG") {}
    }

    /// Each of the `headers` ends with CRLF.
    pub fn publish(&mut self, subject: &str, headers: &str, body: &[u8]) {
        let head = format!("NATS/1.0\r\n{headers}\r\n");
        let line = format!("HPUB {subject} {} {}\r\n{head}", head.len(), head.len() + body.len());
        self.say(&[line.as_bytes(), body, b"\r\n"].concat());
    }

    pub fn next(&mut self) -> Message {
        self.try_next().expect("a message")
    }

    fn try_next(&mut self) -> Option<Message> {
        loop {
            let line = self.line()?;
            let words = Vec::from_iter(line.split_whitespace());
            let from_end = |place: usize| words[words.len() - place].parse::<usize>().unwrap();
            let (head_len, len) = match words[0] {
                "MSG" => (0, from_end(1)),
                "HMSG" => (from_end(2), from_end(1)),
                "PING" => {
                    self.say(b"PONG\r\n");
                    continue;
                }
                _ => continue,
            };
            let mut bytes = vec![0; len + 2];
            self.socket.read_exact(&mut bytes).ok()?;
            let headers = String::from_utf8(bytes[..head_len].into()).unwrap();
            return Some(Message {
                subject: words[1].into(),
                headers,
                body: bytes[head_len..len].into(),
            });
        }
    }
}
