//! One rule's runs in flight, and its reports of those that never began.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tagbus_core::{Error, Host, Instant, Reservation, Scope, Tagged, Timer};
use tagbus_salt::Event;
use tagbus_service::lock;
use tracing::warn;

use super::account::Account;
use super::credit::Credit;
use super::{Ending, Engine, Outcome, Run, World, within};
use crate::action::{Action, Deed};
use crate::aside::LIGHT_LEN_MAX;
use crate::chain::{Chain, Stop};
use crate::config::{Kind, Rule};
use crate::template::Cost;
use crate::trigger::{self, LOOP_TAG};

/// Losses are reported together, so that a flood does not make a second one.
const REPORT_GAP: Duration = Duration::from_secs(1);

const NO_ROOM: &str = "what it is filled to does not fit in the reactor's budget";
pub(super) const OVER_SHARE: &str = "it has its share of the reactor's budget";

pub(super) type Task = BoxFuture<'static, ()>;

/// An event that a rule has taken on.
pub(super) struct Held<H: Host> {
    pub(super) event: Event,
    pub(super) chain: Chain,
    /// Why it cannot be acted on, if that is known already.
    pub(super) problem: Option<String>,
    pub(super) room: Reservation<H>,
}

pub(super) struct Runs<W: World> {
    pub(super) engine: Arc<Engine<W>>,
    pub(super) scope: Arc<Scope<W::Host>>,
    pub(super) account: Arc<Account<W::Host>>,
    tasks: FuturesUnordered<BoxFuture<'static, Finished>>,
    /// Runs are filled in by turns, so that they act in their order.
    turn: Arc<tokio::sync::Mutex<()>>,
    pub(super) credit: Credit,
    running: usize,
    is_reporting_losses: bool,
    alarm: Timer<W::Host>,
    alarm_at: Option<Duration>,
    losses: Option<Losses>,
    next_report: Duration,
}

enum Finished {
    Run { was_light: bool },
    LossReport,
    LoopReport,
}

struct Losses {
    count: u64,
    reason: &'static str,
    chain: Option<Chain>,
}

impl<W: World> Runs<W> {
    pub(super) fn new(engine: &Arc<Engine<W>>, rule: &Rule) -> Result<Self, Error> {
        let scope = engine.bus.scope(rule.name.clone())?;
        Ok(Self {
            engine: engine.clone(),
            alarm: scope.timer(None)?,
            scope: scope.into(),
            account: Account::open(&engine.budget)?.into(),
            tasks: FuturesUnordered::new(),
            turn: Arc::default(),
            credit: Credit::default(),
            running: 0,
            is_reporting_losses: false,
            alarm_at: None,
            losses: None,
            next_report: Duration::ZERO,
        })
    }

    pub(super) fn reserve(&self, bytes: usize) -> Option<Reservation<W::Host>> {
        self.account.reserve(bytes, &self.engine.budget)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running == 0
    }

    pub(super) fn has_room(&self, rule: &Rule) -> bool {
        self.running < rule.concurrency
    }

    pub(super) fn start(&mut self, rule: &Arc<Rule>, held: Held<W::Host>) {
        self.set_running(self.running + 1);
        let (engine, scope, account) =
            (self.engine.clone(), self.scope.clone(), self.account.clone());
        let (rule, turn) = (rule.clone(), self.turn.clone());
        self.tasks.push(Box::pin(async move {
            let Held { event, chain, problem, mut room } = held;
            let (started, tag, weight) = (engine.now(), event.tag().to_owned(), event.weight());
            let run = Run { rule: &rule, trigger: &tag, scope: &scope, chain: &chain };
            let (was_light, its_rule) = (
                rule.actions.iter().map(Action::cost).sum::<Cost>().is_light(&event),
                rule.clone(),
            );
            let fill =
                move || problem.map_or_else(|| Action::fill_all(&its_rule.actions, &event), Err);
            let filling = async {
                let _turn = turn.lock().await;
                let deeds = Engine::<W>::aside(was_light, fill).await?;
                // What it is to send takes the place of its event.
                match deeds.iter().map(Deed::len).sum::<usize>().saturating_sub(weight) {
                    ..=LIGHT_LEN_MAX => Ok(deeds),
                    more => room.try_grow(more).map(|()| deeds).map_err(|_| NO_ROOM.to_owned()),
                }
            };
            let mut outcome = match within(&scope, None, filling).await {
                Ok(Ok(deeds)) => engine.perform(&run, deeds).await,
                Ok(Err(problem)) => Outcome::failed(problem),
                Err(outcome) => outcome,
            };
            if outcome.ending == Ending::Cancelled {
                outcome.reason = Some(engine.why_removed().into());
            }
            outcome.duration_s = Some((engine.now() - started).as_secs_f64());
            count(&account, outcome.ending, 1);
            let trigger = (rule.kind == Kind::Reaction).then_some(tag);
            engine.report(&rule, trigger, outcome, Some(chain)).await;
            drop(room);
            Finished::Run { was_light }
        }));
    }

    /// Counts events that were dropped, or runs that were skipped. `chain` is that of the last.
    pub(super) fn lose(
        &mut self,
        rule: &Rule,
        lost: u64,
        reason: &'static str,
        chain: Option<&Chain>,
    ) {
        count(&self.account, loss_of(rule), lost);
        let count = self.losses.take().map_or(0, |earlier| earlier.count) + lost;
        self.losses = Some(Losses { count, reason, chain: chain.cloned() });
    }

    pub(super) fn report_stop(&mut self, stop: Stop, stopped: &Chain) {
        self.engine.loops.fetch_add(1, Relaxed);
        let Stop { rules, limit, max, root, cycle } = &stop;
        let (what, remedy) = match cycle {
            true => ("a loop of reactions", "narrow their patterns or conditions"),
            false => ("a chain of reactions", "if it is meant, raise that under [reactor]"),
        };
        warn!(rules = rules.join(", "), root, "stopped {what} at {limit} = {max}; {remedy}");
        let (engine, event) = (self.engine.clone(), trigger::report(LOOP_TAG, &stop));
        let chain = stopped.of_report(LOOP_TAG, &stop);
        self.tasks.push(Box::pin(async move {
            engine.publish_report(event, Some(chain)).await;
            Finished::LoopReport
        }));
    }

    /// Completes when a run has ended, or it is `wake_at`.
    pub(super) async fn progress(&mut self, rule: &Arc<Rule>, wake_at: Option<Duration>) {
        // One report at a time, since the bus outside may be holding them up.
        let may_report = |runs: &Self| runs.losses.is_some() && !runs.is_reporting_losses;
        if may_report(self) && self.engine.now() >= self.next_report {
            self.report_losses(rule);
        }
        let wake_at = wake_at.into_iter().chain(may_report(self).then_some(self.next_report)).min();
        if std::mem::replace(&mut self.alarm_at, wake_at) != wake_at {
            _ =
                self.alarm.reset(wake_at.map_or(Instant::NEVER, |at| {
                    Instant::from_elapsed(at, W::Host::TICKS_PER_SECOND)
                }));
        }
        tokio::select! {
            biased;
            Some(finished) = self.tasks.next() => match finished {
                Finished::Run { was_light } => {
                    self.credit.earn(was_light);
                    self.set_running(self.running - 1);
                }
                Finished::LossReport => self.is_reporting_losses = false,
                Finished::LoopReport => {}
            },
            Ok(()) = &mut self.alarm, if wake_at.is_some() => self.alarm_at = None,
            else => std::future::pending().await,
        }
    }

    /// Cancels the runs in flight, and returns when they have said so.
    pub(super) async fn end(mut self, rule: &Arc<Rule>) {
        self.scope.close();
        self.report_losses(rule);
        while self.tasks.next().await.is_some() {}
        self.set_running(0);
        self.account.counts().queued = 0;
        lock(&self.engine.retired).add(&self.account.stats());
    }

    fn report_losses(&mut self, rule: &Arc<Rule>) {
        let Some(Losses { count, reason, chain }) = self.losses.take() else { return };
        (self.next_report, self.is_reporting_losses) = (self.engine.now() + REPORT_GAP, true);
        let (engine, rule) = (self.engine.clone(), rule.clone());
        self.tasks.push(Box::pin(async move {
            let outcome = Outcome { count: Some(count), ..Outcome::new(loss_of(&rule), reason) };
            engine.report(&rule, None, outcome, chain.map(|it| it.about(&rule.name))).await;
            Finished::LossReport
        }));
    }

    fn set_running(&mut self, running: usize) {
        self.running = running;
        let mut counts = self.account.counts();
        (counts.running, counts.peak_running) = (running, counts.peak_running.max(running));
    }
}

fn loss_of(rule: &Rule) -> Ending {
    if rule.kind == Kind::Schedule { Ending::Skipped } else { Ending::Dropped }
}

fn count(account: &Account<impl Host>, ending: Ending, times: u64) {
    let mut counts = account.counts();
    *match ending {
        Ending::Done => &mut counts.done,
        Ending::Failed => &mut counts.failed,
        Ending::Timeout => &mut counts.timeout,
        Ending::Cancelled => &mut counts.cancelled,
        Ending::Dropped => &mut counts.dropped,
        Ending::Skipped => &mut counts.skipped,
    } += times;
}
