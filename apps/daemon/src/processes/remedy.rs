//! Ends a worker, or has a minion restarted.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tagbus_salt::Data;
use tagbus_service::salt_processes::census::Identity;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

const GLANCE: Duration = Duration::from_millis(50);
/// How long a worker may be too busy to be ended, and then how long it may take to exit.
const PATIENCE: Duration = Duration::from_secs(10);
/// At SIGTERM a worker closes its sockets at once. One of Salt 3006 then takes 5 s and 80 MiB more, to
/// load modules only to destroy them.
const GRACE: Duration = Duration::from_millis(200);
const RESTART_PATIENCE: Duration = Duration::from_secs(120);

/// Ends a worker between two requests, since the one that it is serving would be lost.
pub(super) async fn end(id: Identity) -> Result<(), String> {
    let failure =
        |error: rustix::io::Errno| format!("it cannot be signalled: {}", io::Error::from(error));
    let pid = Pid::from_raw(id.pid.cast_signed()).ok_or("it has no pid")?;
    // A signal through this reaches that process or none. It is Salt's if Salt's is still there afterwards.
    let handle = pidfd_open(pid, PidfdFlags::empty()).map_err(failure)?;
    let activity = || id.stat().map(|stat| (stat.state, stat.utime + stat.stime));
    let (deadline, mut before) = (Instant::now() + PATIENCE, activity());
    while before.is_some() && Instant::now() < deadline {
        sleep(GLANCE).await;
        if std::mem::replace(&mut before, activity()) == before && matches!(before, Some(('S', _)))
        {
            break;
        }
    }
    for (signal, time) in [(Signal::TERM, GRACE), (Signal::KILL, PATIENCE)] {
        if id.stat().is_some() {
            pidfd_send_signal(&handle, signal).map_err(failure)?;
            holds_within(time, || id.stat().is_none()).await;
        }
    }
    Ok(())
}

/// Waits a few seconds for a moment at which a minion runs no job, and says whether it has come.
pub(super) async fn until_no_job(jobs_dir: &Path, minion: Identity) -> bool {
    // A job that was killed leaves its file. One whose file is still being written has no pid yet.
    let is_running = |file: std::fs::DirEntry| {
        let Ok(record) = std::fs::read(file.path()).map(Data::from_msgpack) else { return false };
        match record.value().ok().and_then(|it| it.get("pid")?.as_u64()) {
            Some(pid) => procfs::process::Process::new(pid as i32)
                .and_then(|it| it.stat())
                .is_ok_and(|it| it.state != 'Z'),
            None => file
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age < PATIENCE)),
        }
    };
    let is_idle = || jobs_dir.read_dir().is_ok_and(|files| !files.flatten().any(is_running));
    holds_within(PATIENCE / 2, is_idle).await && minion.stat().is_some()
}

pub(super) async fn restart(command: &[String]) -> Result<(), String> {
    let mut child = Command::new(&command[0]);
    child.args(&command[1..]).env_remove("NOTIFY_SOCKET").env_remove("TAGBUS_TOKEN");
    child.stdin(Stdio::null()).stdout(Stdio::null()).process_group(0);
    let mut status = pin!(child.status());
    let status = match timeout(RESTART_PATIENCE, &mut status).await {
        Ok(status) => status,
        // To kill it might be to kill the minion.
        Err(_) => {
            warn!(
                "a `restart` has not ended in {RESTART_PATIENCE:?}; no other begins until it has"
            );
            status.await
        }
    };
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("its `restart` has failed ({status})")),
        Err(error) => Err(format!("cannot run {:?}: {error}", command[0])),
    }
}

pub(super) async fn holds_within(time: Duration, is_so: impl Fn() -> bool) -> bool {
    let waiting = async {
        while !is_so() {
            sleep(GLANCE).await;
        }
    };
    timeout(time, waiting).await.is_ok()
}
