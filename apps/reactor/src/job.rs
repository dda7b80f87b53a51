//! A rule's Salt job, from its publishing to its last return.

use std::time::Duration;

use tagbus_salt::Summary;
use tagbus_salt::client::{Master, Order, Target, TargetType};

use crate::action::Job;
use crate::engine::{Ending, Engine, Outcome, Run, World, within};

pub(crate) async fn run<W: World>(
    engine: &Engine<W>,
    run: &Run<'_, W>,
    master: &Master,
    job: Job,
) -> Outcome {
    let Job { function, target, target_type, args, kwargs, waits } = job;
    let target = match target_type {
        TargetType::List => Target::list(target.iter().map(String::as_str)),
        kind => Target::new(kind, &target.concat()),
    };
    // Asking who is still working would be a job with no cause, which a rule could answer.
    let order = Order::with_values(target, &function, args, kwargs).timeout(Duration::MAX);
    engine.remember_job(order.jid(), run.chain);

    let mut running = None;
    let following = async {
        let running = running.insert(master.run(run.scope, &order).await?);
        running.unprotect();
        while waits && running.next().await?.is_some() {}
        Ok::<_, tagbus_salt::client::Error>(())
    };
    let ended = within(run.scope, Some(run.rule.timeout), following).await;
    let mut summary = None;
    if let Some(mut running) = running {
        if waits {
            running.stop_waiting();
            while let Ok(Some(_)) = running.next().await {}
        }
        summary = Some(Box::new(running.into_summary()));
    }
    let outcome = match (ended, summary.as_deref()) {
        _ if run.scope.ended().is_some() => Outcome::cancelled(),
        (Ok(Err(error)), _) => Outcome::failed(error),
        (Ok(Ok(())), Some(job)) if waits && !job.is_success() => Outcome::failed(describe(job)),
        (Ok(Ok(())), _) => Outcome::default(),
        (Err(Outcome { ending: Ending::Timeout, .. }), Some(job)) => {
            Outcome::new(Ending::Timeout, describe(job))
        }
        (Err(outcome), _) => outcome,
    };
    Outcome { job: summary, ..outcome }
}

fn describe(job: &Summary) -> String {
    let (silent, failed) = (job.missing.len() + job.unknown.len(), job.failed.len());
    format!(
        "in the job {}, of {} minions {failed} failed and {silent} did not return",
        job.jid,
        job.expected.len()
    )
}
