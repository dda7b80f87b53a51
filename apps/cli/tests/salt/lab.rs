//! A real master and two minions on loopback, in a directory of their own.

use std::fs;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tagbus_salt::internal::PULL_SOCKET;
use tempfile::TempDir;

use crate::rig::{Finished, Process, binary, free_port, until};

pub const MINIONS: [&str; 2] = ["db-1", "web-1"];

/// Its scripts, and the state and reaction that the tests use.
pub const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/salt/files");

/// The venv of a release of Salt, or of `pepper`.
pub fn install(name: &str) -> PathBuf {
    let installer = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/install-salt");
    let installed = Command::new(installer).arg(name).output().unwrap();
    assert!(installed.status.success(), "{installed:?}");
    String::from_utf8(installed.stdout).unwrap().trim().into()
}

pub struct Lab {
    pub minions: Vec<Process>,
    pub master: Option<Process>,
    pub release: &'static str,
    /// The `tagbus` that its commands find.
    pub binary: PathBuf,
    venv: PathBuf,
    /// The master's ports for publishing and for requests.
    ports: [u16; 2],
    dir: TempDir,
}

impl Lab {
    /// Writes the configs, and starts nothing.
    pub fn new(release: &'static str, master_settings: Value) -> Self {
        let venv = install(release);
        let (dir, ports) = (TempDir::new().unwrap(), [free_port(), free_port()]);
        let lab =
            Self { minions: Vec::new(), master: None, release, binary: binary(), venv, ports, dir };

        let master = json!({
            "interface": "127.0.0.1", "publish_port": ports[0], "ret_port": ports[1], "id": "master",
            "auto_accept": true, "worker_threads": 3, "file_roots": {"base": [FILES]},
            "pillar_roots": {"base": []}, "reactor": [{"test/knock": [format!("{FILES}/answer.sls")]}],
            "nodegroups": {"webs": ["web-1"], "others": "not N@webs"},
            // Or else deleting a key has the master change its own at some later moment. A minion
            // can then take two jobs in the wrong order, and it drops the one with the lower serial.
            "rotate_aes_key": false,
        });
        lab.configure("master", "master", [master, master_settings]);
        MINIONS.iter().for_each(|id| lab.configure_minion(id, ports));
        lab
    }

    fn configure_minion(&self, id: &str, ports: [u16; 2]) {
        let minion = json!({
            "id": id, "master": "127.0.0.1", "master_port": ports[1], "publish_port": ports[0],
            "acceptance_wait_time": 1, "grains": {"role": &id[..id.len() - 2]},
            "module_dirs": [format!("{FILES}/extensions")],
        });
        self.configure(id, "minion", [minion, json!({})]);
    }

    fn configure(&self, name: &str, role: &str, settings: [Value; 2]) {
        let root = self.path(name);
        let user = Command::new("id").arg("-un").output().unwrap().stdout;
        let common = json!({
            "root_dir": root, "sock_dir": "/sock", "user": String::from_utf8_lossy(&user).trim(), "ipv6": false,
            "enable_fqdns_grains": false, "enable_gpu_grains": false, "metadata_server_grains": false,
        });
        let all =
            [common].into_iter().chain(settings).flat_map(|it| it.as_object().unwrap().clone());
        fs::create_dir_all(&root).unwrap();
        fs::write(root.join(role), Value::from_iter(all).to_string()).unwrap();
    }

    /// Adds settings to the `master`, or to a minion, in an included file.
    pub fn include(&self, name: &str, settings: Value) {
        let dir = self.path(name).join(if name == "master" { "master.d" } else { "minion.d" });
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("more.conf"), settings.to_string()).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn sock_dir(&self) -> PathBuf {
        self.path("master/sock")
    }

    /// A program of Salt's, its `python`, or `tagbus`, each of which finds this master by itself.
    pub fn command(&self, words: &[&str]) -> Command {
        let ours = self.binary.with_file_name("");
        let path = format!("{}/bin:{}:/usr/bin:/bin", self.venv.display(), ours.display());
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.dir).env_clear();
        command
            .env("PATH", path)
            .env("HOME", self.dir.path())
            .env("XDG_RUNTIME_DIR", self.dir.path());
        command.env("SALT_CONFIG_DIR", self.path("master")).env("PYTHONPATH", FILES);
        command.envs([
            ("PYTHONWARNINGS", "ignore"),
            ("PYTHONUTF8", "1"),
            ("PYTHONUNBUFFERED", "1"),
        ]);
        command
    }

    pub fn start(&self, words: &[&str]) -> Process {
        Process::start(&mut self.command(words))
    }

    pub fn run(&self, words: &[&str]) -> Finished {
        self.start(words).finish()
    }

    pub fn script(&self, name: &str, args: &[&str]) -> Process {
        self.start(&[&["python", &format!("{FILES}/{name}")], args].concat())
    }

    pub fn start_master(&mut self) {
        let mut master = self.start(&["salt-master"]);
        until("the master listens", || {
            assert!(!master.has_exited());
            TcpStream::connect(("127.0.0.1", self.ports[1])).is_ok()
        });
        self.master = Some(master);
    }

    pub fn start_all(&mut self) {
        self.start_master();
        self.minions = MINIONS.map(|id| self.start_minion(id)).into();
        self.await_minions();
    }

    /// Puts `db-1` behind a syndic, and returns that and its master.
    pub fn start_all_with_syndic(&mut self) -> [Process; 2] {
        let ports = [free_port(), free_port()];
        let lower = json!({
            "interface": "127.0.0.1", "publish_port": ports[0], "ret_port": ports[1], "id": "lower",
            "auto_accept": true, "worker_threads": 3, "syndic_master": "127.0.0.1", "syndic_master_port": self.ports[1],
        });
        self.configure("lower", "master", [lower, json!({})]);
        self.configure(
            "lower",
            "minion",
            [
                json!({"id": "lower", "acceptance_wait_time": 1, "publish_port": self.ports[0]}),
                json!({}),
            ],
        );
        self.configure_minion("db-1", ports);
        self.start_master();
        // The syndic of 3008.4 forwards nothing here: its requests to the master time out.
        let venv = install(if self.release == "3008.4" { "3007.16" } else { self.release });
        let start = |program: &str, name, flags: &[&str]| {
            let (program, dir) = (venv.join("bin").join(program), self.path(name));
            self.start(&[&[program.to_str().unwrap(), "-c", dir.to_str().unwrap()], flags].concat())
        };
        let master = start("salt-master", "lower", &[]);
        until("the lower master listens", || TcpStream::connect(("127.0.0.1", ports[1])).is_ok());
        let syndic = start("salt-syndic", "lower", &[]);
        self.minions = vec![
            start("salt-minion", "db-1", &["--disable-keepalive"]),
            self.start_minion("web-1"),
        ];
        until("both minions answer", || {
            let ping = self.run(&["tagbus", "run", "*-1", "test.ping"]);
            ping.code == 0 && MINIONS.iter().all(|id| ping.stdout.contains(id))
        });
        [syndic, master]
    }

    pub fn start_minion(&self, id: &str) -> Process {
        self.start(&["salt-minion", "--disable-keepalive", "-c", self.path(id).to_str().unwrap()])
    }

    pub fn await_minions(&self) {
        self.await_answer(&MINIONS.join(","));
    }

    pub fn await_answer(&self, ids: &str) {
        // A minion that is starting misses the first pings, and a busy one is slow to answer any.
        let mut timeouts = ["1", "1", "2", "2", "4", "4"].into_iter();
        until("the minions answer", || {
            let timeout = timeouts.next().unwrap_or("10");
            let ping = ["test.ping", "-t", timeout, "--gather-job-timeout", "1"];
            self.run(&[&["tagbus", "run", "-L", ids], &ping[..]].concat()).code == 0
        });
    }

    pub fn stop_all(&mut self) {
        (self.minions, self.master) = (Vec::new(), None);
    }

    pub fn await_stale_sockets(&self) {
        until("its sockets are stale", || {
            UnixStream::connect(self.sock_dir().join(PULL_SOCKET)).is_err()
        });
    }

    /// Installs the shim, and returns the command that the systemd unit would run.
    pub fn set_up(&self) -> Vec<String> {
        self.set_up_with("tagbus", &[])
    }

    pub fn set_up_with(&self, unit: &str, flags: &[&str]) -> Vec<String> {
        self.run(&[&["tagbus", "setup", "--write", "--unit-dir", "."], flags].concat()).expect(0);
        let unit = fs::read_to_string(self.path(&format!("{unit}.service"))).unwrap();
        shlex::split(unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap())
            .unwrap()
    }

    pub fn start_daemon(&self, command: &[String], more: &[&str]) -> Process {
        let daemon = self
            .start(&Vec::from_iter(command.iter().map(String::as_str).chain(more.iter().copied())));
        daemon.await_stderr("listening");
        daemon
    }
}
