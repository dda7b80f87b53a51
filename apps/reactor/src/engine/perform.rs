//! Carries out what a run is to do, and publishes its outcome.

use tagbus_salt::Event;
use tracing::warn;

use super::{Engine, Outcome, Run, World, within};
use crate::action::Deed;
use crate::chain::Chain;
use crate::config::Rule;
use crate::trigger::Trigger;

/// A run that fires more than this lets the other rules keep up.
const UNPACED_WEIGHT_MAX: usize = 8 << 10;

impl<W: World> Engine<W> {
    pub(super) async fn perform(&self, run: &Run<'_, W>, deed: Deed) -> Outcome {
        match deed {
            Deed::Fire { tags, data } => {
                // Each copy is made as it is published, so that only one is outside a budget.
                let copies = std::iter::repeat_n(data, tags.len());
                let events = tags
                    .into_iter()
                    .zip(copies)
                    .map(|(tag, data)| (Event::new(tag, data.stamped()), run.chain.clone()));
                self.fire(run, events).await.err().unwrap_or_default()
            }
            // Boxed, so that the other kinds of run do not pay for its size.
            Deed::Job(job) => Box::pin(W::run_job(self, run, job)).await,
            Deed::Worker { pool, event } => {
                match within(run.scope, None, self.world.ask_worker(run.rule, &pool, event)).await {
                    Ok((outcome, events)) => {
                        let events = events.into_iter().map(|event| (event, run.chain.branch()));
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
        events: impl Iterator<Item = (Event, Chain)>,
    ) -> Result<(), Outcome> {
        let firing = async {
            let mut unpaced = 0;
            for (event, chain) in events {
                if unpaced > UNPACED_WEIGHT_MAX {
                    self.pace().await;
                    unpaced = 0;
                }
                unpaced += Trigger::weight_of(&event);
                W::publish(self, event, Some(chain)).await?;
            }
            Ok::<_, String>(())
        };
        within(run.scope, Some(run.rule.timeout), firing).await?.map_err(Outcome::failed)
    }

    pub(super) async fn report(
        &self,
        rule: &Rule,
        trigger: Option<&str>,
        mut outcome: Outcome,
        chain: Option<Chain>,
    ) {
        if let Some(reason) = &outcome.reason {
            let (count, trigger) = (outcome.count, trigger.map(crate::excerpt));
            warn!(outcome = outcome.ending.word(), count, trigger, reason, "{rule}");
        }
        if outcome.job.is_some() || outcome.answer.is_some() {
            match W::publish(self, outcome.event(rule, trigger), chain.clone()).await {
                Ok(()) => return,
                Err(problem) => {
                    (outcome.job, outcome.answer) = (None, None);
                    outcome.reason.get_or_insert(format!("its details are left out: {problem}"));
                }
            }
        }
        self.publish_report(outcome.event(rule, trigger), chain).await;
    }

    pub(crate) async fn publish_report(&self, event: Event, chain: Option<Chain>) {
        if let Err(problem) = W::publish(self, event.clone(), chain).await {
            warn!(tag = event.tag(), "cannot publish a report: {problem}");
        }
    }
}
