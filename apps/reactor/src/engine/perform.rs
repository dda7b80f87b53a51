//! Carries out what a run is to do, and publishes its outcome.

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use tagbus_salt::Event;
use tracing::warn;

use super::{Engine, Outcome, Run, World, within};
use crate::action::Deed;
use crate::aside::LIGHT_LEN_MAX;
use crate::chain::Chain;
use crate::config::Rule;

/// A run that fires more than this lets the daemon's readers write in between.
const FIRED_IN_A_TURN: usize = 16;

impl<W: World> Engine<W> {
    pub(super) async fn perform(&self, run: &Run<'_, W>, deed: Deed) -> Outcome {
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
            Deed::Job(job) => Box::pin(W::run_job(self, run, job)).await,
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
