//! Every job in a stream of events, each with its tracker and its deadline. It has no clock of its own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hashbrown::{HashMap, HashSet};
use tagbus_core::Gauge;

use super::error::JobError;
use super::facts::JobData;
use super::summary::Summary;
use super::tag::JobTag;
use super::tracker::{Ending, Syndics, Tracker};

/// Past this many names, jobs that only wait in case there are syndics wait no longer.
const NAMES_FOR_WAITING_MAX: usize = 200_000;

/// How long a board follows a job, and how many at once.
#[derive(Clone, Copy, Debug)]
pub struct BoardLimits {
    /// From the job's start, its latest batch, or a minion's word that it is working. Runners have none.
    pub timeout: Duration,
    /// Past either of these two, the oldest job is given up.
    pub jobs: usize,
    /// Over all open jobs.
    pub minions: usize,
}

/// What a board has counted.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct BoardTotals {
    /// Jobs that were ended for lack of room, with minions still to return.
    pub given_up: u64,
    /// Returns for a job that was already over.
    pub late_returns: u64,
    /// Open jobs.
    pub jobs: Gauge,
    /// The names that they keep.
    pub minions: Gauge,
}

#[derive(Debug)]
struct Open {
    tracker: Tracker,
    deadline: Duration,
    /// Its entry in `due`, and whether it is in `settling` too.
    due: Duration,
    is_settling: bool,
    size: usize,
}

/// Follows all the jobs that it is shown.
#[derive(Debug)]
pub struct Board {
    timeout: Duration,
    syndics: Syndics,
    now: Duration,
    /// By their numbers, which are in the order of opening.
    open: BTreeMap<u64, Open>,
    numbers: HashMap<Box<str>, u64>,
    opened: u64,
    due: BTreeSet<(Duration, u64)>,
    /// Those that have all their returns, and only wait in case more minions are listed.
    settling: BTreeSet<(Duration, u64)>,
    /// The last that have finished, so that a late return is not taken for a new job.
    recent: HashSet<Arc<str>>,
    recent_order: VecDeque<Arc<str>>,
    finished: VecDeque<(u64, Summary)>,
    totals: BoardTotals,
}

impl Board {
    /// A board with no jobs, at the time zero.
    pub fn new(limits: BoardLimits, syndics: Syndics) -> Self {
        let gauge = |capacity| Gauge { capacity, ..Gauge::default() };
        Self {
            timeout: limits.timeout,
            syndics,
            now: Duration::ZERO,
            open: BTreeMap::new(),
            numbers: HashMap::new(),
            opened: 0,
            due: BTreeSet::new(),
            settling: BTreeSet::new(),
            recent: HashSet::new(),
            recent_order: VecDeque::new(),
            finished: VecDeque::new(),
            totals: BoardTotals {
                jobs: gauge(limits.jobs),
                minions: gauge(limits.minions),
                ..BoardTotals::default()
            },
        }
    }

    /// Tells it the time, and finishes the jobs that are due. An earlier time than the last is ignored.
    pub fn advance(&mut self, now: Duration) {
        self.now = self.now.max(now);
        while let Some(&(due, number)) = self.due.first().filter(|(due, _)| *due <= self.now) {
            self.finish(number, due, Ending::Waited);
        }
    }

    /// The latest time that it has been told.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// When the next job is due, if time alone will end any.
    pub fn next_due(&self) -> Option<Duration> {
        self.due.first().map(|&(due, _)| due).filter(|&due| due != Duration::MAX)
    }

    /// Whether it is following this job.
    pub fn is_open(&self, jid: &str) -> bool {
        self.numbers.contains_key(jid)
    }

    /// An open job, with its number.
    pub fn find(&self, jid: &str) -> Option<(u64, &Tracker)> {
        let number = *self.numbers.get(jid)?;
        Some((number, &self.open.get(&number)?.tracker))
    }

    /// Takes in an event that was sent at `stamp`.
    ///
    /// # Errors
    /// If its job has too many minions that nobody has announced.
    pub fn see(
        &mut self,
        tag: JobTag<'_>,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
    ) -> Result<(), JobError> {
        if let JobTag::Forwarded { .. } = tag {
            self.syndics = self.syndics.confirmed();
        } else if let (Some(minion), Some(jid)) = (tag.sender(), data.working_on()) {
            self.hear_working(jid, minion);
        }
        let Some(number) = self.find_or_open(tag, data) else { return Ok(()) };
        let (now, renewed) = (self.now, self.now.saturating_add(self.timeout));
        let Some(job) = self.open.get_mut(&number) else { return Ok(()) };
        let seen = job.tracker.see(tag, data, (now, stamp));
        self.totals.late_returns +=
            u64::from(job.is_settling && tag.sender().is_some() && seen == Ok(None));
        if job.tracker.is_runner() {
            job.deadline = Duration::MAX;
        } else if let JobTag::Batch { .. } = tag {
            job.deadline = renewed;
        }
        self.review(number);
        self.make_room();
        self.advance(now);
        Ok(seen.map(drop)?)
    }

    /// Events are missing at this point.
    pub fn miss(&mut self) {
        self.open.values_mut().for_each(|job| job.tracker.miss());
        Vec::from_iter(self.settling.iter().map(|&(_, number)| number))
            .into_iter()
            .for_each(|it| self.review(it));
    }

    /// An event of this one job is missing.
    pub fn miss_of(&mut self, jid: &str) {
        if let Some(&number) = self.numbers.get(jid)
            && let Some(job) = self.open.get_mut(&number)
        {
            job.tracker.miss();
            self.review(number);
        }
    }

    /// Finishes the jobs that only wait in case there are syndics, if none has ever been heard from.
    pub fn settle(&mut self) {
        while self.settle_one() {}
    }

    /// Finishes every job, as at the end of a recording. Whoever has not answered by then is missing.
    pub fn finish_all(&mut self) {
        // Where there are syndics, one more may have been about to report.
        while let Some(&(due, number)) = self.settling.first() {
            let has_syndics = matches!(self.syndics, Syndics::Some(_));
            self.finish(number, if has_syndics { self.now } else { due }, Ending::Waited);
        }
        while let Some((&number, _)) = self.open.first_key_value() {
            self.finish(number, self.now, Ending::Waited);
        }
    }

    /// The job that has been finished for longest, with its number in the order of opening.
    pub fn take_finished(&mut self) -> Option<(u64, Summary)> {
        self.finished.pop_front()
    }

    /// How many are finished, and have yet to be taken.
    pub fn finished_len(&self) -> usize {
        self.finished.len()
    }

    /// What it has counted.
    pub fn totals(&self) -> BoardTotals {
        self.totals
    }

    fn find_or_open(&mut self, tag: JobTag<'_>, data: &JobData<'_>) -> Option<u64> {
        let jid = tag.jid();
        if let Some(&number) = self.numbers.get(jid) {
            return Some(number);
        }
        match tag {
            JobTag::Forwarded { .. } | JobTag::Minions { .. } => return None,
            JobTag::New { .. } | JobTag::RunnerNew { .. } => {}
            // Scheduled returns may share a jid such as `nocache`, and are never late.
            _ if data.is_scheduled() || !self.recent.contains(jid) => {}
            JobTag::Batch { stage, .. } => (stage == "new").then_some(())?,
            JobTag::Return { .. } | JobTag::RunnerReturn { .. } => {
                self.totals.late_returns += 1;
                return None;
            }
        }
        if self.open.len() >= self.totals.jobs.capacity {
            self.give_up_one();
        }
        let (number, deadline) = (self.opened, self.now.saturating_add(self.timeout));
        let tracker = Tracker::new(jid, self.syndics);
        self.open
            .insert(number, Open { tracker, deadline, due: deadline, is_settling: false, size: 0 });
        self.due.insert((deadline, number));
        self.numbers.insert(jid.into(), number);
        self.opened += 1;
        set(&mut self.totals.jobs, self.open.len());
        Some(number)
    }

    /// A minion has said that it is still working on a job.
    pub fn hear_working(&mut self, jid: &str, minion: &str) {
        let until = self.now.saturating_add(self.timeout);
        if let Some(&number) = self.numbers.get(jid)
            && let Some(job) = self.open.get_mut(&number)
            && job.tracker.hear_working(minion, until)
        {
            job.deadline = job.deadline.max(until);
            self.review(number);
        }
    }

    /// Files a job anew after a change.
    fn review(&mut self, number: u64) {
        let Some(job) = self.open.get_mut(&number) else { return };
        let minions = self.totals.minions.used + job.tracker.size() - job.size;
        job.size = job.tracker.size();
        set(&mut self.totals.minions, minions);
        let ends_at = job.tracker.ends_at().map(|end| end.max(self.now));
        let (due, is_settling) = (ends_at.unwrap_or(job.deadline), ends_at.is_some());
        if (due, is_settling) != (job.due, job.is_settling) {
            self.due.remove(&(job.due, number));
            self.settling.remove(&(job.due, number));
            (job.due, job.is_settling) = (due, is_settling);
            self.due.insert((due, number));
            self.settling.extend(is_settling.then_some((due, number)));
        }
    }

    fn make_room(&mut self) {
        while self.totals.minions.used > NAMES_FOR_WAITING_MAX && self.settle_one() {}
        while self.totals.minions.used > self.totals.minions.capacity {
            self.give_up_one();
        }
    }

    fn settle_one(&mut self) -> bool {
        let first =
            self.settling.first().copied().filter(|_| matches!(self.syndics, Syndics::Maybe(_)));
        first.map(|(due, number)| self.finish(number, due, Ending::Waited)).is_some()
    }

    fn give_up_one(&mut self) {
        if !self.settle_one()
            && let Some((&oldest, _)) = self.open.first_key_value()
        {
            self.finish(oldest, self.now, Ending::CutShort);
            self.totals.given_up +=
                u64::from(self.finished.back().is_some_and(|it| !it.1.unknown.is_empty()));
        }
    }

    fn finish(&mut self, number: u64, now: Duration, ending: Ending) {
        let Some(Open { tracker, due, size, .. }) = self.open.remove(&number) else { return };
        self.due.remove(&(due, number));
        self.settling.remove(&(due, number));
        self.numbers.remove(tracker.jid());
        self.totals.jobs.used -= 1;
        self.totals.minions.used -= size;
        let jid = Arc::<str>::from(tracker.jid());
        if self.recent.insert(jid.clone()) {
            self.recent_order.push_back(jid);
        }
        if self.recent_order.len() > self.totals.jobs.capacity
            && let Some(forgotten) = self.recent_order.pop_front()
        {
            self.recent.remove(&forgotten);
        }
        self.finished.push_back((number, tracker.summary(now, ending)));
    }
}

fn set(gauge: &mut Gauge, used: usize) {
    (gauge.used, gauge.peak) = (used, gauge.peak.max(used));
}
