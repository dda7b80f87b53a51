//! Starts a runner, and waits for its return.

use std::time::Duration;

use tagbus_salt::internal::{Call, Started};
use tagbus_tokio::{Ended, Pattern, Queue, RecvError};

use super::failure::Failure;
use crate::app::App;
use crate::bus::{Delivery, Scope, Subscription};
use crate::refusal::Refusal;

/// The most keywords that are dropped from one call.
const RETRIES_MAX: usize = 8;

/// How long it is still waited for once its return may have been lost.
const DOUBT_TIME: Duration = Duration::from_secs(300);

pub(super) struct Runner {
    call: Call,
    started: Started,
    returns: Subscription,
}

impl Runner {
    /// Its tag is known only from the master's reply, which its return may outrun.
    pub(super) async fn start(app: &App, scope: &Scope, call: Call) -> Result<Self, Failure> {
        let any = Pattern::glob(Call::RETURNS);
        let returns = scope.subscribe(any, Queue::SHARED)?;
        let started = call.start(&app.master).await?;
        // They fail only if the scope has ended, which the next read finds.
        if returns.add_pattern(started.return_tag().as_str()).is_ok() {
            _ = returns.remove_pattern(any);
        }
        Ok(Self { call, started, returns })
    }

    pub(super) async fn finish(mut self, app: &App, scope: &Scope) -> Result<Delivery, Failure> {
        for _ in 0..RETRIES_MAX {
            let returned = self.returned(app).await?;
            if !self.call.drop_refused_keyword(&returned) {
                return Ok(returned);
            }
            drop(self.returns);
            self = Box::pin(Self::start(app, scope, self.call)).await?;
        }
        Ok(self.returned(app).await?)
    }

    async fn returned(&mut self, app: &App) -> Result<Delivery, Refusal> {
        let (tag, mut is_in_doubt) = (self.started.return_tag(), false);
        let cause = loop {
            let next = tokio::select! {
                biased;
                next = self.returns.recv() => next,
                () = app.upstream.until_master_is_gone() => break "the master has gone down".into(),
            };
            match next {
                Ok(event) if event.tag() == tag => return Ok(event),
                Ok(_) => {}
                Err(RecvError::Gap(_)) => {
                    is_in_doubt = is_in_doubt || self.returns.set_deadline(DOUBT_TIME);
                }
                Err(RecvError::Ended(Ended::TimedOut)) => {
                    break "events were lost, and its return may have been among them".into();
                }
                Err(RecvError::Ended(reason)) => break Refusal::from(reason).reason,
            }
        };
        Err(Refusal::interrupted(format!(
            "the runner {} was started, but {cause}",
            self.started.jid
        )))
    }
}
