//! The latest jobs, as the status page lists them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tagbus_salt::internal::{Board, BoardLimits, Ending, JobData, JobTag};
use tagbus_salt::{Names, Summary};
use tagbus_tokio::{Pattern, RecvError};

use crate::app::App;
use crate::auth::Caller;
use crate::bus::{Scope, Subscription};
use crate::refusal::Refusal;
use crate::streams::starting_at;
use crate::tokens::grant::Grant;

const ROWS_MAX: usize = 50;
const NAMES_SHOWN: usize = 6;
const NAME_LEN_MAX: usize = 255;

/// The most events that one update takes in.
const EVENTS_MAX: usize = 20_000;

/// The timeout is as long as `salt` waits for a minion that is down.
const LIMITS: BoardLimits =
    BoardLimits { timeout: Duration::from_secs(15), jobs: 1000, minions: 200_000 };

pub(super) struct Jobs {
    /// It has the events that the caller may not read too, since those bear on what is known.
    events: Subscription,
    grant: Grant,
    board: Board,
    /// By their numbers on the board.
    finished: BTreeMap<u64, JobRow>,
}

#[derive(Clone, Serialize)]
pub(super) struct JobRow {
    jid: String,
    fun: Option<String>,
    returned: usize,
    /// `None` unless all who are to answer are known.
    expected: Option<usize>,
    is_success: bool,
    is_open: bool,
    failed: Sample,
    missing: Sample,
    unknown: Sample,
}

/// The first few of some minions.
#[derive(Clone, Serialize)]
struct Sample {
    names: Vec<String>,
    count: usize,
}

impl Jobs {
    pub(super) fn follow(app: &App, scope: &Scope, caller: &Caller) -> Result<Self, Refusal> {
        let patterns =
            ["salt/job/", "salt/batch/", "salt/run/", JobTag::SYNDIC_PREFIX].map(Pattern::prefix);
        let queue = starting_at(app.client_queue(), app.history_floor(caller.grant.jobs_since)?);
        let events = scope.subscribe(patterns, queue)?;
        Ok(Self {
            events,
            grant: caller.grant.clone(),
            board: Board::new(LIMITS, app.syndics),
            finished: BTreeMap::new(),
        })
    }

    /// The board learns that there are batches or syndics, and no names.
    fn note_hidden(&mut self, tag: &str) {
        match JobTag::parse(tag) {
            Some(tag @ (JobTag::Batch { .. } | JobTag::Forwarded { .. })) => {
                _ = self.board.see(tag, &JobData::default(), None)
            }
            Some(tag) => self.board.miss_of(tag.jid()),
            None => {}
        }
    }

    /// The rows, if any may have changed.
    pub(super) fn update(&mut self) -> Option<Vec<JobRow>> {
        let (now, mut taken) = (SystemTime::now(), 0);
        let since_1970 =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        while taken < EVENTS_MAX {
            match self.events.try_recv() {
                Ok(Some(event)) if !self.grant.allows(&event) => self.note_hidden(event.tag()),
                Ok(Some(event)) => {
                    let data = JobData::read(event.payload()).unwrap_or_default();
                    // History is judged by its own times.
                    self.board.advance(since_1970(data.stamp().unwrap_or(now).min(now)));
                    // A job with too many minions says so itself.
                    _ = JobTag::parse(event.tag())
                        .map(|tag| self.board.see(tag, &data, data.stamp()));
                }
                Err(RecvError::Gap(_)) => self.board.miss(),
                Ok(None) | Err(RecvError::Ended(_)) => {
                    self.board.advance(since_1970(now));
                    break;
                }
            }
            taken += 1;
        }
        if taken + self.board.finished_len() == 0 {
            return None;
        }
        while let Some((number, job)) = self.board.take_finished() {
            self.finished.extend(JobRow::of(&job, false).map(|row| (number, row)));
            if self.finished.len() > ROWS_MAX {
                self.finished.pop_first();
            }
        }
        let open = self.board.open_jobs().rev().filter_map(|(number, tracker)| {
            Some((number, JobRow::of(&tracker.summary(self.board.now(), Ending::CutShort), true)?))
        });
        let mut rows = self.finished.clone();
        rows.extend(open.take(ROWS_MAX));
        Some(rows.into_values().rev().take(ROWS_MAX).collect())
    }
}

impl JobRow {
    /// Salt's way of asking who is still working is not a job of anyone's.
    fn of(job: &Summary, is_open: bool) -> Option<Self> {
        let is_hidden = job.fun.is_none() && job.expected.is_empty();
        (!is_hidden && job.fun.as_deref() != Some(JobData::QUESTION)).then(|| Self {
            jid: job.jid.clone(),
            fun: job.fun.as_deref().map(|fun| cut(fun, NAME_LEN_MAX)),
            returned: job.returned.len(),
            expected: job.roster_known.then(|| job.expected.len()),
            is_success: job.is_success(),
            is_open,
            failed: Sample::of(&job.failed),
            missing: Sample::of(&job.missing),
            unknown: Sample::of(&job.unknown),
        })
    }
}

impl Sample {
    fn of(names: &Names) -> Self {
        Self {
            names: names.iter().take(NAMES_SHOWN).map(|name| cut(name, NAME_LEN_MAX)).collect(),
            count: names.len(),
        }
    }
}

pub(super) fn cut(text: &str, len_max: usize) -> String {
    let kept = tagbus_service::excerpt(text, len_max);
    [kept, if kept.len() < text.len() { "…" } else { "" }].concat()
}
