//! A child process whose output can be looked at while it runs. Dropping it kills it.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::until;

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    is_reaped: bool,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, Stdio::null())
    }

    pub fn start_with(command: &mut Command, stdin: impl Into<Stdio>) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child =
            command.process_group(0).spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, stdout, stderr, is_reaped: false }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    #[track_caller]
    pub fn await_stdout(&self, text: &str) {
        until(&format!("it prints {text:?}"), || self.stdout().contains(text));
    }

    #[track_caller]
    pub fn await_stderr(&self, text: &str) {
        until(&format!("it says {text:?}"), || self.stderr().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// With its children.
    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_reaped, true) {
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            _ = self.child.wait();
        }
    }

    pub fn has_exited(&mut self) -> bool {
        self.is_reaped = self.child.try_wait().unwrap().is_some();
        self.is_reaped
    }

    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        until("it exits", || self.has_exited());
        let status = self.child.wait().unwrap();
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Finished { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// The most memory that it has had resident, in bytes.
    pub fn peak_memory(&self) -> usize {
        self.memory("VmHWM:")
    }

    pub fn resident_memory(&self) -> usize {
        self.memory("VmRSS:")
    }

    /// Without the program's own pages, which come in as its code is first run.
    pub fn anonymous_memory(&self) -> usize {
        self.memory("RssAnon:")
    }

    /// Its peak without those pages.
    pub fn peak_anonymous_memory(&self) -> usize {
        self.peak_memory() - self.memory("RssFile:")
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }

    fn memory(&self, field: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        size.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    }

    /// The `/proc` directories of it and its children.
    fn group(&self) -> impl Iterator<Item = std::path::PathBuf> {
        let is_member = |dir: &std::path::PathBuf| {
            let pid = dir.file_name().and_then(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
            pid.is_some_and(|pid| getpgid(Some(pid)) == Ok(Pid::from_child(&self.child)))
        };
        fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(is_member)
    }

    /// In user and kernel mode, over the threads that it and its children have now.
    pub fn group_cpu_time(&self) -> std::time::Duration {
        let threads =
            self.group().flat_map(|dir| fs::read_dir(dir.join("task"))).flatten().flatten();
        let times = threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
        std::time::Duration::from_nanos(
            times.flat_map(|it| it.split(' ').next()?.parse::<u64>().ok()).sum(),
        )
    }

    /// What it and its children have resident, in bytes.
    pub fn group_memory(&self) -> usize {
        let sizes = self.group().flat_map(|dir| fs::read_to_string(dir.join("statm")));
        sizes.flat_map(|it| it.split(' ').nth(1)?.parse::<usize>().ok()).sum::<usize>()
            * rustix::param::page_size()
    }

    /// How often any of its threads has gone to sleep, and how many clock ticks it has run for.
    pub fn activity(&self) -> (u64, u64) {
        let naps = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().map(|thread| {
            let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
            let naps =
                status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            naps.unwrap().trim().parse::<u64>().unwrap()
        });
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        (naps.sum(), ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum())
    }

    /// Fails if it keeps waking, or keeps running, with nothing to do.
    #[track_caller]
    pub fn assert_at_rest(&self) {
        let before = self.activity();
        std::thread::sleep(std::time::Duration::from_secs(1));
        let after = self.activity();
        assert!(after.0 - before.0 < 100 && after.1 - before.1 < 10, "{before:?} became {after:?}");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let stderr = self.stderr();
            eprintln!(
                "process {} said:\n{}",
                self.id(),
                &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(4000))..]
            );
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    /// Negative for a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:?}");
        self
    }

    #[track_caller]
    pub fn saying(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:?}");
        self
    }

    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The last line, which for a job is its summary.
    pub fn last_json(&self) -> Value {
        self.json().pop().unwrap()
    }
}
