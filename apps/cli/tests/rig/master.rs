//! A master's request port, quick enough for 100,000 jobs. Its events go to a real daemon.
//!
//! The minions `web-1` and `web-2` return at once, and `web-9` is down. The password is `sesame`.
//! `brief` gets tokens that last three seconds, and `guest` may run nothing. The runner `never.ends`
//! does not, and nor does a check of the password `slow`.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::SystemTime;

use serde_json::{Value, json};
use tagbus_salt::Data;
use tagbus_tokio::Pattern;

use super::{Daemon, Writer};

const MINIONS: [&str; 3] = ["web-1", "web-2", "web-9"];

pub struct SimulatedMaster {
    pub state: Arc<Mutex<State>>,
    port: u16,
    running: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

pub struct State {
    pub tokens: HashMap<String, Value>,
    /// The latest requests.
    pub loads: VecDeque<Value>,
    /// Whether a job may come with the root key, as a rule's does and a user's never may.
    pub takes_key: bool,
    sock_dir: PathBuf,
    bus: Option<Writer>,
    serial: u64,
}

impl SimulatedMaster {
    /// Its config is in the directory `salt` of the daemon's home.
    pub fn start(daemon: &Daemon, mut config: Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, dir) = (listener.local_addr().unwrap().port(), daemon.home.path().join("salt"));
        config["sock_dir"] = json!(daemon.dir());
        config["ret_port"] = json!(port);
        config["cachedir"] = json!(dir);
        config["external_auth"] =
            json!({"sharedsecret": {"alice": [".*", "@runner"], "*": [{"web-1": ["test.ping"]}]}});
        std::fs::create_dir(&dir).unwrap();
        std::fs::write(dir.join("master"), config.to_string()).unwrap();
        // For a gateway that wrongly looks for it to find.
        std::fs::write(dir.join(".root_key"), "the root key").unwrap();
        let (tokens, loads, bus, serial) = Default::default();
        let state = Arc::new(Mutex::new(State {
            tokens,
            loads,
            takes_key: false,
            sock_dir: daemon.dir(),
            bus,
            serial,
        }));
        let mut master = Self { state, port, running: None };
        master.serve(listener);
        master
    }

    pub fn stop(&mut self) {
        if let Some((is_stopping, thread)) = self.running.take() {
            is_stopping.store(true, SeqCst);
            _ = TcpStream::connect(("127.0.0.1", self.port));
            _ = thread.join();
        }
    }

    pub fn restart(&mut self) {
        self.serve(TcpListener::bind(("127.0.0.1", self.port)).unwrap());
    }

    fn serve(&mut self, listener: TcpListener) {
        let (state, is_stopping) = (self.state.clone(), Arc::new(AtomicBool::new(false)));
        let flag = is_stopping.clone();
        let thread = std::thread::spawn(move || {
            for socket in listener.incoming().take_while(|_| !flag.load(SeqCst)) {
                let state = state.clone();
                std::thread::spawn(move || converse(socket?, &state));
            }
        });
        self.running = Some((is_stopping, thread));
    }

    pub fn last_load(&self) -> Value {
        self.state.lock().unwrap().loads.back().cloned().unwrap_or_default()
    }
}

impl Drop for SimulatedMaster {
    fn drop(&mut self) {
        self.stop();
    }
}

/// ZMTP 3.0, as a ROUTER.
fn converse(mut socket: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let greeting = [&b"\xff\0\0\0\0\0\0\0\x01\x7f\x03\x00NULL"[..], &[0; 48]].concat();
    socket.set_nodelay(true)?;
    socket.write_all(
        &[&greeting, &b"\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06ROUTER"[..]].concat(),
    )?;
    let mut input = io::BufReader::new(&socket);
    input.read_exact(&mut [0; 64])?;
    loop {
        let (mut flags, mut len) = ([0], [0; 8]);
        input.read_exact(&mut flags)?;
        input.read_exact(&mut len[if flags[0] & 2 == 0 { 7 } else { 0 }..])?;
        let mut frame = vec![0; usize::from_be_bytes(len)];
        input.read_exact(&mut frame)?;
        if flags[0] & 5 == 0 {
            let load = serde_json::to_value(Data::from_msgpack(frame))?["load"].take();
            if load["password"] == "slow" {
                state.lock().unwrap().loads.push_back(load);
                continue;
            }
            let reply = Data::from_serde(&state.lock().unwrap().answer(load)).into_msgpack();
            (&socket).write_all(&[&[1, 0, 2][..], &reply.len().to_be_bytes(), &reply].concat())?;
        }
    }
}

impl State {
    fn answer(&mut self, load: Value) -> Value {
        self.loads.push_back(load.clone());
        if self.loads.len() > 100 {
            self.loads.pop_front();
        }
        self.serial += 1;
        let credentials = if load["cmd"] == "publish" { &load["kwargs"] } else { &load };
        let user = match credentials["token"].as_str() {
            Some(token) => self.tokens.get(token).and_then(|token| token["name"].as_str()),
            None if self.takes_key && load["key"] == "the root key" => Some("root"),
            None => {
                credentials["username"].as_str().filter(|_| credentials["password"] == "sesame")
            }
        };
        let refusal = |name| json!({"error": {"name": name, "message": "no"}});
        match (load["cmd"].as_str().unwrap(), user.map(String::from).as_deref()) {
            ("get_token", _) => {
                self.tokens.get(load["token"].as_str().unwrap()).cloned().unwrap_or(json!({}))
            }
            ("mk_token", None) => json!(""),
            ("mk_token", Some(name)) => self.make_token(name),
            (_, None) => refusal("AuthenticationError"),
            (_, Some("guest")) => {
                self.fire(
                    &format!("salt/job/{}/error", load["jid"].as_str().unwrap_or("0")),
                    load.clone(),
                );
                refusal("AuthorizationError")
            }
            ("publish", _) => self.publish(&load),
            _ => {
                let tag = format!("salt/run/{}", self.serial);
                self.fire(
                    &format!("{tag}/new"),
                    json!({"fun": format!("runner.{}", load["fun"].as_str().unwrap())}),
                );
                if load["fun"] != "never.ends" {
                    self.fire(
                        &format!("{tag}/ret"),
                        json!({"return": load["kwarg"], "success": true}),
                    );
                }
                json!({"tag": tag, "jid": self.serial.to_string()})
            }
        }
    }

    fn make_token(&mut self, name: &str) -> Value {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let (token, life) =
            (format!("{:a>64x}", self.serial), if name == "brief" { 3.0 } else { 3600.0 });
        let made = json!({"token": token, "start": now, "expire": now + life, "name": name, "eauth": "sharedsecret"});
        self.tokens.insert(token, made.clone());
        made
    }

    fn publish(&mut self, load: &Value) -> Value {
        let is_target = |id: &&str| match &load["tgt"] {
            Value::Array(ids) => ids.contains(&json!(id)),
            glob => Pattern::glob(glob.as_str().unwrap()).matches(id),
        };
        let (jid, minions) =
            (load["jid"].as_str().unwrap(), Vec::from_iter(MINIONS.into_iter().filter(is_target)));
        if minions.is_empty() {
            return json!({"load": {"jid": null, "minions": [], "error": "nobody"}});
        }
        self.fire(
            &format!("salt/job/{jid}/new"),
            json!({"jid": jid, "fun": load["fun"], "minions": minions}),
        );
        for id in minions.iter().filter(|&&id| id != "web-9") {
            let value = match load["fun"].as_str() {
                Some("grains.items") => json!({"id": id, "path": "x".repeat(2000)}),
                _ => load["arg"].clone(),
            };
            self.fire(
                &format!("salt/job/{jid}/ret/{id}"),
                json!({"id": id, "return": value, "retcode": 0}),
            );
        }
        json!({"load": {"jid": jid, "minions": minions, "missing": []}})
    }

    fn fire(&mut self, tag: &str, data: Value) {
        self.bus.get_or_insert_with(|| Writer::connect(&self.sock_dir)).send(tag, data);
    }
}
