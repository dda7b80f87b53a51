//! Finds the processes of the master or minion that owns a bus, and of no other.
//!
//! The system says which process listens on one of its sockets. The rest are that one's ancestors
//! and their descendants, as far as they run the same program.

use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::process::Process;
use procfs::{Current, Uptime};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use tagbus_salt::internal::{PUB_SOCKET, PULL_SOCKET, native};

use crate::process_tree::children;

/// The role of a minion's main process.
pub const MINION: &str = "Minion";
/// It is Salt's whichever publisher a master has.
const MASTER_SOCKET: &str = "publish_pull.ipc";
const MEMBERS_MAX: usize = 512;

/// A pid, and when its process started. Unlike a pid, it is never given to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    /// Its pid.
    pub pid: u32,
    /// In clock ticks since the machine's start.
    pub started: u64,
}

impl Identity {
    /// Its entry in `/proc`, unless it has exited.
    pub fn stat(self) -> Option<procfs::process::Stat> {
        let stat = Process::new(self.pid.cast_signed()).ok()?.stat().ok()?;
        (stat.starttime == self.started && !matches!(stat.state, 'Z' | 'X')).then_some(stat)
    }
}

/// One of Salt's long-lived processes.
#[derive(Clone, Debug)]
pub struct Member {
    /// Which it is.
    pub id: Identity,
    /// Its role, such as `MWorker`.
    pub name: String,
    /// How long it has run.
    pub age: Duration,
    /// In bytes.
    pub resident: u64,
    /// What it has swapped out, as leaked memory soon is.
    pub swapped: u64,
}

/// Finds the processes of one master or minion, again and again.
#[derive(Clone, Debug)]
pub struct Census {
    sock_dir: PathBuf,
    /// Its first process, and the start of that one's command.
    root: Option<(Identity, String)>,
}

impl Census {
    /// For the bus in `sock_dir`.
    pub fn new(sock_dir: &Path) -> Self {
        Self { sock_dir: sock_dir.into(), root: None }
    }

    /// All but those that run one job. There are none if Salt is not running, or this user may not
    /// reach its sockets.
    pub fn take(&mut self) -> Vec<Member> {
        self.root = self
            .root
            .take()
            .filter(|root| root.0.stat().is_some())
            .or_else(|| find_root(&self.sock_dir));
        let Some((root, program)) = &self.root else { return Vec::new() };
        let uptime = Uptime::current().map(|it| it.uptime_duration()).unwrap_or_default();
        let (mut members, mut pending) = (Vec::new(), vec![(root.pid, None)]);
        while let Some((pid, parents_role)) = pending.pop().filter(|_| members.len() < MEMBERS_MAX)
        {
            let Some((process, line)) = look_up(pid) else { continue };
            // Salt 3008 gives its publisher no more of a command than its name.
            let title =
                line.strip_prefix(&**program).or((line == "EventPublisher").then_some(&*line));
            let role = title.filter(|title| !title.contains("jid=")).map(role_in);
            if let Some(member) = role.and_then(|role| measure(&process, role, uptime)) {
                pending.extend(
                    children(pid).into_iter().map(|child| (child, Some(member.name.clone()))),
                );
                // A child has its parent's title until it sets its own.
                if parents_role.as_ref() != Some(&member.name) {
                    members.push(member);
                }
            }
        }
        members
    }
}

/// Whether the process that has a bus's pull socket has been stopped, as by SIGSTOP.
pub fn is_publisher_stopped(sock_dir: &Path) -> bool {
    let stat = listener_on(&native::socket_in(sock_dir, PULL_SOCKET))
        .and_then(|pid| look_up(pid)?.0.stat().ok());
    stat.is_some_and(|stat| stat.state == 'T')
}

fn find_root(sock_dir: &Path) -> Option<(Identity, String)> {
    let minions =
        Some(native::socket_in(sock_dir, PUB_SOCKET)).filter(|it| !it.ends_with(PUB_SOCKET));
    let (mut process, line) =
        look_up(listener_on(&minions.unwrap_or(sock_dir.join(MASTER_SOCKET)))?)?;
    let program = program_in(&line);
    while let Some((parent, _)) =
        look_up(process.stat().ok()?.ppid.cast_unsigned()).filter(|it| it.1.starts_with(&program))
    {
        process = parent;
    }
    Some((
        Identity { pid: process.pid.cast_unsigned(), started: process.stat().ok()?.starttime },
        program,
    ))
}

/// The interpreter, its options and its script.
fn program_in(line: &str) -> String {
    let options = line.split(' ').skip(1).take_while(|word| word.starts_with('-')).count();
    Vec::from_iter(line.split(' ').take(options + 2)).join(" ")
}

fn listener_on(path: &Path) -> Option<u32> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    net::connect(&socket, &SocketAddrUnix::new(path).ok()?).ok()?;
    Some(net::sockopt::socket_peercred(&socket).ok()?.pid.as_raw_pid().cast_unsigned())
}

/// With its command line, which is empty once it has exited.
fn look_up(pid: u32) -> Option<(Process, String)> {
    let process = Process::new(pid.cast_signed()).ok()?;
    let line = process.cmdline().ok()?.join(" ").trim().to_owned();
    (!line.is_empty()).then_some((process, line))
}

fn measure(process: &Process, name: String, uptime: Duration) -> Option<Member> {
    let (started, status) = (process.stat().ok()?.starttime, process.status().ok()?);
    Some(Member {
        id: Identity { pid: process.pid.cast_unsigned(), started },
        name,
        age: uptime
            .saturating_sub(Duration::from_millis(started * 1000 / procfs::ticks_per_second())),
        resident: status.vmrss? << 10,
        swapped: status.vmswap.unwrap_or(0) << 10,
    })
}

/// Each process adds its own name to its parent's title, sometimes with a number or details.
fn role_in(title: &str) -> String {
    let last = title.split(' ').rfind(|word| word.starts_with(|it: char| it.is_ascii_uppercase()));
    match last.and_then(|word| word.split(|it: char| !it.is_ascii_alphabetic() && it != '_').next())
    {
        Some("MinionProcessManager") => MINION.into(),
        name => crate::text::excerpt(name.unwrap_or("MainProcess"), 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_the_same_however_salt_has_titled_it() {
        for (title, role) in [
            (" -c /Etc ReqServer MWorker-0", "MWorker"),
            (" RequestServer MWorker-default-12", "MWorker"),
            (" ReqServer ReqServer_ProcessManager MWorker", "MWorker"),
            (" ReqServer MWorkerQueue", "MWorkerQueue"),
            (" Engine(salt.loaded.int.engines.reactor) Reactor-3:1", "Reactor"),
            (" PubServerChannel._publish_daemon", "PubServerChannel"),
            (" KeepAlive MultiMinionProcessManager MinionProcessManager", "Minion"),
            (" -l debug", "MainProcess"),
        ] {
            assert_eq!(role_in(title), role);
        }
    }

    #[test]
    fn another_script_of_the_same_python_is_another_program() {
        for program in ["python3 /bin/salt-master", "python3 -s -P /bin/salt-master"] {
            assert_eq!(program_in(&format!("{program} -c /etc/salt ReqServer")), program);
        }
    }

    #[test]
    fn a_pid_that_has_gone_to_another_process_is_not_the_same() {
        let (pid, started) =
            (std::process::id(), Process::myself().unwrap().stat().unwrap().starttime);
        assert_eq!(
            [started, started - 1].map(|started| Identity { pid, started }.stat().is_some()),
            [true, false]
        );
    }
}
