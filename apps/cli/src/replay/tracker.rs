//! The jobs that are open, and a bounded memory of those that were.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Wake;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use hashbrown::{HashMap, HashSet};
use tagbus_salt::internal::{JobData, JobTag, native};
use tagbus_salt::{Event, Summary};
use tagbus_std::Host;
use tagbus_std::Instant;
use tagbus_std::simulated::Scope;
use tagbus_std::simulated::Simulated;

use super::job::{Decoded, Facts, Job};

/// Salt's have 20 digits, and perhaps a process id.
const JID_LEN_MAX: usize = 255;

#[derive(Default)]
pub struct Totals {
    pub events: u64,
    pub jobs: u64,
    pub with_failures: u64,
    pub with_missing: u64,
    pub given_up: u64,
    /// Places where the recording says that it lacks events.
    pub gaps: u64,
    /// Returns for a job that was already over.
    pub late_returns: u64,
}

pub struct Tracker {
    scope: Scope<Decoded>,
    timeout: Duration,
    max_jobs: usize,
    /// Jobs with a lower number were opened before the last gap.
    first_after_gap: u64,
    /// The bus's clock is brought up to this only when a deadline is due, or is about to be set.
    now: Instant,
    next_deadline: Instant,
    /// By the order of opening.
    open: BTreeMap<u64, Job>,
    numbers: HashMap<String, u64>,
    /// The last `max_jobs` that finished, so that a late return is not taken for a new job.
    recent: HashSet<Arc<str>>,
    recent_order: VecDeque<Arc<str>>,
    woken: Woken,
    /// The woken jobs that are being attended to.
    turn: Vec<u64>,
    finished: Vec<Summary>,
    totals: Totals,
}

/// The numbers of the jobs that have been woken.
#[derive(Clone, Default)]
struct Woken(Arc<Mutex<Vec<u64>>>);

impl Woken {
    fn numbers(&self) -> MutexGuard<'_, Vec<u64>> {
        tagbus_service::lock(&self.0)
    }
}

struct JobWaker(u64, Woken);

impl Wake for JobWaker {
    fn wake(self: Arc<Self>) {
        self.1.numbers().push(self.0);
    }
}

impl Tracker {
    pub fn new(scope: Scope<Decoded>, timeout: Duration, max_jobs: usize) -> Self {
        Self {
            scope,
            timeout,
            max_jobs,
            first_after_gap: 0,
            now: Instant::ZERO,
            next_deadline: Instant::ZERO,
            open: BTreeMap::new(),
            numbers: HashMap::new(),
            recent: HashSet::new(),
            recent_order: VecDeque::new(),
            woken: Woken::default(),
            turn: Vec::new(),
            finished: Vec::new(),
            totals: Totals::default(),
        }
    }

    pub fn advance(&mut self, elapsed: Duration) {
        self.now = self
            .now
            .plus(Instant::from_elapsed(elapsed, Simulated::<&str>::TICKS_PER_SECOND).ticks());
        if self.now >= self.next_deadline {
            self.set_clock();
            self.read_returns();
        }
    }

    fn set_clock(&mut self) {
        self.next_deadline = self.scope.bus().host().advance_to(self.now);
    }

    pub fn publish(
        &mut self,
        event: &Event,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
    ) -> Result<()> {
        self.prepare_for(event.tag(), data, stamp).context("cannot follow the job")?;
        let decoded =
            Decoded(Facts { event: event.clone(), stamp, has_failed: data.has_failed() }.into());
        self.scope.bus().publish(decoded).map_err(|refused| refused.error)?;
        self.totals.events += 1;
        self.read_returns();
        Ok(())
    }

    /// Sees to it that a gather is listening before an event is published.
    fn prepare_for(
        &mut self,
        tag: &str,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
    ) -> Result<()> {
        let Some(tag) = JobTag::parse(tag) else {
            if tag == native::LOST_TAG {
                self.totals.gaps += 1;
                self.first_after_gap = self.totals.jobs;
            }
            return Ok(());
        };
        match tag {
            JobTag::New { jid } => self.job(jid)?.announce(data, stamp)?,
            // Scheduled returns may share a jid such as `nocache`, and are never late.
            JobTag::Return { jid, .. }
                if self.recent.contains(jid)
                    && !self.numbers.contains_key(jid)
                    && !data.is_scheduled() =>
            {
                self.totals.late_returns += 1;
            }
            JobTag::Return { jid, minion } => self.job(jid)?.expect_return(minion, data)?,
        }
        Ok(())
    }

    /// Lets each job that has been woken take its returns, the oldest first.
    pub fn read_returns(&mut self) {
        loop {
            std::mem::swap(&mut self.turn, &mut self.woken.numbers());
            if self.turn.is_empty() {
                return;
            }
            self.turn.sort_unstable_by(|a, b| b.cmp(a));
            while let Some(number) = self.turn.pop() {
                if self.open.get_mut(&number).is_some_and(|job| job.read_returns().is_ready()) {
                    self.finish(number);
                }
            }
        }
    }

    pub fn take_finished(&mut self) -> impl Iterator<Item = Summary> {
        self.finished.drain(..)
    }

    pub fn into_totals(self) -> Totals {
        self.totals
    }

    fn job(&mut self, jid: &str) -> Result<&mut Job> {
        ensure!(jid.len() <= JID_LEN_MAX, "its id is longer than {JID_LEN_MAX} bytes");
        let number = self.numbers.get(jid).copied().unwrap_or(self.totals.jobs);
        if number == self.totals.jobs {
            if self.open.len() == self.max_jobs
                && let Some((&oldest, _)) = self.open.first_key_value()
            {
                self.finish(oldest);
            }
            let waker = Arc::new(JobWaker(number, self.woken.clone())).into();
            self.set_clock();
            self.open.insert(number, Job::open(&self.scope, jid, self.timeout, waker)?);
            self.set_clock();
            self.numbers.insert(jid.to_owned(), number);
            self.totals.jobs += 1;
        }
        Ok(self.open.get_mut(&number).expect("it was open, or has just been opened"))
    }

    fn finish(&mut self, number: u64) {
        let Some(mut summary) = self.open.remove(&number).map(Job::into_summary) else {
            return;
        };
        self.numbers.remove(&summary.jid);
        let jid = Arc::<str>::from(summary.jid.as_str());
        if self.recent.insert(jid.clone()) {
            self.recent_order.push_back(jid);
        }
        if self.recent_order.len() > self.max_jobs
            && let Some(forgotten) = self.recent_order.pop_front()
        {
            self.recent.remove(&forgotten);
        }
        self.totals.given_up += u64::from(!summary.unknown.is_empty());
        if number < self.first_after_gap {
            summary.doubt();
        }
        self.totals.with_failures += u64::from(!summary.failed.is_empty());
        self.totals.with_missing += u64::from(!summary.missing.is_empty());
        self.finished.push(summary);
    }
}
