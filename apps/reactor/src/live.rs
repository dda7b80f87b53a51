//! The reactor of a running daemon.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use serde::Serialize;
use tagbus_salt::Event;
use tagbus_salt::client::Master;
use tagbus_salt::internal::{Coverage, JobTag, Origin, Outbox};
use tagbus_service::lock;
use tagbus_tokio::{StartError, Tokio};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::action::{Call, Job};
use crate::call;
use crate::chain::Chain;
use crate::chain::travel::Travels;
use crate::config::{Options, Rule, Rules};
use crate::engine::rulebook::Rulebook;
use crate::engine::{Engine, Outcome, Run, World};
use crate::stats::Stats;
use crate::storm::StormWatch;
use crate::trigger::{self, Trigger};
use crate::workers::Pools;

/// Events that have been fired at a master, and have not come back from it.
const ECHOES_MAX: usize = 100_000;

/// The wall clock has been set if it has moved this much more or less than the steady one.
const STEP_MIN: Duration = Duration::from_millis(200);

type Publishing = BoxFuture<'static, Result<(), String>>;

/// Where the reactor's events go.
pub enum Outlet {
    /// A bus in this process. The function puts an event on it, and does not offer it back. It is
    /// told whether the event is part of a loop.
    Local(Box<dyn Fn(Event, bool) -> Publishing + Send + Sync>),
    /// Another publisher, all of whose events are [offered](Reactor::offer).
    Attached(Outbox),
}

/// Runs rules on the events that it is offered. It is meant for a tokio runtime of one thread.
pub struct Reactor {
    engine: Arc<Engine<Live>>,
    book: Rulebook<Live>,
    watch: Mutex<StormWatch>,
    /// Both clocks at the last review, and the task that publishes its reports.
    reviewed: Mutex<(Instant, SystemTime, Option<JoinHandle<()>>)>,
    tasks: TaskTracker,
    reloads: Mutex<Reloads>,
}

#[derive(Clone, Default)]
struct Reloads {
    good: u64,
    bad: u64,
    error: Option<String>,
}

struct Live {
    outlet: Outlet,
    /// The chains of the events that are on their way through another publisher, by their stamps.
    echoes: Mutex<BTreeMap<String, (String, Chain)>>,
    master: Mutex<Option<Master>>,
    pools: Pools,
    /// Where events from outside may be missing. It outlasts a reload, as jobs in flight do.
    coverage: Arc<Coverage>,
}

impl Reactor {
    /// A reactor with no rules.
    ///
    /// # Errors
    /// If its bus cannot be started.
    pub fn new(options: &Options, outlet: Outlet) -> Result<Self, StartError> {
        let live = Live {
            outlet,
            echoes: Mutex::default(),
            master: None.into(),
            pools: Pools::default(),
            coverage: Arc::default(),
        };
        let engine = Engine::new(live, options)?;
        Ok(Self {
            book: Rulebook::new(&engine),
            engine,
            watch: Mutex::default(),
            reviewed: (Instant::now(), SystemTime::now(), None).into(),
            tasks: TaskTracker::new(),
            reloads: Mutex::default(),
        })
    }

    /// Puts checked rules in force, whose jobs go to `master`. Those that are unchanged go on.
    pub fn load(&self, rules: &Rules<'_>, master: Option<Master>) {
        let world = &self.engine.world;
        *lock(&world.master) = master.map(|master| world.coverage.clone().share_with(master));
        lock(&self.watch).load(rules.limits, rules.options);
        self.book.load(rules).into_iter().for_each(|task| _ = self.tasks.spawn(task));
        self.engine.world.pools.load(rules.workers);
    }

    /// Makes it one of several sites. Its events then carry their causes, and it follows the causes
    /// of those that come from the others.
    pub fn join(&self, site: &str) {
        _ = self.engine.travels.set(Travels::new(site));
    }

    /// The cause of an event that a rule's job has led to, for another site.
    pub fn cause_of(&self, event: &Event) -> Option<String> {
        Some(self.engine.travels.get()?.write(&self.engine.chain_of_job(event)?))
    }

    /// Counts a reload, or why one was refused.
    pub fn note_reload(&self, error: Option<&str>) {
        let mut reloads = lock(&self.reloads);
        *if error.is_some() { &mut reloads.bad } else { &mut reloads.good } += 1;
        reloads.error = error.map(|error| tagbus_service::excerpt(error, 2000).into());
    }

    /// Counts an event from outside towards a storm. Returns false if a `[[limit]]` drops it.
    pub fn admit(&self, event: &Event, source: &dyn Display) -> bool {
        let is_admitted = lock(&self.watch).admit(event, source, || self.engine.now());
        if !is_admitted && JobTag::parse(event.tag()).is_some() {
            self.note_gap();
        }
        is_admitted
    }

    /// Whether [`offer`](Self::offer) would do anything.
    pub fn is_listening(&self) -> bool {
        self.engine.is_listening()
    }

    /// Shows the rules an event that has been published. It waits only for the processor.
    pub async fn offer(&self, event: Event) {
        let chain =
            self.engine.world.take_echo(&event).or_else(|| call::claim(&self.engine, &event));
        // The returns of another site's job may land here.
        if Origin::cause_of(&event).is_some()
            && let Some(JobTag::New { jid }) = JobTag::parse(event.tag())
            && let Some(brought) = self.engine.chain_brought_by(&event)
        {
            self.engine.remember_job(jid, &brought);
        }
        self.engine.offer(Trigger::new(event, chain)).await;
    }

    /// Publishes an event of the daemon's own, which rules can answer.
    pub async fn report(&self, tag: String, data: &impl Serialize) {
        self.engine.publish_report(trigger::report(tag, data), None).await;
    }

    /// Says that events may be missing, so that no job in flight calls a minion silent.
    pub fn note_gap(&self) {
        self.engine.world.note_gap();
    }

    /// Looks for storms, and for steps of the wall clock. Call it each second.
    pub fn review(&self) {
        let (steady, wall, reporting) = &mut *lock(&self.reviewed);
        let elapsed = std::mem::replace(steady, Instant::now()).elapsed();
        let expected = std::mem::replace(wall, SystemTime::now()) + elapsed;
        if wall.duration_since(expected).unwrap_or_else(|back| back.duration()) > STEP_MIN {
            self.engine.clock_step.notify_waiters();
        }
        self.engine.expected.sweep(self.engine.now());
        self.book.note_time(elapsed);
        let (reports, engine) = (lock(&self.watch).review(elapsed), self.engine.clone());
        // While the bus is held up, the log has to do.
        if !reports.is_empty() && reporting.as_ref().is_none_or(JoinHandle::is_finished) {
            *reporting = Some(tokio::spawn(async move {
                for report in reports {
                    engine.publish_report(report, None).await;
                }
            }));
        }
    }

    /// Its usage, unless it has nothing to do and nothing to tell.
    pub fn stats(&self) -> Option<Stats> {
        let (watch, Reloads { good, bad, error }) =
            (lock(&self.watch), lock(&self.reloads).clone());
        let stats = Stats {
            workers: self.engine.world.pools.stats(),
            storms: watch.storms,
            limited: watch.limited,
            reloads: good,
            bad_reloads: bad,
            reload_error: error,
            ..self.book.stats()
        };
        let is_attached = matches!(self.engine.world.outlet, Outlet::Attached(_));
        let has_work =
            stats.reactions + stats.schedules + stats.workers.len() > 0 || watch.has_limits();
        (is_attached || has_work || watch.storms + good + bad > 0).then_some(stats)
    }

    /// Stops the schedules, and completes when the reactions `have_seen_all` and have nothing left to do.
    pub async fn finish_work(&self, have_seen_all: impl Fn() -> bool) {
        self.engine.stop_schedules();
        while !(have_seen_all() && self.engine.is_idle()) {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Cancels what is left, gives that `patience` to be reported, and ends the workers.
    pub async fn stop(&self, patience: Duration) {
        self.book.unload();
        self.tasks.close();
        _ = tokio::join!(timeout(patience, self.tasks.wait()), self.engine.world.pools.stop());
    }
}

impl Live {
    fn take_echo(&self, event: &Event) -> Option<Chain> {
        let mut echoes = lock(&self.echoes);
        let stamp = (!echoes.is_empty()).then(|| stamp_of(event))??;
        echoes.get(stamp).filter(|(tag, _)| tag == event.tag())?;
        echoes.remove(stamp).map(|(_, chain)| chain)
    }

    fn expect_echo(&self, event: &Event, chain: Chain) {
        let mut echoes = lock(&self.echoes);
        if echoes.len() == ECHOES_MAX {
            echoes.pop_first();
        }
        echoes.extend(stamp_of(event).map(|stamp| (stamp.into(), (event.tag().into(), chain))));
    }
}

fn stamp_of(event: &Event) -> Option<&str> {
    event.payload().value().ok()?.get("_stamp")?.as_str()
}

impl World for Live {
    type Host = Tokio<Trigger>;
    const IS_LIVE: bool = true;

    fn wall_time(_: &Engine<Self>) -> SystemTime {
        SystemTime::now()
    }

    fn note_gap(&self) {
        self.coverage.note_gap();
    }

    async fn publish(
        engine: &Engine<Self>,
        event: Event,
        chain: Option<Chain>,
    ) -> Result<Option<Trigger>, String> {
        match &engine.world.outlet {
            Outlet::Local(publish) => {
                let event = match engine.travels.get().zip(chain.as_ref()) {
                    Some((travels, chain)) => {
                        let cause = Some(travels.write(chain).into());
                        Origin::put_on(event, Arc::new(Origin { site: None, cause }))
                    }
                    None => event,
                };
                publish(event.clone(), chain.as_ref().is_some_and(Chain::has_cycle))
                    .await
                    .map(|()| Some(Trigger::new(event, chain)))
            }
            Outlet::Attached(outbox) => {
                if let Some(chain) = chain.filter(|_| engine.is_listening()) {
                    engine.world.expect_echo(&event, chain);
                }
                outbox.fire(vec![event.clone()], ()).await.map(|()| None).map_err(|error| {
                    match &*error {
                        tagbus_salt::client::Error::Connect { problem, .. } => {
                            engine.world.take_echo(&event);
                            format!("the master's bus cannot be reached: {problem}")
                        }
                        error => error.to_string(),
                    }
                })
            }
        }
    }

    async fn run_job(engine: &Engine<Self>, run: &Run<'_, Self>, job: Job) -> Outcome {
        let master = lock(&engine.world.master).clone();
        match master {
            Some(master) => crate::job::run(engine, run, &master, job).await,
            None => Outcome::cancelled(),
        }
    }

    async fn run_call(engine: &Engine<Self>, run: &Run<'_, Self>, call: Call) -> Outcome {
        let master = lock(&engine.world.master).clone();
        match master {
            Some(master) => call::run(engine, run, &master, call).await,
            None => Outcome::cancelled(),
        }
    }

    async fn ask_worker(&self, rule: &Rule, pool: &str, event: Event) -> (Outcome, Vec<Event>) {
        self.pools.ask(pool, rule, event).await
    }
}
