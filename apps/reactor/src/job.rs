//! A rule's Salt job, from its publishing to its last return.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use tagbus_core::Quota;
use tagbus_salt::client::{Error, Master, Order, Target, TargetType};
use tagbus_salt::internal::{BatchSize, BatchStep, JobData, in_batches, with_options};
use tagbus_salt::{Data, Event, Summary, Value};

use crate::action::Job;
use crate::engine::{Ending, Engine, Outcome, Run, World, within};
use crate::text::excerpt;

const NAMED_MAX: usize = 5;

pub(crate) async fn run<W: World>(
    engine: &Engine<W>,
    run: &Run<'_, W>,
    master: &Master,
    job: Job,
) -> Outcome {
    let Job { function, target, target_type, args, kwargs, options, batch, waits } = job;
    let spelt = target.join(",");
    let target = match target_type {
        TargetType::List => Target::list(target.iter().map(String::as_str)),
        kind => Target::new(kind, &target.concat()),
    };
    // Asking who is still working would be a job with no cause, which a rule could answer.
    let order = Order::with_values(target, &function, args, kwargs).timeout(Duration::MAX);
    let order = Data::from_serde(&options).value().into_iter().fold(order, with_options);
    let mut first_failure = None;
    let note = |event: &Event| first_failure = first_failure.take().or_else(|| failure_in(event));
    let (ended, summary) = match batch {
        None => follow(engine, run, master, &order, waits, note).await,
        Some(size) => follow_batches(engine, run, master, (order, size), note).await,
    };
    let outcome = match (ended, summary.as_deref()) {
        _ if run.scope.ended().is_some() => Outcome::cancelled(),
        (Ok(Err(Error::NoMinions)), _) => Outcome::failed(format_args!(
            "no minion matches {:?} with the target_type {}",
            excerpt(&spelt),
            serde_json::json!(target_type)
        )),
        (Ok(Err(error)), _) => Outcome::failed(error),
        (Ok(Ok(())), Some(job)) if waits && !job.is_success() => {
            Outcome::failed(describe(job, first_failure))
        }
        (Ok(Ok(())), _) => Outcome::default(),
        (Err(Outcome { ending: Ending::Timeout, .. }), Some(job)) => {
            Outcome::new(Ending::Timeout, describe(job, first_failure))
        }
        (Err(outcome), _) => outcome,
    };
    Outcome { job: summary, ..outcome }
}

/// How the waiting has ended, and the job, if it was published.
type Followed = (Result<Result<(), Error>, Outcome>, Option<Box<Summary>>);

async fn follow<W: World>(
    engine: &Engine<W>,
    run: &Run<'_, W>,
    master: &Master,
    order: &Order,
    waits: bool,
    mut note: impl FnMut(&Event),
) -> Followed {
    engine.remember_job(order.jid(), run.chain);
    let mut running = None;
    let following = async {
        let running = running.insert(master.run(run.scope, order).await?);
        running.unprotect();
        while waits && let Some(reply) = running.next().await? {
            note(reply.event.event());
        }
        Ok(())
    };
    let ended = within(run.scope, Some(run.rule.timeout), following).await;
    let Some(mut running) = running else { return (ended, None) };
    if waits {
        running.stop_waiting();
        while let Ok(Some(_)) = running.next().await {}
    }
    (ended, Some(Box::new(running.into_summary())))
}

/// The timeout ends the batches' scope, so that they still give their summary.
async fn follow_batches<W: World>(
    engine: &Engine<W>,
    run: &Run<'_, W>,
    master: &Master,
    batches: (Order, BatchSize),
    mut note: impl FnMut(&Event),
) -> Followed {
    let (deadline, mut summary) = (engine.now().saturating_add(run.rule.timeout), None);
    let following = async {
        let scope = run.scope.scope_with("batches", Quota::UNLIMITED, run.rule.timeout)?;
        let remember = |jid: &str| engine.remember_job(jid, run.chain);
        let mut steps = pin!(in_batches(master.clone(), scope, batches, remember).await?);
        while let Some(step) = steps.next().await {
            match step {
                BatchStep::Found(_) => {}
                BatchStep::Return(reply) => note(reply.event.event()),
                BatchStep::Ended(job, failure) => {
                    summary = Some(job);
                    failure.map_or(Ok(()), Err)?;
                }
            }
        }
        Ok(())
    };
    let ended = following.await;
    match engine.now() >= deadline {
        true => {
            (Err(Outcome::new(Ending::Timeout, "the minions were still being pinged")), summary)
        }
        false => (Ok(ended), summary),
    }
}

/// What a return says, if it reports a failure.
fn failure_in(event: &Event) -> Option<String> {
    JobData::read(event.payload()).ok().filter(JobData::has_failed)?;
    let said = event.payload().value().ok()?.get("return")?;
    let failed_state =
        said.entries().find(|(_, it)| it.get("result").and_then(Value::as_bool) == Some(false));
    let said = failed_state.and_then(|(_, state)| state.get("comment")).unwrap_or(said);
    Some(excerpt(&said.to_string()).into())
}

fn describe(job: &Summary, first_failure: Option<String>) -> String {
    let list = |what: &str, names: Vec<&str>| {
        let more =
            names.len().checked_sub(NAMED_MAX + 1).map(|more| format!(" and {} more", more + 1));
        let shown = names[..names.len().min(NAMED_MAX)].join(", ");
        (!names.is_empty()).then(|| format!("{shown}{} {what}", more.unwrap_or_default()))
    };
    let parts = [
        list("did not return", job.missing.iter().chain(job.unknown.iter()).collect()),
        list("failed", job.failed.iter().collect()),
        (!job.roster_known).then(|| "who was to answer is not known".into()),
        first_failure,
    ];
    format!("in the job {}: {}", job.jid, Vec::from_iter(parts.into_iter().flatten()).join("; "))
}
