//! Carries out a request's commands, one after another.

use std::collections::VecDeque;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde_json::json;
use tagbus_salt::client::{Error, Order, Run};
use tagbus_salt::internal::{BatchStep, for_subset, in_batches, publish};
use tagbus_salt::{Data, Event, Summary};
use tagbus_tokio::Standing;

use super::command::{Command, Senders, Work};
use super::failure::Failure;
use super::runner::Runner;
use crate::app::App;
use crate::auth::Caller;
use crate::bus::{Delivery, Host, Reply, Reservation, Scope};
use crate::dialect::{Dialect, Mishap};
use crate::refusal::Refusal;

pub(super) struct Dispatch {
    pub(super) app: App,
    /// Whether a slow client reads the steps, which then must not hold up the bus.
    pub(super) is_streamed: bool,
    commands: VecDeque<Command>,
    running: Option<Running>,
    has_begun: bool,
    pub(super) scope: Scope,
    senders: Senders,
    _held: (Caller, Reservation),
}

enum Running {
    Job(Box<Run<Host>>),
    Batches(BoxStream<'static, BatchStep<Event>>),
    Runner { runner: Box<Runner>, wants_event: bool },
}

/// How a job's result has its returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Values,
    /// With each one's `retcode`.
    Full,
    /// Each as a result of its own, in the order of their coming.
    OneByOne,
}

/// Each command ends with one of the last three.
pub(super) enum Step {
    Started(Listing),
    Return(Reply),
    JobEnded(Box<Summary>),
    RunnerEnded { event: Delivery, wants_event: bool },
    Value(Data),
}

impl Dispatch {
    /// The request counts against `owner`, and ends with it.
    pub(super) fn new(
        app: App,
        owner: Caller,
        senders: Senders,
        what: &str,
        commands: Vec<Command>,
        room: Reservation,
    ) -> Result<Self, Refusal> {
        let (scope, commands, _held) = (owner.open(what)?, commands.into(), (owner, room));
        Ok(Self {
            app,
            is_streamed: false,
            commands,
            running: None,
            has_begun: false,
            scope,
            senders,
            _held,
        })
    }

    /// `None` is the end. Only the first command is refused; once one has run, a failure is a
    /// value, so that the earlier results are not lost.
    pub(super) async fn next(&mut self) -> Option<Result<Step, Refusal>> {
        let step = match self.running.take() {
            Some(Running::Job(job)) => Ok(self.follow_job(job).await),
            Some(Running::Batches(steps)) => self.follow_batches(steps).await,
            Some(Running::Runner { runner, wants_event }) => {
                let event = Box::pin(runner.finish(&self.app, &self.scope)).await;
                event.map(|event| Step::RunnerEnded { event, wants_event })
            }
            None => {
                let command = self.commands.pop_front()?;
                Box::pin(self.start(command)).await
            }
        };
        let is_first = !self.has_begun;
        self.has_begun |= self.running.is_none();
        let mishap = match step {
            Ok(step) => return Some(Ok(step)),
            Err(Failure::Salt(Error::NoMinions)) => Ok(Mishap::NoMinions),
            Err(Failure::Salt(error @ (Error::Order(_) | Error::Refused(_)))) => {
                Ok(Mishap::BadCommand(error.to_string()))
            }
            Err(Failure::Salt(Error::Unauthenticated(_) | Error::Forbidden(_))) => {
                self.commands.clear();
                Ok(Mishap::Unauthenticated)
            }
            Err(Failure::Salt(error)) => Err(error.into()),
            Err(Failure::Refusal(refusal)) => Err(refusal),
        };
        let result = mishap.and_then(|mishap| self.app.config.dialect.result_of(mishap)).or_else(
            |refusal| {
                self.commands.clear();
                if is_first { Err(refusal) } else { Ok(Dialect::failure(&refusal.reason)) }
            },
        );
        Some(result.map(Step::Value))
    }

    async fn start(&mut self, command: Command) -> Result<Step, Failure> {
        let app = self.app.clone();
        let sender = self.senders.of(&command, &app).await?;
        let sender = sender.ok_or(Error::Unauthenticated(String::new()))?;
        app.upstream.check()?;
        let lane = app.job_lanes.enter().await?;
        self.scope.ended().map_or(Ok(()), |reason| Err(Refusal::from(reason)))?;
        let work = command.read(&sender)?;
        // Those that first ask the minions wait as long as the caller likes, which must delay nobody.
        let asks_first = matches!(work, Work::Batches(..) | Work::Local { subset: Some(_), .. });
        let _lane = (!asks_first).then_some(lane);
        self.send(work).await
    }

    async fn send(&mut self, work: Work) -> Result<Step, Failure> {
        let (master, value) = (&self.app.master, |value| Ok(Step::Value(value)));
        let listing = match work {
            Work::Local { is_full: true, .. } => Listing::Full,
            Work::Batches(..) => Listing::OneByOne,
            _ => Listing::Values,
        };
        self.running = Some(match work {
            Work::Batches(order, size) => {
                let scope = self.scope.scope("batches")?;
                Running::Batches(
                    in_batches(master.clone(), scope, (order, size), |_| ()).await?.boxed(),
                )
            }
            Work::Wheel { call, wants_data } => {
                let reply = call.turn(master).await?;
                let data = reply.value().ok().and_then(|it| it.get("data")).filter(|_| !wants_data);
                let started = data.map(|it| {
                    Data::from_serde(&json!({"tag": it.get("tag"), "jid": it.get("jid")}))
                });
                return value(started.unwrap_or(reply));
            }
            Work::Local { mut order, subset, .. } => {
                if let Some(size) = subset {
                    order = for_subset(master, &self.scope, &order, size).await?;
                }
                let job = master.run(&self.scope, &order).await.map_err(naming(&order))?;
                if self.is_streamed {
                    job.unprotect();
                }
                Running::Job(Box::new(job))
            }
            Work::LocalAsync(order) => {
                return match publish(master, &order).await {
                    Err(Error::NoMinions) => value(Data::empty()),
                    published => {
                        let minions = published.map_err(naming(&order))?.minions;
                        value(Data::from_serde(&json!({"jid": order.jid(), "minions": minions})))
                    }
                };
            }
            Work::Runner { call, wants_event } => {
                let runner = Box::new(Runner::start(&self.app, &self.scope, call).await?);
                Running::Runner { runner, wants_event }
            }
            Work::RunnerAsync(call) => return value(Data::from_serde(&call.start(master).await?)),
        });
        Ok(Step::Started(listing))
    }

    async fn follow_batches(
        &mut self,
        mut steps: BoxStream<'static, BatchStep<Event>>,
    ) -> Result<Step, Failure> {
        loop {
            match steps.next().await.expect("the last step is the end") {
                BatchStep::Return(reply)
                    if reply.standing == Standing::Counted && self.scope.ended().is_none() =>
                {
                    self.running = Some(Running::Batches(steps));
                    return Ok(Step::Return(reply));
                }
                BatchStep::Ended(job, None) => return Ok(Step::JobEnded(job)),
                BatchStep::Ended(job, Some(error)) if job.returned.is_empty() => {
                    return Err(error.into());
                }
                BatchStep::Ended(_, Some(error)) => {
                    self.commands.clear();
                    return Ok(Step::Value(Dialect::failure(&format!(
                        "not all the batches were begun: {error}"
                    ))));
                }
                BatchStep::Found(_) | BatchStep::Return(_) => {}
            }
        }
    }

    async fn follow_job(&mut self, mut job: Box<Run<Host>>) -> Step {
        let was_cut_short = loop {
            let next = tokio::select! {
                biased;
                next = job.next() => next,
                () = self.app.upstream.until_master_is_gone() => break true,
            };
            match next {
                // Any minion can answer any job, and Salt passes over those that were not asked.
                Ok(Some(reply)) if reply.standing != Standing::Counted => {}
                Ok(Some(_)) if self.is_streamed && self.scope.ended().is_some() => break true,
                Ok(Some(reply)) => {
                    self.running = Some(Running::Job(job));
                    return Step::Return(reply);
                }
                end => break end.is_err() || self.scope.ended().is_some(),
            }
        };
        Step::JobEnded(Box::new(if was_cut_short { job.abandon() } else { job.into_summary() }))
    }
}

/// A job that may be running can be looked up by its id.
fn naming(order: &Order) -> impl Fn(Error) -> Failure {
    move |error| match error {
        Error::Started(_) => Refusal::interrupted(format!("{error}, as {}", order.jid())).into(),
        error => error.into(),
    }
}
