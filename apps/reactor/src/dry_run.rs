//! The rules on a simulated clock, saying what they would do.
//!
//! Fired events are followed, so chains and loops show. Jobs and workers end at once, and bring
//! nothing back. Only SLS files are really rendered.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use tagbus_core::Instant;
use tagbus_salt::{Data, Event};
use tagbus_service::lock;
use tagbus_std::simulated::Simulated;
use tokio::runtime::{Builder, Runtime};

use crate::action::{Call, Deed, Job};
use crate::chain::Chain;
use crate::config::{Rule, Rules};
use crate::engine::rulebook::Rulebook;
use crate::engine::{Engine, Outcome, Run, World};
use crate::sls::entry::POOL;
use crate::stats::RuleStats;
use crate::storm::StormWatch;
use crate::trigger::{self, LOOP_TAG, Trigger};
use crate::workers::Pools;

/// One thing that would have happened. Its fields are the JSON format.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// When, from the first event.
    pub at_s: f64,
    /// The rule's name. A loop or a limit has none.
    pub rule: Option<String>,
    /// The tag of the event that it answers.
    pub trigger: Option<String>,
    /// `fire`, `run`, `runner`, `wheel`, `worker`, `failed`, `dropped`, `skipped`, `loop` or `limit`.
    pub what: String,
    /// The event, the job, the request, or the data of the report.
    pub details: Data,
}

/// Rules that act on nothing.
pub struct DryRun {
    engine: Arc<Engine<Pretence>>,
    book: Rulebook<Pretence>,
    watch: StormWatch,
    tasks: FuturesUnordered<BoxFuture<'static, ()>>,
    is_woken: Arc<Flag>,
}

struct Pretence {
    /// The time of day, and the bus's time at which it was that.
    wall: Mutex<(SystemTime, Duration)>,
    steps: Mutex<Vec<Step>>,
    /// The pool that renders SLS files, on a real clock.
    renderer: Option<(Pools, Runtime)>,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl DryRun {
    /// Starts checked rules at a time of day.
    ///
    /// # Errors
    /// If there is no memory for its bus, or SLS files cannot be rendered.
    pub fn new(rules: &Rules<'_>, start: SystemTime) -> io::Result<Self> {
        let renderer = rules.workers.iter().find(|pool| *pool.name == *POOL).map(|pool| {
            let (pools, runtime) =
                (Pools::default(), Builder::new_current_thread().enable_all().build()?);
            runtime.block_on(async { pools.load(std::slice::from_ref(pool)) });
            io::Result::Ok((pools, runtime))
        });
        let (wall, renderer) = (Mutex::new((start, Duration::ZERO)), renderer.transpose()?);
        let engine =
            Engine::new(Pretence { wall, steps: Mutex::default(), renderer }, rules.options)
                .map_err(io::Error::other)?;
        let book = Rulebook::new(&engine);
        let (tasks, mut watch) = (book.load(rules).into_iter().collect(), StormWatch::default());
        watch.load(rules.limits, rules.options);
        Ok(Self { engine, book, watch, tasks, is_woken: Flag(true.into()).into() })
    }

    /// Publishes an event, and calls `show` for all that comes of it at once.
    ///
    /// # Errors
    /// The first from `show`.
    pub fn offer<E>(
        &mut self,
        event: Event,
        show: &mut impl FnMut(Step) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.watch.admit(&event, &"", || self.engine.now()) {
            let (engine, trigger) = (self.engine.clone(), Trigger::new(event, None));
            self.tasks.push(Box::pin(async move { engine.offer(trigger).await }));
            self.is_woken.wake_by_ref();
        } else {
            note(&self.engine, None, Some(event.tag()), "limit", Data::empty());
        }
        self.settle(show)
    }

    /// Lets time pass, one deadline after another.
    ///
    /// # Errors
    /// The first from `show`.
    pub fn advance<E>(
        &mut self,
        by: Duration,
        show: &mut impl FnMut(Step) -> Result<(), E>,
    ) -> Result<(), E> {
        let end = self.engine.bus.after(by);
        while self.engine.bus.now() < end {
            self.settle(show)?;
            let clock = self.engine.bus.host();
            clock.advance_to(clock.advance(Duration::ZERO).min(end));
        }
        self.settle(show)
    }

    /// Steps the wall clock, as a suspend or an operator does.
    pub fn set_time(&mut self, time: SystemTime) {
        *lock(&self.engine.world.wall) = (time, self.engine.now());
        self.engine.clock_step.notify_waiters();
    }

    /// Stops the schedules, lets what is queued have its turn, and returns each rule's counts.
    ///
    /// # Errors
    /// The first from `show`.
    pub fn finish<E>(
        mut self,
        show: &mut impl FnMut(Step) -> Result<(), E>,
    ) -> Result<Vec<RuleStats>, E> {
        self.settle(show)?;
        self.engine.stop_schedules();
        while let next = self.engine.bus.host().advance(Duration::ZERO)
            && next != Instant::NEVER
            && !self.engine.is_idle()
        {
            self.engine.bus.host().advance_to(next);
            self.settle(show)?;
        }
        let rules = self.book.rule_stats();
        self.book.unload();
        self.settle(show).map(|()| rules)
    }

    fn settle<E>(&mut self, show: &mut impl FnMut(Step) -> Result<(), E>) -> Result<(), E> {
        let waker = Waker::from(self.is_woken.clone());
        while self.is_woken.0.swap(false, Relaxed) {
            while self.tasks.poll_next_unpin(&mut Context::from_waker(&waker))
                == Poll::Ready(Some(()))
            {}
        }
        std::mem::take(&mut *lock(&self.engine.world.steps)).into_iter().try_for_each(show)
    }
}

fn note(
    engine: &Engine<Pretence>,
    rule: Option<&str>,
    trigger: Option<&str>,
    what: &str,
    details: Data,
) {
    let (rule, trigger, at_s) =
        (rule.map(String::from), trigger.map(String::from), engine.now().as_secs_f64());
    lock(&engine.world.steps).push(Step { at_s, rule, trigger, what: what.into(), details });
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<&'a str>,
    tag: &'a str,
    data: &'a Data,
}

impl World for Pretence {
    type Host = Simulated<Trigger>;
    const IS_LIVE: bool = false;

    fn wall_time(engine: &Engine<Self>) -> SystemTime {
        let (time, then) = *lock(&engine.world.wall);
        time + (engine.now() - then)
    }

    fn observe(engine: &Engine<Self>, run: &Run<'_, Self>, deed: &Deed) {
        let note =
            |what, details| note(engine, Some(&run.rule.name), Some(run.trigger), what, details);
        match deed {
            Deed::Fire { tags, data } => {
                for tag in tags {
                    note("fire", Data::from_serde(&Shown { pool: None, tag, data }));
                }
            }
            Deed::Job(job) => note("run", Data::from_serde(job)),
            Deed::Call(call) => note(call.client.word(), Data::from_serde(call)),
            Deed::Render { .. } => {}
            Deed::Worker { pool, event } => {
                note(
                    "worker",
                    Data::from_serde(&Shown {
                        pool: Some(pool),
                        tag: event.tag(),
                        data: event.payload(),
                    }),
                );
            }
        }
    }

    async fn publish(
        engine: &Engine<Self>,
        event: Event,
        chain: Option<Chain>,
    ) -> Result<Option<Trigger>, String> {
        let data = event.payload().value().map_err(|error| error.to_string())?;
        let text = |key| data.get(key).and_then(|it| it.as_str());
        match text("outcome").filter(|_| trigger::is_report(event.tag())) {
            Some("done") => {}
            Some(what) => note(engine, text("name"), text("trigger"), what, unstamped(&event)),
            None if event.tag() == LOOP_TAG => {
                note(engine, None, text("root"), "loop", unstamped(&event))
            }
            None => {}
        }
        Ok(Some(Trigger::new(event, chain)))
    }

    async fn run_job(_: &Engine<Self>, _: &Run<'_, Self>, _: Job) -> Outcome {
        Outcome::default()
    }

    async fn run_call(_: &Engine<Self>, _: &Run<'_, Self>, _: Call) -> Outcome {
        Outcome::default()
    }

    async fn ask_worker(&self, rule: &Rule, pool: &str, event: Event) -> (Outcome, Vec<Event>) {
        match self.renderer.as_ref().filter(|_| pool == POOL) {
            Some((pools, runtime)) => runtime.block_on(pools.ask(pool, rule, event)),
            None => Default::default(),
        }
    }
}

/// Its stamp is of today, and not of the recording.
fn unstamped(event: &Event) -> Data {
    event
        .payload()
        .value()
        .map_or_else(|_| event.payload().clone(), |data| trigger::without(data, "_stamp"))
}
