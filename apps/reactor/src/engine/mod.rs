//! Decides what the rules do, and when.
//!
//! It has no clock but its bus's and touches nothing outside, so a dry run is the same code.

mod account;
mod backlog;
mod credit;
mod outcome;
mod perform;
mod reaction;
pub(crate) mod rulebook;
mod runs;
mod schedule;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use tagbus_core::adapter::Launch;
use tagbus_core::{Bus, Instant, Limits, Pool, Scope, Tagged};
use tagbus_salt::Event;
use tagbus_salt::internal::{JobTag, Origin};
use tagbus_service::lock;
use tokio::sync::Notify;
use tracing::warn;

use self::account::bytes_in;
pub(crate) use self::outcome::{Ending, Outcome, within};
use crate::action::{Call, Deed, Job};
use crate::chain::Chain;
use crate::chain::expected::Expected;
use crate::chain::travel::Travels;
use crate::config::{Options, PATTERNS_MAX, RULES_MAX, Rule};
use crate::stats::RuleStats;
use crate::trigger::{self, Trigger};

/// In flight, over all rules. Each takes up to two patterns.
const JOBS_MAX: usize = 15_000;

/// A return may come long after its run has ended, and is still part of its chain.
const JOBS_REMEMBERED: usize = 10_000;

/// With this many that a rule has yet to look at, the events behind them wait.
const UNREAD_EVENTS_MAX: usize = 64;

/// What carries a rule's actions out.
pub(crate) trait World: Sized + Send + Sync + 'static {
    type Host: Launch<Event = Trigger> + Send + Sync;

    /// Whether it acts, and has other threads for long work.
    const IS_LIVE: bool;

    fn wall_time(engine: &Engine<Self>) -> SystemTime;

    /// Is told of each action as it begins.
    fn observe(_: &Engine<Self>, _: &Run<'_, Self>, _: &Deed) {}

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

    fn run_call(
        engine: &Engine<Self>,
        run: &Run<'_, Self>,
        call: Call,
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
    /// The tag of its event.
    pub(crate) trigger: &'a str,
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
    pub(crate) expected: Expected,
    has_reactions: AtomicBool,
    /// The counts of the rules that have been removed.
    retired: Mutex<RuleStats>,
    is_listening: AtomicBool,
    is_stopping: AtomicBool,
    loops: AtomicU64,
}

fn limits(options: &Options) -> Limits {
    let (owners, patterns) = (RULES_MAX + JOBS_MAX, PATTERNS_MAX + 2 * JOBS_MAX);
    let events = options.budget / trigger::OVERHEAD;
    Limits::default()
        .scopes(owners + 1)
        .subscriptions(owners)
        .timers(4 * owners)
        // Each run may be waiting to offer an event, and so may each rule's report of its losses.
        .waits(events + RULES_MAX)
        .patterns(patterns)
        .pattern_bytes(16 << 20)
        .unanchored_patterns(patterns)
        .holding_patterns(patterns)
        .queue_entries((1 << 20) + RULES_MAX * UNREAD_EVENTS_MAX)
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
            expected: Expected::default(),
            has_reactions: false.into(),
            retired: Mutex::default(),
            is_listening: false.into(),
            is_stopping: false.into(),
            loops: 0.into(),
        }))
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
            let tag = crate::text::excerpt(refused.event.tag());
            warn!(tag, "no rule can see an event: {}; raise the reactor's budget", refused.error);
        }
    }

    pub(crate) fn remember_job(&self, jid: &str, chain: &Chain) {
        if !self.has_reactions.load(Relaxed) {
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
        self.travels.get()?.read(Origin::cause_of(event)?, self.chain_limits())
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

    async fn aside<T: Send + 'static>(
        is_light: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        crate::aside::aside(is_light || !W::IS_LIVE, work).await
    }

    /// The time since its bus began.
    pub(crate) fn now(&self) -> Duration {
        self.bus.between(Instant::ZERO, self.bus.now())
    }
}
