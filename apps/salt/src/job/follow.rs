//! One job: a gather of its returns, and the facts that go into its summary.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use tagbus_core::{
    Deadline, Gather, GatherOptions, HashRoster, Host, Priority, Reply, Scope, Standing,
};

use super::{JobData, JobTag, Names, Summary};
use crate::Event;

/// The most minions that a job takes on, or lists as unexpected, without their being announced.
const UNNAMED_MAX: usize = 200_000;

/// A minion's id is the name of its key's file, so no real one is longer.
const NAME_LEN_MAX: usize = 255;

/// Why a job cannot be followed further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The bus refused.
    #[error(transparent)]
    Bus(#[from] tagbus_core::Error),
    /// The roster has reached its limit.
    #[error("more than {UNNAMED_MAX} minions have returned, and none was announced")]
    TooManyUnannounced,
}

/// Gathers the returns of one job, for a caller that tells it who is expected.
///
/// To learn that from the bus as well, use a [`Watch`](super::Watch).
pub struct Job<H: Host> {
    gather: Gather<H, HashRoster<H::Event>>,
    announced_at: Option<SystemTime>,
    last_return_at: Option<SystemTime>,
    /// Minions that were added because they returned.
    unannounced: usize,
    is_roster_fixed: bool,
    unexpected_max: usize,
    failed: Vec<String>,
    unexpected: BTreeSet<String>,
    summary: Summary,
}

impl<H: Host> Job<H> {
    /// Listens from this call until `deadline`. Its unread returns hold publishers back rather
    /// than be evicted, so read it or drop it.
    ///
    /// # Errors
    /// If the bus has no room, or `jid` is too long for a pattern.
    pub fn open(
        scope: &Scope<H>,
        jid: &str,
        deadline: impl Into<Deadline>,
    ) -> Result<Self, JobError> {
        Self::open_with(scope, jid, GatherOptions::new(deadline))
    }

    pub(super) fn open_with(
        scope: &Scope<H>,
        jid: &str,
        options: GatherOptions,
    ) -> Result<Self, JobError> {
        let options = options.unsealed().yield_uncounted();
        let gather = scope.gather(&JobTag::returns_prefix(jid), HashRoster::new(), options)?;
        // It fails only if the deadline has passed, and then there is nothing to protect.
        _ = gather.set_priority(Priority::Protected);
        Ok(Self {
            gather,
            announced_at: None,
            last_return_at: None,
            unannounced: 0,
            is_roster_fixed: false,
            unexpected_max: UNNAMED_MAX,
            failed: Vec::new(),
            unexpected: BTreeSet::new(),
            summary: Summary { jid: jid.to_owned(), ..Summary::default() },
        })
    }

    /// Expects these minions and no others, whatever is announced.
    ///
    /// # Errors
    /// If the job is over.
    pub fn expect<'a>(
        &mut self,
        minions: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), JobError> {
        self.enrol(minions)?;
        self.is_roster_fixed = true;
        Ok(())
    }

    /// Lets its unread returns be evicted, for a reader that must not hold publishers back.
    pub fn unprotect(&self) {
        _ = self.gather.set_priority(Priority::Normal);
    }

    /// Passes over unexpected minions beyond this many. The default is 200,000.
    pub fn limit_unexpected(&mut self, minions: usize) {
        self.unexpected_max = minions;
    }

    /// Takes in the job's `new` event, which was sent at `stamp`.
    ///
    /// # Errors
    /// If the job is over.
    pub fn announce(
        &mut self,
        data: &JobData<'_>,
        stamp: Option<SystemTime>,
    ) -> Result<(), JobError> {
        if !self.is_roster_fixed {
            self.enrol(data.expected())?;
        }
        self.summary.announced = true;
        self.summary.fun = data.function().or(self.summary.fun.take());
        self.announced_at = self.announced_at.or(stamp);
        Ok(())
    }

    fn enrol<'a>(&mut self, minions: impl IntoIterator<Item = &'a str>) -> Result<(), JobError> {
        minions.into_iter().try_for_each(|minion| self.gather.add(minion).map(drop))?;
        self.gather.seal();
        Ok(())
    }

    /// Makes ready for a return. Until there is an announcement, whoever returns is expected.
    /// Returns whether that has changed the roster, after which the job is to be polled.
    ///
    /// # Errors
    /// If the job is over, or too many have returned unannounced.
    pub fn expect_return(&mut self, minion: &str, data: &JobData<'_>) -> Result<bool, JobError> {
        if self.summary.fun.is_none() {
            self.summary.fun = data.function();
        }
        if self.summary.announced || self.is_roster_fixed {
            return Ok(false);
        } else if self.unannounced == UNNAMED_MAX {
            return Err(JobError::TooManyUnannounced);
        }
        self.unannounced += usize::from(self.gather.add(minion)?);
        if data.is_scheduled() {
            self.gather.seal();
        }
        Ok(true)
    }

    /// The next return that is its minion's first. `None` is the end of the job.
    ///
    /// `read` gives a return's stamp, and whether it reports a failure.
    pub fn poll_return(
        &mut self,
        cx: &mut Context<'_>,
        read: impl Fn(&H::Event) -> (Option<SystemTime>, bool),
    ) -> Poll<Option<Reply<H::Event>>> {
        loop {
            let reply = match ready!(Pin::new(&mut self.gather.next()).poll(cx)) {
                Some(Ok(reply)) => reply,
                // The gather remembers a gap, and then names nobody as missing.
                Some(Err(_)) => continue,
                None => return Poll::Ready(None),
            };
            let unexpected = &mut self.unexpected;
            match reply.standing {
                Standing::Counted => {
                    let (stamp, has_failed) = read(&reply);
                    self.last_return_at = self.last_return_at.max(stamp);
                    self.failed.extend(has_failed.then(|| reply.sender().to_owned()));
                }
                Standing::Stranger
                    if unexpected.len() < self.unexpected_max
                        && reply.sender().len() <= NAME_LEN_MAX
                        && unexpected.insert(reply.sender().into()) => {}
                _ => continue,
            }
            return Poll::Ready(Some(reply));
        }
    }

    /// The job's id.
    pub fn jid(&self) -> &str {
        &self.summary.jid
    }

    /// Those who are expected, and whose returns have not been read.
    pub(crate) fn silent(&self) -> impl Iterator<Item = &str> + Clone {
        self.gather.unanswered()
    }

    /// Whether it has ended because all who were expected have returned.
    pub fn is_complete(&self) -> bool {
        self.gather.outcome() == Some(tagbus_core::Outcome::Complete)
    }

    /// Stops listening. What has come can still be read.
    pub fn end(&self) {
        self.gather.set_deadline(std::time::Duration::ZERO);
    }

    /// What became of it. If it was not read to its end, the silent are unknown.
    pub fn into_summary(mut self) -> Summary {
        let mut summary = std::mem::take(&mut self.summary);
        let (gather, mut silent) = (&self.gather, self.silent().peekable());
        summary.returned = Names::sorted(gather.answered());
        summary.expected = match silent.peek() {
            None => summary.returned.clone(),
            Some(_) => Names::sorted(gather.answered().chain(silent.clone())),
        };
        if gather.outcome().is_some() {
            summary.missing = Names::sorted(gather.missing());
            summary.unknown = Names::sorted(gather.unknown());
        } else {
            summary.unknown = Names::sorted(silent);
        }
        summary.failed = Names::sorted(self.failed.iter().map(String::as_str));
        summary.unexpected = Names::sorted(self.unexpected.iter().map(String::as_str));
        let span = self.announced_at.zip(self.last_return_at);
        summary.duration_s =
            span.map(|(start, end)| end.duration_since(start).unwrap_or_default().as_secs_f64());
        summary
    }
}

impl<H: Host<Event: Borrow<Event>>> Job<H> {
    /// Waits for the next return that is its minion's first. `None` is the end of the job.
    /// A return that cannot be read counts as a failure.
    ///
    /// # Cancel safety
    /// A return is counted only in the poll that gives it.
    pub async fn next(&mut self) -> Option<Reply<H::Event>> {
        std::future::poll_fn(|cx| self.poll_next(cx)).await
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Reply<H::Event>>> {
        self.poll_return(cx, |event| match JobData::read(event.borrow().payload()) {
            Ok(data) => (data.stamp(), data.has_failed()),
            Err(_) => (None, true),
        })
    }
}

impl<H: Host> fmt::Debug for Job<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.summary.jid).field(&self.gather).finish()
    }
}
