//! How a run has ended, and the event that says so.

use std::time::Duration;

use serde::Serialize;
use tagbus_core::{Deadline, Error, Host, Scope};
use tagbus_salt::{Data, Event, Summary};

use crate::config::Rule;
use crate::trigger;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    Done,
    Failed,
    Timeout,
    Cancelled,
    Dropped,
    Skipped,
}

impl Ending {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Dropped => "dropped",
            Self::Skipped => "skipped",
        }
    }
}

/// Its fields are the JSON format.
#[derive(Default, Serialize)]
pub(crate) struct Outcome {
    #[serde(skip)]
    pub(crate) ending: Ending,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) duration_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Box<Summary>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<Data>,
    /// That of a function on the master.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) jid: Option<String>,
    /// How many its SLS files have had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) actions: Option<usize>,
}

impl Outcome {
    pub(crate) fn new(ending: Ending, reason: impl ToString) -> Self {
        Self { ending, reason: Some(reason.to_string()), ..Self::default() }
    }

    pub(crate) fn failed(reason: impl ToString) -> Self {
        Self::new(Ending::Failed, reason)
    }

    pub(crate) fn cancelled() -> Self {
        Self { ending: Ending::Cancelled, ..Self::default() }
    }

    pub(super) fn event(&self, rule: &Rule, trigger: Option<&str>) -> Event {
        #[derive(Serialize)]
        struct Report<'a> {
            name: &'a str,
            outcome: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            trigger: Option<&'a str>,
            #[serde(flatten)]
            details: &'a Outcome,
        }

        let (name, outcome) = (&*rule.name, self.ending.word());
        let tag = ["tagbus", rule.kind.word(), name, outcome].join("/");
        trigger::report(tag, &Report { name, outcome, trigger, details: self })
    }
}

/// Gives `work` until the timeout, or the end of the scope. Work that never waits takes no timer.
pub(crate) async fn within<H: Host, T>(
    scope: &Scope<H>,
    timeout: Option<Duration>,
    work: impl Future<Output = T>,
) -> Result<T, Outcome> {
    let end = async { Ok::<_, Error>(scope.timer(Deadline::from(timeout))?.await?) };
    tokio::select! {
        biased;
        output = work => Ok(output),
        end = end => Err(match end {
            Ok(()) => Outcome::new(Ending::Timeout, format_args!("it has not ended in {:?}", timeout.unwrap_or_default())),
            Err(Error::Ended(_)) => Outcome::cancelled(),
            Err(error) => Outcome::failed(error),
        }),
    }
}
