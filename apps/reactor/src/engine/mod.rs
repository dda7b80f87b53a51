//! Keeps a task for each rule, and decides what is done and when.
//!
//! It has no clock but its bus's and touches nothing outside, so a dry run is the same code.

mod account;
mod backlog;
mod outcome;
mod perform;
mod reaction;
mod runs;
mod schedule;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use tagbus_core::adapter::Launch;
use tagbus_core::{Bus, Error, Instant, Limits, Pool, Scope, ScopeId, Tagged};
use tagbus_salt::Event;
use tagbus_salt::internal::JobTag;
use tagbus_service::lock;
use tokio::sync::{Notify, watch};
use tracing::{error, warn};

use self::account::{Account, bytes_in};
pub(crate) use self::outcome::{Ending, Outcome, within};
use crate::action::{Deed, Job};
use crate::chain::{Chain, Travels};
use crate::config::{Kind, Options, PATTERNS_MAX, RULES_MAX, Rule, Rules};
use crate::stats::{RuleStats, Stats};
use crate::trigger::{self, Trigger};

/// In flight, over all rules. Each takes up to two patterns.
const JOBS_MAX: usize = 15_000;

/// A return may come long after its run has ended, and is still part of its chain.
const JOBS_REMEMBERED: usize = 10_000;

const WRITERS_MAX: usize = 1 << 16;

const RULES_SHOWN: usize = 100;

/// What carries a rule's actions out.
pub(crate) trait World: Sized + Send + Sync + 'static {
    type Host: Launch<Event = Trigger> + Send + Sync;

    fn wall_time(engine: &Engine<Self>) -> SystemTime;

    /// Is told of each run as it begins.
    fn observe(_: &Engine<Self>, _: &Rule, _trigger: &str, _: &Deed) {}

    /// Is told that an event has not reached the jobs in flight.
    fn note_gap(&self) {}

    /// Puts an event on the bus outside. Returns it, unless it will come back from there by itself.
    fn publish(
        engine: &Engine<Self>,
        event: Event,
        chain: Option<Chain>,
    ) -> impl Future<Output = Result<Option<Trigger>, String>> + Send;

    fn run_job(
        engine: &Engine<Self>,
        run: &Run<'_, Self>,
        job: Job,
    ) -> impl Future<Output = Outcome> + Send;

    /// The events are those that the worker wants fired.
    fn ask_worker(
        &self,
        rule: &Rule,
        pool: &str,
        event: Event,
    ) -> impl Future<Output = (Outcome, Vec<Event>)> + Send;
}

/// One run of a rule.
pub(crate) struct Run<'a, W: World> {
    pub(crate) rule: &'a Rule,
    pub(crate) scope: &'a Scope<W::Host>,
    pub(crate) chain: &'a Chain,
}

pub(crate) struct Engine<W: World> {
    pub(crate) world: W,
    pub(crate) bus: Bus<W::Host>,
    /// Tells those who follow the wall clock to look at it again.
    pub(crate) clock_step: Notify,
    /// Once it is one of several sites.
    pub(crate) travels: OnceLock<Travels>,
    options: Mutex<Options>,
    /// Its quota covers the events that rules have queued or running.
    budget: Scope<W::Host>,
    offers: Scope<W::Host>,
    /// By jid, which is oldest first.
    jobs: Mutex<BTreeMap<String, Chain>>,
    reactions: Table<W, crate::config::ReactionSpec>,
    schedules: Table<W, crate::config::ScheduleSpec>,
    /// The counts of the rules that have been removed.
    retired: Mutex<RuleStats>,
    is_listening: AtomicBool,
    is_stopping: AtomicBool,
    loops: AtomicU64,
}

type Table<W, S> = Mutex<BTreeMap<Arc<str>, Entry<W, S>>>;

/// Dropping it ends the rule's task.
struct Entry<W: World, S> {
    spec: watch::Sender<Arc<S>>,
    account: Arc<Account<W::Host>>,
    scope: ScopeId,
}

type Task = BoxFuture<'static, ()>;

fn limits(options: &Options) -> Limits {
    let (owners, patterns) = (RULES_MAX + JOBS_MAX, PATTERNS_MAX + 2 * JOBS_MAX);
    let events = options.budget / trigger::OVERHEAD;
    Limits::default()
        .scopes(owners + 1)
        .subscriptions(owners)
        .timers(4 * owners)
        // Each run may be waiting to offer an event, and so may each of the daemon's writers.
        .waits(events + WRITERS_MAX)
        .patterns(patterns)
        .pattern_bytes(16 << 20)
        .unanchored_patterns(patterns)
        .holding_patterns(patterns)
        .queue_entries((1 << 20) + RULES_MAX * reaction::UNREAD_EVENTS_MAX)
        .filters(patterns)
        .events(events)
        .event_bytes(options.budget)
        .tag_len(u16::MAX)
}

impl<W: World> Engine<W> {
    pub(crate) fn new(
        world: W,
        options: &Options,
    ) -> Result<Arc<Self>, <W::Host as Launch>::Error> {
        let bus = Bus::try_new(limits(options))?;
        Ok(Arc::new(Self {
            budget: account::open_budget(options.budget)?,
            offers: bus.scope("offers").expect("a new bus has room for it"),
            world,
            bus,
            clock_step: Notify::new(),
            travels: OnceLock::new(),
            options: Mutex::new(*options),
            jobs: Mutex::default(),
            reactions: Table::default(),
            schedules: Table::default(),
            retired: Mutex::default(),
            is_listening: false.into(),
            is_stopping: false.into(),
            loops: 0.into(),
        }))
    }

    /// Puts `rules` in place of those in force, and returns the tasks of the new ones. They are
    /// listening already.
    pub(crate) fn load(self: &Arc<Self>, rules: &Rules<'_>) -> Vec<Task> {
        *lock(&self.options) = *rules.options;
        let reactions = rules.reactions.iter().map(|it| (&*it.0.rule, &it.0));
        let schedules = rules.schedules.iter().map(|it| (&*it.0.rule, &it.0));
        let mut tasks = self.reconcile(&self.reactions, reactions, reaction::start);
        tasks.extend(self.reconcile(&self.schedules, schedules, schedule::start));
        let runs_jobs = rules.job_rule().is_some();
        let is_listening = runs_jobs || !lock(&self.reactions).is_empty();
        if !self.is_listening.swap(is_listening, Relaxed) && is_listening {
            self.bus.prefault();
        }
        tasks
    }

    fn reconcile<'a, S: PartialEq + 'a>(
        self: &Arc<Self>,
        table: &Table<W, S>,
        specs: impl Iterator<Item = (&'a Rule, &'a Arc<S>)> + Clone,
        start: impl Fn(runs::Runs<W>, watch::Receiver<Arc<S>>) -> Result<Task, Error>,
    ) -> Vec<Task> {
        let (mut table, mut tasks) = (lock(table), Vec::new());
        let specs = specs.filter(|(rule, _)| rule.is_enabled);
        let names = HashSet::<_>::from_iter(specs.clone().map(|(rule, _)| &rule.name));
        // Now and not by their tasks, so that the new rules have their room.
        for (_, removed) in table.extract_if(.., |name, _| !names.contains(name)) {
            self.bus.close_scope(removed.scope);
            removed.account.share.close();
        }
        for (rule, spec) in specs {
            if let Some(entry) = table.get(&rule.name) {
                if *entry.spec.borrow() != *spec {
                    entry.spec.send_replace(spec.clone());
                }
                continue;
            }
            let (spec, specs) = watch::channel(spec.clone());
            let runs = runs::Runs::new(self, rule);
            match runs
                .and_then(|runs| Ok((runs.scope.id(), runs.account.clone(), start(runs, specs)?)))
            {
                Ok((scope, account, task)) => {
                    tasks.push(task);
                    table.insert(rule.name.clone(), Entry { spec, account, scope });
                }
                Err(problem) => error!("cannot start {rule}: {problem}; reload again"),
            }
        }
        tasks
    }

    /// No schedule runs from now on.
    pub(crate) fn stop_schedules(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    fn why_removed(&self) -> &'static str {
        if self.is_stopping() { "the daemon is stopping" } else { "it was removed from the config" }
    }

    pub(crate) fn unload(&self) {
        lock(&self.reactions).clear();
        lock(&self.schedules).clear();
    }

    pub(crate) fn is_listening(&self) -> bool {
        self.is_listening.load(Relaxed)
    }

    /// Whether no event is on its way to a rule, or in one's hands.
    pub(crate) fn is_idle(&self) -> bool {
        bytes_in(&self.budget).used == 0 && self.bus.gauge(Pool::Events).used == 0
    }

    /// The rules take what matches at once, so this waits only for the processor.
    pub(crate) async fn offer(&self, trigger: Trigger) {
        if let Err(refused) = self.offers.send(trigger).deadline(None).await {
            if JobTag::parse(refused.event.tag()).is_some() {
                self.world.note_gap();
            }
            let tag = crate::excerpt(refused.event.tag());
            warn!(tag, "no rule can see an event: {}; raise the reactor's budget", refused.error);
        }
    }

    pub(crate) fn remember_job(&self, jid: &str, chain: &Chain) {
        if lock(&self.reactions).is_empty() {
            return;
        }
        let mut jobs = lock(&self.jobs);
        if jobs.len() == JOBS_REMEMBERED {
            jobs.pop_first();
        }
        jobs.insert(jid.into(), chain.clone());
    }

    /// The chain of the job that an event has come of, if a rule has started that.
    pub(crate) fn chain_of_job(&self, event: &Event) -> Option<Chain> {
        let jobs = lock(&self.jobs);
        (!jobs.is_empty()).then(|| jobs.get(JobTag::source_of(event)?).map(Chain::branch))?
    }

    /// The chain that an event has brought from another site.
    pub(crate) fn chain_brought_by(&self, event: &Event) -> Option<Chain> {
        self.travels.get()?.read(event.payload().cause()?, self.chain_limits())
    }

    fn chain_of(&self, trigger: &Trigger) -> Chain {
        let event = trigger.event();
        let find = || {
            let known = self.chain_brought_by(event).or_else(|| self.chain_of_job(event));
            known.unwrap_or_else(|| self.begin_chain(event.tag()))
        };
        trigger.chain_or(find).clone()
    }

    fn begin_chain(&self, tag: &str) -> Chain {
        Chain::begin(tag, self.chain_limits())
    }

    fn chain_limits(&self) -> [u32; 2] {
        let Options { max_depth, max_total, .. } = *lock(&self.options);
        [max_depth, max_total]
    }

    /// The time since its bus began.
    pub(crate) fn now(&self) -> Duration {
        self.bus.between(Instant::ZERO, self.bus.now())
    }

    /// Each rule, by kind and name.
    pub(crate) fn rule_stats(&self) -> Vec<RuleStats> {
        fn of<W: World, S>(table: &Table<W, S>, kind: Kind) -> Vec<RuleStats> {
            let describe = |(name, entry): (&Arc<str>, &Entry<W, S>)| RuleStats {
                kind: kind.word().into(),
                name: name.to_string(),
                ..entry.account.stats()
            };
            lock(table).iter().map(describe).collect()
        }
        [of(&self.reactions, Kind::Reaction), of(&self.schedules, Kind::Schedule)].concat()
    }

    pub(crate) fn stats(&self) -> Stats {
        let (mut rules, mut totals) = (self.rule_stats(), lock(&self.retired).clone());
        rules.iter().for_each(|rule| totals.add(rule));
        rules.sort_by_key(|rule| Reverse((rule.held_bytes, rule.troubles(), rule.done)));
        rules.truncate(RULES_SHOWN);
        let pools = self.bus.gauges().map(|(pool, gauge)| (pool.name().into(), gauge));
        Stats {
            pid: std::process::id(),
            reactions: lock(&self.reactions).len(),
            schedules: lock(&self.schedules).len(),
            totals,
            rules,
            loops: self.loops.load(Relaxed),
            pools: pools.chain([("held_bytes".into(), bytes_in(&self.budget))]).collect(),
            ..Stats::default()
        }
    }
}
