//! A job from its publishing to its end, waited for as `salt` waits.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tagbus_core::{Host, Instant, Reply, Scope, Timer};

use super::coverage::Mark;
use super::error::Error;
use super::master::Master;
use super::order::{OneOrMany, Order, Sender, Target};
use super::request::{Published, publish};
use crate::data::{Data, Event};
use crate::job::{Job, JobData, JobTag, Summary, Syndics};
use crate::native::{self, Request};

/// How often the master is asked again, since it may be restarting.
const RETRIES_MAX: u32 = 3;

/// With less, no minion could say that it is working.
const QUESTION_TIME_MIN: Duration = Duration::from_millis(100);

/// The fields of a `new` event that tagbus reads, and what an edge minion is told.
#[derive(Serialize)]
struct Announcement<'a> {
    jid: &'a str,
    fun: &'a OneOrMany<String>,
    arg: &'a [Data],
    minions: &'a [String],
}

/// A job that is running. It comes from [`Master::run`].
pub struct Run<H: Host> {
    master: Master,
    sender: Option<Sender>,
    scope: Scope<H>,
    job: Job<H>,
    /// Until it has been read to its end.
    start: Option<Mark>,
    /// Names in a list that have no key, and so cannot answer.
    keyless: HashSet<String>,
    links: Vec<String>,
    /// When to ask who is still working. `None` once the waiting is over.
    alarm: Option<Timer<H>>,
    /// The last asking.
    question: Option<Job<H>>,
    may_be_working: bool,
    /// A minion that says it is working has the whole timeout again.
    patient_until: Instant,
    /// Questions in a row that the master did not take.
    failures: u32,
    timeout: Duration,
    question_timeout: Duration,
}

impl Master {
    /// Publishes a job, to Salt's minions and to the daemon's edge minions.
    ///
    /// A [`Feed`](super::Feed) must be bringing the events under `salt/job/` onto `scope`'s bus, and
    /// on a master of syndics those under `syndic/` too.
    ///
    /// # Errors
    /// If nobody matches, or the master cannot be reached or refuses.
    ///
    /// # Cancel safety
    /// If it is dropped, the job may have been published.
    pub async fn run<H: Host<Event: Borrow<Event>>>(
        &self,
        scope: &Scope<H>,
        order: &Order,
    ) -> Result<Run<H>, Error> {
        let (mut master, config) = (self.clone(), self.config()?);
        let label = order.sender.as_ref().map_or("job".into(), |it| format!("{}: job", it.name));
        let scope = scope.scope(label)?;
        let mut job = Job::to_publish(&scope, &order.jid, config.syndics)?;
        let (start, started_at) = (self.coverage.mark(), SystemTime::now());

        let mut links = match order.sender {
            // The master could not check a user's right to those.
            Some(_) => Vec::new(),
            None => self.ask(&Request::Hello).await?.map_or(Vec::new(), |it| it.1.links),
        };
        links.retain(|id| order.target.matches_id(id));
        let is_for_links_only =
            !links.is_empty() && (order.target.is_within(&links) || !config.is_for(&self.sock_dir));
        let published = match is_for_links_only {
            true => Published::default(),
            false => match publish(self, order).await {
                Err(Error::NoMinions) if !links.is_empty() => Published::default(),
                published => published?,
            },
        };

        let (jid, fun, arg) = (&*order.jid, &order.fun, &order.arg);
        let data = Data::from_serde(&Announcement { jid, fun, arg, minions: &links }).stamped();
        let is_announced =
            !published.minions.is_empty() || config.has_syndics() && !is_for_links_only;
        let new = (!is_announced).then(|| JobTag::prefix(jid) + "new");
        let tags =
            new.into_iter().chain(links.iter().map(|id| [native::LINK_JOB_PREFIX, id].concat()));
        let events = tags.map(|tag| Event::new(tag, data.clone())).collect::<Vec<_>>();
        master.fire(&events).await.map_err(|error| Error::Started(Box::new(error)))?;

        let Published { minions, keyless } = published;
        let expected = minions.iter().chain(&links).chain(&keyless).map(String::as_str);
        let began = (job.now(), started_at);
        job.tracker.publish(expected, &JobData::read(&data).unwrap_or_default(), began);
        // Only the syndic that has a minion has its key.
        let keyless =
            keyless.into_iter().filter(|id| !config.has_syndics() && !links.contains(id)).collect();
        let timeout = order.timeout.unwrap_or(config.timeout);
        let syndic_wait =
            if let Syndics::Some(wait) = config.syndics { wait } else { Duration::ZERO };
        Ok(Run {
            alarm: Some(scope.timer(timeout.max(syndic_wait))?),
            question: None,
            may_be_working: true,
            patient_until: Instant::ZERO,
            failures: 0,
            timeout,
            question_timeout: order
                .gather_job_timeout
                .unwrap_or(config.gather_job_timeout)
                .max(QUESTION_TIME_MIN)
                .saturating_add(syndic_wait),
            sender: order.sender.clone(),
            master,
            scope,
            job,
            start: Some(start),
            keyless,
            links,
        })
    }
}

impl<H: Host<Event: Borrow<Event>>> Run<H> {
    /// Waits for the next return. `None` is the end.
    ///
    /// After the master's `timeout`, the silent minions are asked whether they are still working.
    /// It goes on for as long as any says so within `gather_job_timeout`.
    ///
    /// # Errors
    /// If the master cannot be asked, several times over. The job itself goes on.
    ///
    /// # Cancel safety
    /// No return is lost, but a question may be asked twice.
    pub async fn next(&mut self) -> Result<Option<Reply<H::Event>>, Error> {
        loop {
            if self.awaits_only_the_keyless() {
                self.stop_waiting();
            }
            let Self { job, question, alarm, .. } = self;
            tokio::select! {
                biased;
                reply = job.next() => {
                    if matches!(reply, Ok(None)) {
                        self.check_coverage();
                    }
                    return Ok(reply?);
                }
                Some(answer) = async { question.as_mut()?.next().await.ok()? } => {
                    if says_working(answer.event.borrow()) {
                        self.may_be_working = true;
                        self.patient_until = self.scope.bus().after(self.timeout);
                    }
                }
                Some(_) = async { Some(alarm.as_mut()?.await) } => self.ask_or_stop().await?,
            }
        }
    }

    fn awaits_only_the_keyless(&self) -> bool {
        let (tracker, keyless) = (&self.job.tracker, &self.keyless);
        (1..=keyless.len()).contains(&tracker.counts().1)
            && tracker.silent().all(|id| keyless.contains(id))
    }

    fn check_coverage(&mut self) {
        if self.start.take().is_some_and(|start| !self.master.coverage.is_whole_since(start)) {
            self.job.tracker.miss();
        }
    }

    async fn ask_or_stop(&mut self) -> Result<(), Error> {
        let can_answer =
            |id: &&str| !self.keyless.contains(*id) && !self.links.iter().any(|link| link == id);
        let silent = Vec::from_iter(self.job.tracker.silent().filter(can_answer));
        if !self.may_be_working && self.scope.bus().now() < self.patient_until {
            self.alarm = Some(self.scope.timer(self.patient_until)?);
            return Ok(());
        } else if !self.may_be_working || silent.is_empty() {
            self.stop_waiting();
            return Ok(());
        }
        // Quoted, so that it stays text.
        let jid = format!("'{}'", self.job.tracker.jid());
        let order = Order::new(Target::list(silent.iter().copied()), JobData::QUESTION, &[&jid])?;
        let order = Order { sender: self.sender.clone(), ..order };
        self.question = None;
        let question =
            self.question.insert(Job::to_publish(&self.scope, &order.jid, Syndics::None)?);
        question.unprotect();
        question.tracker.choose(silent);
        match publish(&self.master, &order).await {
            Ok(_) | Err(Error::NoMinions) => (self.may_be_working, self.failures) = (false, 0),
            Err(_) if self.failures < RETRIES_MAX => self.failures += 1,
            Err(error) => return Err(Error::Started(Box::new(error))),
        }
        self.alarm = Some(self.scope.timer(self.question_timeout)?);
        Ok(())
    }

    /// Waits for no more returns. Those that have come can still be read, and then the rest are
    /// missing.
    pub fn stop_waiting(&mut self) {
        (self.alarm, self.question) = (None, None);
        self.job.end();
    }

    /// Lets its returns be dropped when the store is full, so that a slow caller holds no publisher.
    pub fn unprotect(&self) {
        self.job.unprotect();
    }

    /// How many minions are to answer. On a master of syndics, that grows as they report.
    pub fn expected(&self) -> usize {
        self.job.tracker.counts().0
    }

    /// What became of it. The silent are unknown, and not missing, if it was not read to its end,
    /// or if a feed of its master has lost events, lost its connection or ended meanwhile.
    pub fn into_summary(mut self) -> Summary {
        self.check_coverage();
        self.job.summary()
    }

    /// What has become of it, for a caller that will not see the returns still to come.
    pub fn abandon(mut self) -> Summary {
        self.job.tracker.miss();
        self.into_summary()
    }
}

/// A minion that has the job describes it, and one that has not returns an empty map.
fn says_working(answer: &Event) -> bool {
    let description = answer.payload().value().ok().and_then(|data| data.get("return"));
    description.is_some_and(|description| description.entries().next().is_some())
}

impl<H: Host> fmt::Debug for Run<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&self.job).finish()
    }
}
