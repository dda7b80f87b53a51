//! A running gateway, and the run that shows it does not leak.

use std::process::Command;

use serde_json::{Value, json};

use super::http::Client;
use super::{Daemon, Process, until};

pub const TOKEN: &str = "a-token-with-full-access";

pub struct Gateway {
    pub process: Process,
    /// One with no token, and one with [`TOKEN`].
    pub stranger: Client,
    pub admin: Client,
}

impl Gateway {
    pub fn on(daemon: &Daemon, config: &str) -> Self {
        std::fs::write(daemon.home.path().join("gateway.toml"), config).unwrap();
        let mut command = daemon.command(&["gateway", "--listen", "0", "--config", "gateway.toml"]);
        Self::start(command.current_dir(daemon.home.path()).env("TAGBUS_TOKEN", TOKEN))
    }

    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::start(command);
        let mut port = None;
        until("the gateway is ready", || {
            assert!(!process.has_exited());
            let log = process.stderr();
            let url = log.split_once("the gateway is ready").and_then(|it| it.1.split('"').nth(1));
            port = url.and_then(|url| url.rsplit(':').next()?.parse().ok());
            port.is_some()
        });
        let stranger = Client::new(port.unwrap());
        Self { process, admin: stranger.with_token(TOKEN), stranger }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.admin.port)
    }

    pub fn log_in(&self, username: &str) -> String {
        let login = json!({"username": username, "password": "sesame", "eauth": "sharedsecret"});
        self.stranger.post("/login", login).json()["return"][0]["token"].as_str().unwrap().into()
    }

    pub fn stats(&self) -> Value {
        self.admin.get("/stats").json()["gateway"].take()
    }

    #[track_caller]
    pub fn await_used(&self, pool: &str, used: usize) {
        until(&format!("{used} {pool} are used"), || self.stats()["pools"][pool]["used"] == used);
    }

    #[track_caller]
    pub fn await_events(&self, events: u64) {
        until("the gateway has the events", || self.stats()["events"].as_u64() >= Some(events));
    }

    #[track_caller]
    pub fn await_health(&self, status: u16) {
        until(&format!("/healthz is {status}"), || self.stranger.get("/healthz").status == status);
    }

    /// Each pool's use, less what history holds.
    pub fn holdings(&self) -> Value {
        let pools = self.stats()["pools"].take();
        let used = |pool: &str| pools[pool]["used"].as_u64().unwrap();
        let held = pools.as_object().unwrap().keys().map(|pool| match pool.as_str() {
            "events" | "history_events" => (pool, used(pool) - used("history_events")),
            "event_bytes" | "history_bytes" => (pool, used(pool) - used("history_bytes")),
            _ => (pool, used(pool)),
        });
        held.map(|(pool, used)| (pool.clone(), used)).collect()
    }

    /// Waits until it holds no request's wait, stream or connection but for that of `/stats`.
    #[track_caller]
    pub fn await_idle(&self) -> Value {
        let mut holdings = Value::Null;
        until("the gateway is idle", || {
            holdings = self.holdings();
            let idle = ["waits", "subscriptions", "patterns", "events", "buffer_bytes"];
            idle.iter().all(|pool| holdings[pool] == 0) && holdings["connections"] == 1
        });
        holdings
    }

    /// Calls `/minions` from four threads. Every third call is for `silent` too, and is dropped
    /// once its first return has come.
    pub fn call_minions(&self, user: &Client, calls: usize, answering: &str, silent: &str) {
        let streaming = user.with("Accept", "application/x-ndjson");
        let call = |number: usize| match number % 3 {
            0 => {
                let mut reply = streaming.get(&format!("/minions/{silent}")).expect(200);
                let first = reply.line().unwrap();
                assert!(first["data"]["return"].is_object(), "call {number}: {first}");
            }
            _ => {
                let reply = user.get(&format!("/minions/{answering}")).json();
                assert!(reply["return"][0][answering].is_object(), "call {number}: {reply}");
            }
        };
        std::thread::scope(|threads| {
            for first in 0..4 {
                threads.spawn(move || (first..calls).step_by(4).for_each(call));
            }
        });
    }

    /// Has `make_calls` make ten rounds of calls, and returns the memory that they added.
    ///
    /// A heap takes a step or two whenever more than ever is under way at once, which is a matter
    /// of timing. A leak adds to every round, so it is the middle round that must add little.
    pub fn assert_no_leak(&self, make_calls: impl Fn()) -> usize {
        let (at_rest, warm) = (self.await_idle(), self.process.anonymous_memory());
        let mut last = warm;
        let mut gains = [(); 10].map(|()| {
            make_calls();
            assert_eq!(self.await_idle(), at_rest);
            let before = std::mem::replace(&mut last, self.process.anonymous_memory());
            last.saturating_sub(before)
        });
        gains.sort_unstable();
        let grown = last.saturating_sub(warm);
        assert!(gains[5] < 100 << 10 && grown < 4 << 20, "the rounds added {gains:?} bytes");
        grown
    }
}
