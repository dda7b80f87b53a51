//! Carries out what a run is to do, and publishes its outcome.

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tagbus_salt::Event;
use tracing::warn;

use super::{Ending, Engine, Outcome, Run, World, within};
use crate::action::Deed;
use crate::aside::LIGHT_LEN_MAX;
use crate::chain::Chain;
use crate::config::Rule;
use crate::sls;
use crate::sls::entry::{Entry, POOL};

/// A run that fires more than this lets the daemon's readers write in between.
const FIRED_IN_A_TURN: usize = 16;
/// For one event. It is Salt's default for `reactor_worker_threads`.
const CALLS_AT_ONCE: usize = 10;

impl<W: World> Engine<W> {
    /// Each action begins when the last is done, and the first that is not ends the run.
    pub(super) async fn perform(&self, run: &Run<'_, W>, deeds: Vec<Deed>) -> Outcome {
        let (count, mut outcome) = (deeds.len(), Outcome::default());
        for (deed, number) in deeds.into_iter().zip(1..) {
            outcome = match deed {
                Deed::Render { entry, request } => {
                    Box::pin(self.perform_sls(run, &entry, request)).await
                }
                deed => self.perform_one(run, deed).await,
            };
            if outcome.ending != Ending::Done {
                let place = if count > 1 { format!("action {number}: ") } else { String::new() };
                return Outcome { reason: outcome.reason.map(|reason| place + &reason), ..outcome };
            }
        }
        outcome
    }

    /// As in Salt, jobs are published in their order, functions on the master run side by side, and
    /// no failure stops the rest.
    async fn perform_sls(&self, run: &Run<'_, W>, entry: &Entry, request: Event) -> Outcome {
        if W::IS_LIVE
            && let Err(reason) = entry.handover.check()
        {
            return Outcome::new(Ending::Skipped, reason);
        }
        let rendering =
            within(run.scope, None, self.world.ask_worker(run.rule, POOL, request)).await;
        let mut rendered = rendering.map_or_else(|outcome| outcome, |(outcome, _)| outcome);
        let Some(answer) = rendered.answer.take() else { return rendered };
        let is_light = answer.as_msgpack().len() <= LIGHT_LEN_MAX;
        let deeds = Self::aside(is_light, move || sls::answer::read(&answer)).await;
        let deeds = deeds.unwrap_or_else(|problem| vec![Err(problem)]);
        let (count, mut outcomes, mut calls) =
            (deeds.len(), vec![rendered], FuturesUnordered::new());
        for deed in deeds {
            match deed {
                Ok(deed @ Deed::Call(_)) => {
                    if calls.len() == CALLS_AT_ONCE {
                        outcomes.extend(calls.next().await);
                    }
                    calls.push(self.perform_one(run, deed));
                }
                Ok(deed) => outcomes.push(self.perform_one(run, deed).await),
                Err(problem) => outcomes.push(Outcome::failed(problem)),
            }
        }
        outcomes.extend(calls.collect::<Vec<_>>().await);
        let trouble = outcomes.into_iter().find(|it| it.ending != Ending::Done);
        Outcome { actions: Some(count), ..trouble.unwrap_or_default() }
    }

    async fn perform_one(&self, run: &Run<'_, W>, deed: Deed) -> Outcome {
        W::observe(self, run, &deed);
        match deed {
            Deed::Fire { tags, data } => {
                let (is_light, data) = (data.as_msgpack().len() <= LIGHT_LEN_MAX, Arc::new(data));
                // Each copy is made as it is published, so that only one is outside a budget.
                let copies = std::iter::repeat_n(data, tags.len()).zip(tags).map(|(data, tag)| {
                    let stamp = move || Event::new(tag, Arc::unwrap_or_clone(data).stamped());
                    Self::aside(is_light, stamp).map(|event| (event, run.chain.clone()))
                });
                self.fire(run, copies.collect()).await.err().unwrap_or_default()
            }
            // Boxed, so that the other kinds of run do not pay for its size.
            Deed::Job(job) => Box::pin(W::run_job(self, run, *job)).await,
            Deed::Call(call) => Box::pin(W::run_call(self, run, call)).await,
            Deed::Render { .. } => unreachable!("the renderer hands back no such action"),
            Deed::Worker { pool, event } => {
                match within(run.scope, None, self.world.ask_worker(run.rule, &pool, event)).await {
                    Ok((outcome, events)) => {
                        let events = events
                            .into_iter()
                            .map(|event| ready((event, run.chain.branch())))
                            .collect();
                        self.fire(run, events).await.err().unwrap_or(outcome)
                    }
                    Err(outcome) => outcome,
                }
            }
        }
    }

    async fn fire(
        &self,
        run: &Run<'_, W>,
        events: Vec<impl Future<Output = (Event, Chain)>>,
    ) -> Result<(), Outcome> {
        let mut offering = pin!(Fuse::terminated());
        let firing = async {
            for (fired, next) in events.into_iter().enumerate() {
                let (event, chain) = next.await;
                if fired > 0 && fired % FIRED_IN_A_TURN == 0 {
                    tokio::task::yield_now().await;
                }
                if let Some(trigger) = W::publish(self, event, Some(chain)).await? {
                    offering.set(self.offer(trigger).fuse());
                    offering.as_mut().await;
                }
            }
            Ok::<_, String>(())
        };
        let fired = within(run.scope, Some(run.rule.timeout), firing).await;
        // An event that is on the bus outside reaches the rules, even if the run has been cut short.
        if !offering.is_terminated() {
            offering.await;
        }
        fired?.map_err(Outcome::failed)
    }

    async fn publish(&self, event: Event, chain: Option<Chain>) -> Result<(), String> {
        if let Some(trigger) = W::publish(self, event, chain).await? {
            self.offer(trigger).await;
        }
        Ok(())
    }

    pub(super) async fn report(
        &self,
        rule: &Arc<Rule>,
        trigger: Option<String>,
        mut outcome: Outcome,
        chain: Option<Chain>,
    ) {
        if let Some(reason) = &outcome.reason {
            let (count, trigger) = (outcome.count, trigger.as_deref().map(crate::text::excerpt));
            warn!(outcome = outcome.ending.word(), count, trigger, reason, "{rule}");
        }
        if outcome.job.is_some() || outcome.answer.is_some() {
            let is_light =
                outcome.answer.as_ref().is_none_or(|it| it.as_msgpack().len() <= LIGHT_LEN_MAX);
            let (rule, trigger) = (rule.clone(), trigger.clone());
            let event;
            (event, outcome) =
                Self::aside(is_light, move || (outcome.event(&rule, trigger.as_deref()), outcome))
                    .await;
            match self.publish(event, chain.clone()).await {
                Ok(()) => return,
                Err(problem) => {
                    (outcome.job, outcome.answer) = (None, None);
                    outcome.reason.get_or_insert(format!("its details are left out: {problem}"));
                }
            }
        }
        self.publish_report(outcome.event(rule, trigger.as_deref()), chain).await;
    }

    pub(crate) async fn publish_report(&self, event: Event, chain: Option<Chain>) {
        if let Err(problem) = self.publish(event.clone(), chain).await {
            warn!(tag = event.tag(), "cannot publish a report: {problem}");
        }
    }
}
