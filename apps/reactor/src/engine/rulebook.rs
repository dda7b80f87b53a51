//! The rules that are in force, each with its task.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tagbus_core::{Error, ScopeId};
use tagbus_service::lock;
use tokio::sync::watch;
use tracing::error;

use super::account::{Account, bytes_in};
use super::runs::{Runs, Task};
use super::{Engine, World, reaction, schedule};
use crate::config::{Kind, ReactionSpec, Rule, Rules, ScheduleSpec};
use crate::stats::{RuleStats, Stats};

const RULES_SHOWN: usize = 100;

type Table<W, S> = Mutex<BTreeMap<Arc<str>, Entry<W, S>>>;

/// Dropping it ends the rule's task.
struct Entry<W: World, S> {
    spec: watch::Sender<Arc<S>>,
    account: Arc<Account<W::Host>>,
    scope: ScopeId,
}

pub(crate) struct Rulebook<W: World> {
    engine: Arc<Engine<W>>,
    reactions: Table<W, ReactionSpec>,
    schedules: Table<W, ScheduleSpec>,
    was_holding: AtomicBool,
}

impl<W: World> Rulebook<W> {
    pub(crate) fn new(engine: &Arc<Engine<W>>) -> Self {
        Self {
            engine: engine.clone(),
            reactions: Table::default(),
            schedules: Table::default(),
            was_holding: false.into(),
        }
    }

    /// Puts `rules` in place of those in force, and returns the tasks of the new ones. They are
    /// listening already.
    pub(crate) fn load(&self, rules: &Rules<'_>) -> Vec<Task> {
        *lock(&self.engine.options) = *rules.options;
        let reactions = rules.reactions.iter().map(|it| (&*it.0.rule, &it.0));
        let schedules = rules.schedules.iter().map(|it| (&*it.0.rule, &it.0));
        let mut tasks = self.reconcile(&self.reactions, reactions, reaction::start);
        tasks.extend(self.reconcile(&self.schedules, schedules, schedule::start));
        self.engine.has_reactions.store(!lock(&self.reactions).is_empty(), Relaxed);
        let runs_jobs = rules.job_rule().is_some();
        let is_listening = runs_jobs || !lock(&self.reactions).is_empty();
        if !self.engine.is_listening.swap(is_listening, Relaxed) && is_listening {
            self.engine.bus.prefault();
        }
        tasks
    }

    fn reconcile<'a, S: PartialEq + 'a>(
        &self,
        table: &Table<W, S>,
        specs: impl Iterator<Item = (&'a Rule, &'a Arc<S>)> + Clone,
        start: impl Fn(Runs<W>, watch::Receiver<Arc<S>>) -> Result<Task, Error>,
    ) -> Vec<Task> {
        let (mut table, mut tasks) = (lock(table), Vec::new());
        let specs = specs.filter(|(rule, _)| rule.is_enabled);
        let names = HashSet::<_>::from_iter(specs.clone().map(|(rule, _)| &rule.name));
        // Now and not by their tasks, so that the new rules have their room.
        for (_, removed) in table.extract_if(.., |name, _| !names.contains(name)) {
            self.engine.bus.close_scope(removed.scope);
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
            let runs = Runs::new(&self.engine, rule);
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

    /// Counts how long each rule has held events. It does not look at each while none does.
    pub(crate) fn note_time(&self, elapsed: Duration) {
        let is_holding = bytes_in(&self.engine.budget).used > 0;
        if self.was_holding.swap(is_holding, Relaxed) || is_holding {
            lock(&self.reactions).values().for_each(|entry| entry.account.note_time(elapsed));
            lock(&self.schedules).values().for_each(|entry| entry.account.note_time(elapsed));
        }
    }

    pub(crate) fn unload(&self) {
        lock(&self.reactions).clear();
        lock(&self.schedules).clear();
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
        let (mut rules, mut totals) = (self.rule_stats(), lock(&self.engine.retired).clone());
        rules.iter().for_each(|rule| totals.add(rule));
        rules.sort_by_key(|rule| Reverse((rule.held_bytes, rule.troubles(), rule.done)));
        rules.truncate(RULES_SHOWN);
        let pools = self.engine.bus.gauges().map(|(pool, gauge)| (pool.name().into(), gauge));
        Stats {
            pid: std::process::id(),
            reactions: lock(&self.reactions).len(),
            schedules: lock(&self.schedules).len(),
            totals,
            rules,
            loops: self.engine.loops.load(Relaxed),
            pools: pools.chain([("held_bytes".into(), bytes_in(&self.engine.budget))]).collect(),
            ..Stats::default()
        }
    }
}
