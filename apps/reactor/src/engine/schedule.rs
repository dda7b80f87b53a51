//! The task of one schedule.

use std::sync::Arc;
use std::time::Duration;

use tagbus_core::{Error, Periodic, Timer};
use tagbus_salt::{Data, Event};
use tokio::sync::watch;

use super::runs::{Held, OVER_SHARE, Runs, Task};
use super::{Engine, World};
use crate::calendar::{Calendar, Due};
use crate::config::{ScheduleSpec, Timing};
use crate::trigger::Trigger;

enum Clock<W: World> {
    /// With the part of the splay that every run has.
    Every {
        ticks: Periodic<W::Host>,
        delay: Timer<W::Host>,
        least: Duration,
        missed: Option<u64>,
    },
    Cron(Box<Calendar>, Timer<W::Host>),
}

impl<W: World> Clock<W> {
    fn new(runs: &Runs<W>, timing: &Timing) -> Result<Self, Error> {
        let timer = runs.scope.timer(None)?;
        Ok(match timing {
            Timing::Every(interval, splay) => {
                let least = splay.start.min(interval.mul_f64(0.95));
                let spread = (splay.end - splay.start).min(*interval - least);
                let schedule =
                    tagbus_core::Schedule::every(*interval).splay(spread, fastrand::u64(..));
                Self::Every {
                    ticks: runs.scope.every(schedule)?,
                    delay: timer,
                    least,
                    missed: None,
                }
            }
            Timing::Cron(times, splay) => Self::Cron(
                Calendar::new((**times).clone(), *splay, W::wall_time(&runs.engine)).into(),
                timer,
            ),
        })
    }

    /// Waits for the next run, and returns how many before it were missed. It is cancel safe.
    async fn next(&mut self, engine: &Engine<W>) -> Result<u64, Error> {
        match self {
            Self::Every { ticks, least: Duration::ZERO, .. } => Ok(ticks.tick().await?.missed()),
            Self::Every { ticks, delay, least, missed } => {
                if missed.is_none() {
                    *missed = Some(ticks.tick().await?.missed());
                    delay.reset(*least)?;
                }
                delay.await?;
                Ok(missed.take().unwrap_or(0))
            }
            Self::Cron(calendar, timer) => loop {
                let stepped = engine.clock_step.notified();
                match calendar.poll(W::wall_time(engine)) {
                    Due::Now(missed) => return Ok(missed),
                    Due::In(time) => timer.reset(time)?,
                }
                tokio::select! {
                    biased;
                    fired = &mut *timer => fired?,
                    () = stepped => {}
                }
            },
        }
    }
}

pub(super) fn start<W: World>(
    mut runs: Runs<W>,
    mut specs: watch::Receiver<Arc<ScheduleSpec>>,
) -> Result<Task, Error> {
    let mut spec = specs.borrow_and_update().clone();
    let (mut clock, engine) = (Clock::new(&runs, &spec.timing)?, runs.engine.clone());
    Ok(Box::pin(async move {
        if spec.runs_on_start {
            run_now(&mut runs, &spec, 0);
        }
        loop {
            tokio::select! {
                biased;
                () = runs.progress(&spec.rule, None) => {}
                changed = specs.changed() => {
                    let Ok(()) = changed else { break };
                    let new = specs.borrow_and_update().clone();
                    match (new.timing != spec.timing).then(|| Clock::new(&runs, &new.timing)) {
                        Some(Ok(its_own)) => (clock, spec) = (its_own, new),
                        Some(Err(error)) => tracing::error!("{} stays as it was: {error}", new.rule),
                        None => spec = new,
                    }
                }
                missed = clock.next(&engine), if !engine.is_stopping() => {
                    let Ok(missed) = missed else { break };
                    if !engine.is_stopping() {
                        run_now(&mut runs, &spec, missed);
                    }
                }
            }
        }
        runs.end(&spec.rule).await;
    }))
}

fn run_now<W: World>(runs: &mut Runs<W>, ScheduleSpec { rule, .. }: &ScheduleSpec, missed: u64) {
    if missed > 0 {
        runs.lose(rule, missed, "the daemon was held up, or the clocks have changed", None);
    }
    if !runs.has_room(rule) {
        return runs.lose(rule, 1, "its earlier runs are still in flight", None);
    }
    let data = Data::empty().stamped_at(W::wall_time(&runs.engine));
    let event = Event::new(format!("tagbus/schedule/{}", rule.name), data);
    let Some(room) = runs.reserve(Trigger::weight_of(&event)) else {
        return runs.lose(rule, 1, OVER_SHARE, None);
    };
    let chain = runs.engine.begin_chain(event.tag());
    runs.start(rule, Held { event, chain, problem: None, room });
}
