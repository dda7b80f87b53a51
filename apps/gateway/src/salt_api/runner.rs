//! Waits for a runner's return, and calls it again if it refuses a keyword.

use tagbus_salt::internal::{Call, Running};
use tagbus_tokio::Ended;

use super::failure::Failure;
use crate::app::App;
use crate::bus::{Delivery, Host, Scope};
use crate::refusal::Refusal;

/// The most keywords that are dropped from one call.
const RETRIES_MAX: usize = 8;

pub(super) struct Runner {
    call: Call,
    running: Running<Host>,
}

impl Runner {
    pub(super) async fn start(app: &App, scope: &Scope, call: Call) -> Result<Self, Failure> {
        Ok(Self { running: call.follow(&app.master, scope).await?, call })
    }

    pub(super) async fn finish(mut self, app: &App, scope: &Scope) -> Result<Delivery, Failure> {
        for _ in 0..RETRIES_MAX {
            let returned = self.returned(app).await?;
            if !self.call.drop_refused_keyword(&returned) {
                return Ok(returned);
            }
            drop(self.running);
            self = Box::pin(Self::start(app, scope, self.call)).await?;
        }
        Ok(self.returned(app).await?)
    }

    async fn returned(&mut self, app: &App) -> Result<Delivery, Refusal> {
        let cause = tokio::select! {
            biased;
            returned = self.running.returned() => match returned {
                Ok(event) => return Ok(event),
                Err(Ended::TimedOut) => "events were lost, and its return may have been among them".into(),
                Err(reason) => Refusal::from(reason).reason,
            },
            () = app.upstream.until_master_is_gone() => "the master has gone down".into(),
        };
        Err(Refusal::interrupted(format!(
            "the runner {} was started, but {cause}",
            self.running.started.jid
        )))
    }
}
