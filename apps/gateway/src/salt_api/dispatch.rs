//! Carries out a request's commands, one after another.

use std::collections::VecDeque;

use serde_json::json;
use tagbus_salt::client::{Error, Order, Run};
use tagbus_salt::internal::publish;
use tagbus_salt::{Data, Summary};
use tagbus_tokio::Standing;

use super::command::{Command, Senders, Work};
use super::failure::Failure;
use super::runner::Runner;
use crate::app::App;
use crate::auth::Caller;
use crate::bus::{Delivery, Host, Reply, Reservation, Scope};
use crate::refusal::Refusal;

/// Salt's own words, which clients look for.
pub(super) const UNAUTHENTICATED: &str = "Failed to authenticate";
const NO_MINIONS: &str = "No minions matched the target. No command was sent, no jid was assigned.";
const FAILURE: &str = "Unexpected exception while handling request";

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
    Runner { runner: Box<Runner>, wants_event: bool },
}

/// Each command ends with one of the last three.
pub(super) enum Step {
    Started,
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
        let text = match step {
            Ok(step) => return Some(Ok(step)),
            Err(Failure::Salt(Error::NoMinions)) => NO_MINIONS.into(),
            Err(Failure::Salt(error @ (Error::Order(_) | Error::Refused(_)))) => {
                format!("{FAILURE}: {error}")
            }
            Err(Failure::Salt(Error::Unauthenticated(_) | Error::Forbidden(_))) => {
                self.commands.clear();
                UNAUTHENTICATED.into()
            }
            Err(failure) => {
                self.commands.clear();
                let refusal = match failure {
                    Failure::Salt(error) => error.into(),
                    Failure::Refusal(refusal) => refusal,
                };
                if is_first {
                    return Some(Err(refusal));
                }
                format!("{FAILURE}: {}", refusal.reason)
            }
        };
        Some(Ok(Step::Value(Data::from_serde(&text))))
    }

    async fn start(&mut self, command: Command) -> Result<Step, Failure> {
        let app = self.app.clone();
        let sender = self.senders.of(&command, &app).await?;
        let sender = sender.ok_or(Error::Unauthenticated(String::new()))?;
        app.upstream.check()?;
        let _lane = app.job_lanes.enter().await?;
        self.scope.ended().map_or(Ok(()), |reason| Err(Refusal::from(reason)))?;
        self.send(command.read(&sender)?).await
    }

    async fn send(&mut self, work: Work) -> Result<Step, Failure> {
        let (master, value) = (&self.app.master, |value| Ok(Step::Value(value)));
        self.running = Some(match work {
            Work::Local(order) => {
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
        Ok(Step::Started)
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
