//! What is kept of one job: where each of its minions stands.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Serialize;
use tagbus_salt::Summary;
use tagbus_service::excerpt;

const NAME_LEN_MAX: usize = 255;

/// In the order in which someone on call wants them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Standing {
    Failed,
    Missing,
    Unknown,
    Waiting,
    Working,
    Succeeded,
}

pub(crate) struct Record {
    pub(crate) jid: String,
    pub(crate) fun: Option<String>,
    pub(crate) started: SystemTime,
    /// The place of its first event on the gateway's bus.
    pub(crate) sequence: u64,
    pub(crate) is_runner: bool,
    pub(crate) is_scheduled: bool,
    pub(crate) is_open: bool,
    /// Whether `minions` has all who were to answer.
    pub(crate) roster_known: bool,
    /// By their names.
    pub(crate) minions: Vec<(Box<str>, Standing)>,
    /// Its tracker has seen more than this has.
    pub(super) is_stale: bool,
}

impl Record {
    pub(super) fn new(jid: &str, started: SystemTime, sequence: u64) -> Self {
        let (fun, minions, is_runner, is_scheduled, roster_known) = Default::default();
        Self {
            jid: jid.into(),
            fun,
            started,
            sequence,
            is_runner,
            is_scheduled,
            is_open: true,
            roster_known,
            minions,
            is_stale: true,
        }
    }

    pub(super) fn take_over(&mut self, job: &Summary) {
        let silent = if self.is_open { Standing::Waiting } else { Standing::Unknown };
        let groups = [
            (&job.returned, Standing::Succeeded),
            (&job.unexpected, Standing::Succeeded),
            (&job.failed, Standing::Failed),
            (&job.missing, Standing::Missing),
            (&job.unknown, silent),
            (&job.working, if self.is_open { Standing::Working } else { silent }),
        ];
        let all = groups
            .into_iter()
            .flat_map(|(names, standing)| names.iter().map(move |name| (name, standing)));
        self.minions = BTreeMap::from_iter(all)
            .into_iter()
            .map(|(name, it)| (excerpt(name, NAME_LEN_MAX).into(), it))
            .collect();
        self.fun = job.fun.as_deref().map(|fun| excerpt(fun, NAME_LEN_MAX).into());
        // With nobody silent, only the tracker knows whether more were to be listed.
        let has_silent = !job.missing.is_empty() || !job.unknown.is_empty();
        (self.roster_known, self.is_stale) =
            (job.roster_known && (self.is_open || job.complete || has_silent), false);
    }

    /// Takes in a return that has come after the job's time. Returns whether it was awaited.
    pub(super) fn take_late(&mut self, minion: &str, has_failed: bool) -> bool {
        let place = self.minions.binary_search_by(|it| (*it.0).cmp(minion)).ok();
        let standing = place
            .map(|it| &mut self.minions[it].1)
            .filter(|it| matches!(it, Standing::Missing | Standing::Unknown));
        standing
            .map(|it| *it = if has_failed { Standing::Failed } else { Standing::Succeeded })
            .is_some()
    }

    pub(crate) fn count(&self, standing: Standing) -> usize {
        self.minions.iter().filter(|it| it.1 == standing).count()
    }

    /// It has succeeded only if that is known.
    pub(crate) fn verdict(&self) -> &'static str {
        match self.minions.iter().map(|it| it.1).min() {
            Some(Standing::Failed) => "failed",
            Some(Standing::Missing) => "missing",
            _ if self.is_open => "running",
            Some(Standing::Succeeded) if self.roster_known => "succeeded",
            _ => "unknown",
        }
    }
}
