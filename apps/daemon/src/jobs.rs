//! Ends each job on the bus with one `tagbus/job/<jid>/done` event.

use std::sync::Mutex;

use tagbus_salt::internal::{Board, BoardLimits, JobData, JobTag, Syndics};
use tagbus_salt::{Data, Event, Summary};
use tagbus_service::lock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::config::Config;

/// A job takes about as much memory as this many names.
const NAMES_IN_A_JOB: usize = 50;

const REMEDY: &str = "too many are open; raise max_job_minions or lower job_timeout";

pub(crate) struct Jobs {
    board: Mutex<Board>,
    began: Instant,
    /// A job has finished, or is due at another time.
    changed: Notify,
}

impl Jobs {
    pub(crate) fn new(config: &Config, syndics: Syndics) -> Self {
        let minions = NAMES_IN_A_JOB.max(config.max_job_minions as usize);
        let limits =
            BoardLimits { timeout: config.job_timeout, jobs: minions / NAMES_IN_A_JOB, minions };
        Self {
            board: Board::new(limits, syndics).into(),
            began: Instant::now(),
            changed: Notify::new(),
        }
    }

    /// Returns for any open job may be among events that are missing.
    pub(crate) fn note_gap(&self) {
        lock(&self.board).miss();
    }

    pub(crate) fn note_dropped(&self, jid: &str) {
        lock(&self.board).miss_of(jid);
    }

    /// Takes in an event that has just been published.
    pub(crate) fn see(&self, tag: JobTag<'_>, data: &Data) {
        let (mut board, jid) = (lock(&self.board), tagbus_service::excerpt(tag.jid(), 64));
        let (due, given_up) = (board.next_due(), board.totals().given_up);
        board.advance(self.began.elapsed());
        // A job is ended by the site that has announced it.
        let is_announcement =
            matches!(tag, JobTag::New { .. } | JobTag::Batch { stage: "new", .. })
                && data.site().is_none();
        if is_announcement && board.finished_len() > board.totals().jobs.capacity {
            warn!(jid, "a job will get no done event: {REMEDY}");
        } else if is_announcement || board.is_open(tag.jid()) {
            let data = JobData::read(data).unwrap_or_default();
            if let Err(error) = board.see(tag, &data, data.stamp()) {
                warn!(jid, "a job's done event will lack minions: {error}");
            }
        }
        if board.totals().given_up > given_up {
            warn!("gave up the oldest job: {REMEDY}");
        }
        if board.finished_len() > 0 || board.next_due() != due {
            self.changed.notify_one();
        }
    }

    /// Waits for a job to end, and returns its done event.
    pub(crate) async fn next_done(&self) -> Event {
        loop {
            let now = self.began.elapsed();
            let due = {
                let mut board = lock(&self.board);
                board.advance(now);
                if let Some((_, job)) = board.take_finished() {
                    return done(&job);
                }
                board.next_due()
            };
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep(due.unwrap_or_default().saturating_sub(now)), if due.is_some() => {}
            }
        }
    }
}

fn done(job: &Summary) -> Event {
    Event::new(format!("tagbus/job/{}/done", job.jid), Data::from_serde(job).stamped())
}
