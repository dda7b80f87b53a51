//! Salt's own processes: measures them each second, reports growth, and holds them to their limits.

mod choice;
mod remedy;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::Serialize;
use tagbus_reactor::Reactor;
use tagbus_salt::Event;
use tagbus_salt::internal::{MasterConfig, MinionConfig};
use tagbus_service::lock;
use tagbus_service::salt_processes::census::{Census, Identity, Member};
use tagbus_service::salt_processes::evidence::{Suspect, Tally, describe};
use tagbus_service::salt_processes::watch::{ProcessStats, Watch};
use tagbus_service::units::show_size;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::config::{Config, ProcessLimit, Remedy};

const PERIOD: Duration = Duration::from_secs(1);
/// Salt looks for processes that have exited every ten seconds, and a minion has to start.
const RETURN_PATIENCE: Duration = Duration::from_secs(60);
/// A master has started all its processes by this age.
const STARTED_AGE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Processes {
    watch: Mutex<Watch>,
    tally: Mutex<Tally>,
    is_salt_there: AtomicBool,
    limits: Mutex<Vec<ProcessLimit>>,
}

/// The data of a `tagbus/process/<name>/<what>` event.
#[derive(Serialize)]
struct Report {
    pid: u32,
    name: String,
    resident_bytes: u64,
    growth_bytes: i64,
    watched_s: f64,
    max_memory_bytes: Option<u64>,
    grew_with: Vec<Suspect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

/// Checks that the limits of `new` can be kept on the bus in `dir`.
pub(crate) fn check(running: &Config, dir: &Path, new: &Config) -> Result<(), String> {
    let Some(limit) = new.processes.first() else { return Ok(()) };
    let minion = MinionConfig::of_bus(dir, running.salt_config.as_deref());
    let master =
        MasterConfig::find(running.salt_config.as_deref()).ok().filter(|it| it.is_for(dir));
    let restarts = new.processes.iter().any(|it| matches!(it.remedy, Remedy::Restart(_)));
    let problem = if minion
        .as_ref()
        .map_or(master.and_then(|it| it.tcp_ports), |it| it.tcp_ports)
        .is_some()
    {
        "with ipc_mode: tcp, the system does not tell which processes are Salt's"
    } else if !running.attach && running.sock_dir.is_none() && running.salt_config.is_none() {
        "this bus is no master's or minion's; give --attach, or --salt-config"
    } else if restarts && minion.is_none() {
        "only a minion's config says where its running jobs are listed; name that with --salt-config"
    } else {
        return Ok(());
    };
    Err(format!("cannot limit the process {:?}: {problem}", limit.name))
}

impl Processes {
    pub(crate) fn set_limits(&self, config: &Config) {
        lock(&self.limits).clone_from(&config.processes);
    }

    pub(crate) fn see(&self, event: &Event) {
        if self.is_salt_there.load(Relaxed) {
            lock(&self.tally).see(event);
        }
    }

    pub(crate) fn stats(&self) -> Vec<ProcessStats> {
        let (mut all, limits) = (lock(&self.watch).stats(), lock(&self.limits));
        for process in &mut all {
            process.max_memory_bytes =
                limits.iter().find(|it| it.covers(&process.name)).map(|it| it.max_memory);
        }
        all
    }

    pub(crate) async fn run(&self, config: &Config, dir: &Path, reactor: &Reactor) -> Infallible {
        let jobs_dir =
            MinionConfig::of_bus(dir, config.salt_config.as_deref()).map(|it| it.jobs_dir);
        tokio::select! {
            never = self.measure(dir, reactor) => never,
            never = self.contain(jobs_dir, reactor) => never,
        }
    }

    async fn measure(&self, dir: &Path, reactor: &Reactor) -> Infallible {
        let (mut census, began, mut checked) = (Census::new(dir), Instant::now(), BTreeSet::new());
        loop {
            let members;
            (members, census) = tokio::task::spawn_blocking(move || (census.take(), census))
                .await
                .expect("it does not panic");
            self.is_salt_there.store(!members.is_empty(), Relaxed);
            self.check_names(&members, &mut checked);
            let tally = std::mem::take(&mut *lock(&self.tally));
            let alarms = lock(&self.watch).update(began.elapsed(), &members, &tally);
            for report in alarms.into_iter().filter_map(|id| self.describe(id)) {
                report.publish("growing", "is growing steadily", reactor).await;
            }
            sleep(PERIOD).await;
        }
    }

    /// A misspelt name would otherwise limit nothing, in silence.
    fn check_names(&self, members: &[Member], checked: &mut BTreeSet<String>) {
        let roles = || members.iter().map(|it| &*it.name);
        let has_started = members.iter().any(|it| it.age > STARTED_AGE);
        for limit in lock(&self.limits).iter().filter(|_| has_started) {
            if checked.insert(limit.name.clone()) && !roles().any(|role| limit.covers(role)) {
                let roles = Vec::from_iter(BTreeSet::from_iter(roles())).join(", ");
                warn!(name = limit.name, roles, "a [[process]] names none of Salt's processes");
            }
        }
    }

    /// Deals with one process at a time.
    async fn contain(&self, jobs_dir: Option<PathBuf>, reactor: &Reactor) -> Infallible {
        let mut reported = BTreeSet::new();
        loop {
            sleep(PERIOD).await;
            let limits = lock(&self.limits).clone();
            for limit in &limits {
                let (due, over) = choice::choose(&lock(&self.watch), limit);
                let is_dealt_with = match due {
                    Some(id) => self.replace(id, limit, jobs_dir.as_deref(), reactor).await,
                    None => false,
                };
                for id in over.into_iter().filter(|&id| !is_dealt_with && reported.insert(id)) {
                    let Some(report) = self.describe(id) else { continue };
                    let reason = Some(choice::why_kept(limit, due.is_some()).into());
                    Report { reason, ..report }
                        .publish("over_limit", "is past its max_memory", reactor)
                        .await;
                }
            }
            reported.retain(|id| id.stat().is_some());
        }
    }

    /// Returns false if a minion's jobs leave no moment for it yet.
    async fn replace(
        &self,
        id: Identity,
        limit: &ProcessLimit,
        jobs_dir: Option<&Path>,
        reactor: &Reactor,
    ) -> bool {
        let Some(report) = self.describe(id) else { return false };
        let peers = || {
            lock(&self.watch)
                .processes()
                .filter(|it| limit.covers(&it.member.name) && it.member.id != id)
                .count()
        };
        let (peers_before, family) =
            (peers(), Vec::from_iter(lock(&self.watch).processes().map(|it| it.member.id)));
        let ended = match (&limit.remedy, jobs_dir) {
            (Remedy::Restart(command), Some(dir)) if remedy::until_no_job(dir, id).await => {
                remedy::restart(command).await
            }
            (Remedy::Recycle, _) => remedy::end(id).await,
            _ => return false,
        };
        if let Err(reason) = ended {
            Report { reason: Some(reason), ..report }
                .publish("over_limit", "cannot be replaced", reactor)
                .await;
            sleep(RETURN_PATIENCE).await;
            return true;
        }
        report
            .publish("recycled", "is being replaced to keep it under its max_memory", reactor)
            .await;
        // Unless the whole master has restarted, a role that Salt no longer respawns is not emptied.
        let is_back = || peers() > peers_before || family.iter().all(|it| it.stat().is_none());
        if !remedy::holds_within(RETURN_PATIENCE, is_back).await && limit.remedy == Remedy::Recycle
        {
            warn!(
                name = limit.name,
                "Salt has not replaced a process; no other is ended until it has"
            );
            while !is_back() {
                sleep(PERIOD).await;
            }
        }
        true
    }

    fn describe(&self, id: Identity) -> Option<Report> {
        let process = self.stats().into_iter().find(|it| it.pid == id.pid)?;
        let grew_with = lock(&self.watch).suspects(&process.name);
        Some(Report {
            pid: process.pid,
            name: process.name,
            resident_bytes: process.resident_bytes,
            growth_bytes: process.growth_bytes,
            watched_s: process.watched_s,
            max_memory_bytes: process.max_memory_bytes,
            grew_with,
            reason: None,
        })
    }
}

impl Report {
    async fn publish(&self, what: &str, words: &str, reactor: &Reactor) {
        let Self { pid, name, reason, .. } = self;
        let [resident, growth] =
            [self.resident_bytes, self.growth_bytes.max(0).cast_unsigned()].map(show_size);
        let (over_s, evidence) = (self.watched_s as u64, describe(&self.grew_with));
        warn!(pid, resident, growth, over_s, evidence, reason, "Salt's {name} {words}");
        // A bus that is held up does not keep a leak from being contained.
        _ = timeout(5 * PERIOD, reactor.report(format!("tagbus/process/{name}/{what}"), self))
            .await;
    }
}
