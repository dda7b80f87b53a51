//! Headless Chromium, through chromedriver.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::http::Client;
use crate::rig::{Process, free_port, until};

pub const ENTER: char = '\u{e007}';
pub const TAB: char = '\u{e004}';

pub struct Browser {
    driver: Client,
    session: String,
    _process: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let process = Process::start(Command::new("chromedriver").arg(format!("--port={port}")));
        process.await_stdout("started successfully");
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server --disable-sync \
            --disable-background-networking --disable-component-update --window-size=1280,900 \
                     --blink-settings=primaryHoverType=2,availableHoverTypes=2";
        let mut args: Vec<_> = flags.split(' ').map(String::from).collect();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // The page must need no network, and the browser is given none.
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted =
            json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let driver = Client::new(port);
        let session =
            driver.post("/session", json!({"capabilities": {"alwaysMatch": wanted}})).json();
        let session = format!("/session/{}", session["value"]["sessionId"].as_str().unwrap());
        let browser = Self { driver, session, _process: process, _profile: profile };
        browser.command("url", json!({"url": url}));
        browser
    }

    #[track_caller]
    pub fn command(&self, path: &str, body: Value) -> Value {
        self.driver.post(&format!("{}/{path}", self.session), body).json()["value"].take()
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.command("goog/cdp/execute", json!({"cmd": command, "params": params}))
    }

    /// The bytes of its heap and the number of its nodes, after a collection.
    pub fn memory(&self) -> (u64, u64) {
        let ask = |command| self.devtools(command, json!({}));
        ask("HeapProfiler.collectGarbage");
        (
            ask("Runtime.getHeapUsage")["usedSize"].as_f64().unwrap() as u64,
            ask("Memory.getDOMCounters")["nodes"].as_u64().unwrap(),
        )
    }

    pub fn be_a_phone_at_night(&self) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": true}),
        );
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
        );
    }

    /// Opens the view that a URL names after its `#`, with the pointer out of the way.
    pub fn go(&self, place: &str) {
        self.point_at("h1");
        self.evaluate(&format!("location.hash = {place:?}"));
    }

    pub fn press(&self, key: char) {
        let actions = json!([{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}]);
        self.command(
            "actions",
            json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}),
        );
    }

    #[track_caller]
    pub fn point_at(&self, selector: &str) {
        self.element(selector);
        let origin = self.command("element", json!({"using": "css selector", "value": selector}));
        self.evaluate("scrollTo(0, 0)");
        let actions = json!([{"type": "pointerMove", "origin": origin, "x": 0, "y": 0}]);
        self.command(
            "actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }

    pub fn rows(&self, table: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll('{table} tbody tr').length"))
            .as_u64()
            .unwrap()
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        until(&format!("{selector} is shown"), || {
            self.evaluate(&format!("document.querySelector({selector:?})?.checkVisibility()"))
                == true
        });
        let found = self.command("element", json!({"using": "css selector", "value": selector}));
        format!("element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.command(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// Replaces what the field has.
    #[track_caller]
    pub fn type_in(&self, selector: &str, text: &str) {
        let element = self.element(selector);
        self.command(&format!("{element}/clear"), json!({}));
        self.command(&format!("{element}/value"), json!({"text": text}));
    }

    pub fn text(&self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({selector:?})?.innerText"));
        text.as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, text: &str) {
        until(&format!("{selector} shows {text:?}"), || self.text(selector).contains(text));
    }

    /// What the page's scripts and its policy have complained of.
    pub fn errors(&self) -> Vec<Value> {
        let log = self.command("se/log", json!({"type": "browser"}));
        let is_error = |entry: &&Value| entry["level"] == "SEVERE" && entry["source"] != "network";
        log.as_array().unwrap().iter().filter(is_error).cloned().collect()
    }

    /// Saves a picture in Cargo's directory for tests' files.
    pub fn screenshot(&self, name: &str) {
        let png = self.driver.get(&format!("{}/screenshot", self.session)).json();
        let png = data_encoding::BASE64.decode(png["value"].as_str().unwrap().as_bytes()).unwrap();
        std::fs::write(format!("{}/{name}.png", env!("CARGO_TARGET_TMPDIR")), png).unwrap();
    }
}
