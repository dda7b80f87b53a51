//! The small process between the daemon and a worker.
//!
//! The system can end a child with its parent, but not a grandchild, and a child can leave its
//! process group. A keeper adopts every orphan below it, and ends them all when the worker exits,
//! when it is told to, or when the daemon dies in any way.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, exit};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tagbus_service::process_tree::descendants;

/// This program's name for itself in each of its two other parts.
const KEEPER: &str = "tagbus-keeper";
const LAUNCHER: &str = "tagbus-launcher";

const CANNOT_START: i32 = 127;

/// A keeper's exit code is this plus the signal that ended its worker, as a shell's is.
pub(super) const SIGNALLED: i32 = 128;

/// A keeper of `words`, which ends with the calling thread.
pub(super) fn command(words: &[String]) -> Command {
    this_program(KEEPER, words)
}

/// By way of `/proc`, since an upgrade may have replaced the file.
fn this_program(part: &str, words: &[impl AsRef<std::ffi::OsStr>]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(part).arg(std::process::id().to_string()).args(words);
    command
}

/// Returns at once unless the process is a keeper or a launcher.
pub(crate) fn become_keeper_if_asked() {
    let mut args = std::env::args_os();
    let Some(part) = args.next().filter(|part| part == KEEPER || part == LAUNCHER) else { return };
    let parent = args.next().and_then(|pid| pid.to_str()?.parse().ok()).unwrap_or(0);
    let words: Vec<_> = args.collect();
    let ended = if part == KEEPER { keep(parent, &words) } else { launch(parent, &words) };
    exit(ended.unwrap_or_else(|error| {
        _ = writeln!(
            io::stderr(),
            "cannot start {:?}: {error}",
            words.first().cloned().unwrap_or_default()
        );
        CANNOT_START
    }));
}

fn keep(parent: u32, words: &[OsString]) -> io::Result<i32> {
    let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP])?;
    end_with(parent, Signal::TERM)?;
    adopt_orphans()?;
    let worker = this_program(LAUNCHER, words).spawn()?.id();
    let mut code = None;
    for signal in signals.forever() {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid.as_raw_pid().cast_unsigned() == worker {
                code =
                    status.exit_status().or(status.terminating_signal().map(|it| SIGNALLED + it));
            }
        }
        if code.is_some() || signal != SIGCHLD {
            break;
        }
    }
    end_descendants();
    Ok(code.unwrap_or(SIGNALLED + SIGTERM))
}

/// Becomes the worker, which then ends with its keeper even if that is killed outright.
fn launch(parent: u32, words: &[OsString]) -> io::Result<i32> {
    end_with(parent, Signal::KILL)?;
    let (program, args) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    Err(Command::new(program).args(args).exec())
}

/// Each round's orphans become this process's children, so none can stay ahead by forking.
fn end_descendants() {
    loop {
        let pids = descendants(std::process::id()).into_iter();
        pids.filter_map(|pid| Pid::from_raw(pid.cast_signed()))
            .for_each(|pid| _ = kill_process(pid, Signal::KILL));
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                Ok(None) => break std::thread::sleep(Duration::from_millis(2)),
                Err(_) => return,
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn end_with(parent: u32, signal: Signal) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(signal))?;
    if std::os::unix::process::parent_id() == parent {
        Ok(())
    } else {
        Err(io::Error::other("its parent has gone"))
    }
}

#[cfg(target_os = "linux")]
fn adopt_orphans() -> io::Result<()> {
    rustix::thread::set_name(c"tagbus-keeper")?;
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

#[cfg(not(target_os = "linux"))]
fn end_with(_: u32, _: Signal) -> io::Result<()> {
    adopt_orphans()
}

#[cfg(not(target_os = "linux"))]
fn adopt_orphans() -> io::Result<()> {
    Err(io::Error::other("workers need Linux"))
}
