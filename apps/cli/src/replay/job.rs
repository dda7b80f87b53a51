//! One job: its gather while it is open, and its summary afterwards.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use serde::Serialize;
use tagbus_salt::{Event, JobData, JobTag};
use tagbus_std::simulated::{Gather, Scope};
use tagbus_std::{Error, GatherOptions, HashRoster, Reply, Standing, Tagged};

use super::names::Names;

/// The most minions that a job takes on, or lists as unexpected, without their being announced.
const UNNAMED_MAX: usize = 200_000;

/// What a job needs to know of an event, so that its data is read only once.
pub struct Facts {
    pub event: Event,
    pub stamp: Option<SystemTime>,
    pub has_failed: bool,
}

/// Behind a pointer, since it is moved several times on its way to the job.
#[derive(Clone)]
pub struct Decoded(pub Rc<Facts>);

impl Tagged for Decoded {
    fn tag(&self) -> &str {
        self.0.event.tag()
    }

    fn weight(&self) -> usize {
        self.0.event.weight()
    }
}

/// What became of a job. Its fields are the `--json` format, and each list is sorted.
#[derive(Default, Serialize)]
pub struct Summary {
    pub jid: String,
    pub fun: Option<String>,
    /// Whether its `new` event was seen. If not, those who returned count as expected.
    pub announced: bool,
    pub expected: Names,
    pub returned: Names,
    /// Those of `returned` who reported a failure.
    pub failed: Vec<String>,
    pub missing: Names,
    /// In place of `missing`, for a job that was given up.
    pub unknown: Names,
    /// Those who returned without being expected.
    pub unexpected: BTreeSet<String>,
    /// From the announcement to the last return.
    pub duration_s: Option<f64>,
}

pub struct Job {
    gather: Gather<Decoded>,
    waker: Waker,
    announced_at: Option<SystemTime>,
    last_return_at: Option<SystemTime>,
    /// Minions that were added because they returned.
    unannounced: usize,
    summary: Summary,
}

impl Job {
    /// `waker` is woken when [`Self::read_returns`] has something to do.
    pub fn open(
        scope: &Scope<Decoded>,
        jid: &str,
        timeout: Duration,
        waker: Waker,
    ) -> Result<Self, Error> {
        let options = GatherOptions::new(timeout).unsealed().yield_uncounted();
        Ok(Self {
            gather: scope.gather(&JobTag::returns_prefix(jid), HashRoster::new(), options)?,
            waker,
            announced_at: None,
            last_return_at: None,
            unannounced: 0,
            summary: Summary { jid: jid.to_owned(), ..Summary::default() },
        })
    }

    pub fn announce(&mut self, data: &JobData<'_>, stamp: Option<SystemTime>) -> Result<(), Error> {
        data.expected().try_for_each(|minion| self.gather.add(minion).map(drop))?;
        self.gather.seal();
        self.summary.announced = true;
        self.summary.fun = data.function().or(self.summary.fun.take());
        self.announced_at = self.announced_at.or(stamp);
        self.waker.wake_by_ref();
        Ok(())
    }

    /// Makes ready for a return. Until there is an announcement, whoever returns is expected.
    pub fn expect_return(&mut self, minion: &str, data: &JobData<'_>) -> anyhow::Result<()> {
        if self.summary.fun.is_none() {
            self.summary.fun = data.function();
        }
        if !self.summary.announced {
            ensure!(
                self.unannounced < UNNAMED_MAX,
                "more than {UNNAMED_MAX} minions have returned, and none was announced"
            );
            self.unannounced += usize::from(self.gather.add(minion)?);
            if data.is_scheduled() {
                self.gather.seal();
            }
            self.waker.wake_by_ref();
        }
        Ok(())
    }

    /// Takes the returns that have come. It is ready when the job is over.
    pub fn read_returns(&mut self) -> Poll<()> {
        loop {
            let next =
                Pin::new(&mut self.gather.next()).poll(&mut Context::from_waker(&self.waker));
            match std::task::ready!(next) {
                Some(Ok(reply)) => self.note(&reply),
                // The gather remembers a gap, and then names nobody as missing.
                Some(Err(_)) => {}
                None => return Poll::Ready(()),
            }
        }
    }

    fn note(&mut self, reply: &Reply<Decoded>) {
        match reply.standing {
            Standing::Counted => {
                self.last_return_at = self.last_return_at.max(reply.0.stamp);
                if reply.0.has_failed {
                    self.summary.failed.push(reply.sender().to_owned());
                }
            }
            Standing::Stranger if self.summary.unexpected.len() < UNNAMED_MAX => {
                self.summary.unexpected.insert(reply.sender().to_owned());
            }
            Standing::Stranger | Standing::Duplicate => {}
        }
    }

    /// If the job is not over, those who have not answered are unknown.
    pub fn into_summary(self) -> Summary {
        let Self { gather, mut summary, .. } = self;
        let mut silent = gather.missing().chain(gather.unknown()).peekable();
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
        summary.failed.sort_unstable();
        let span = self.announced_at.zip(self.last_return_at);
        summary.duration_s =
            span.map(|(start, end)| end.duration_since(start).unwrap_or_default().as_secs_f64());
        summary
    }
}
