//! Runners: functions that run on the master itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::login::Credentials;
use super::master::Master;
use crate::data::{Data, Event, Value};

/// A runner function and its arguments. It comes from `Lowstate::call`.
#[derive(Clone, Debug, Serialize)]
pub struct Call {
    cmd: &'static str,
    fun: String,
    kwarg: Parameters,
    #[serde(flatten)]
    credentials: Credentials,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Parameters {
    pub(super) arg: Vec<Data>,
    pub(super) kwarg: BTreeMap<String, Data>,
}

/// A runner that has been started.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Started {
    /// What its events' tags start with.
    pub tag: String,
    /// Its job id.
    pub jid: String,
}

impl Call {
    /// A glob over the tags under which runners return.
    pub const RETURNS: &str = "salt/run/*/ret";

    pub(super) fn new(fun: String, kwarg: Parameters, credentials: Credentials) -> Self {
        Self { cmd: "runner", fun, kwarg, credentials }
    }

    /// Starts a runner. It may return before this does, so listen for [`Call::RETURNS`] first.
    ///
    /// # Errors
    /// If the master cannot be reached, or refuses.
    pub async fn start(&self, master: &Master) -> Result<Started, Error> {
        let reply = master.exchange(master.connect_requests().await?, self).await;
        let reply = reply.map_err(|error| Error::Started(Box::new(error)))?;
        rmp_serde::from_slice(reply.as_msgpack()).map_err(|_| Error::from_reply(&reply))
    }

    /// If `returned` says that the function never ran because it has no such keyword, drops
    /// that keyword and returns true. Salt's client reads the signature and drops those
    /// beforehand, so its users send them.
    pub fn drop_refused_keyword(&mut self, returned: &Event) -> bool {
        let refused = || {
            let text = returned.payload().value().ok()?.get("return").and_then(Value::as_str)?;
            let (function, rest) = text
                .strip_prefix("\nPassed invalid arguments: ")?
                .split_once("() got an unexpected keyword argument '")?;
            // Another name is that of a function that it has called, so it did run.
            (self.fun.split_once('.')?.1 == function.trim_end_matches('_')).then_some(())?;
            Some(rest.split_once('\'')?.0)
        };
        refused().is_some_and(|keyword| self.kwarg.kwarg.remove(keyword).is_some())
    }
}

impl Started {
    /// The tag under which it returns.
    pub fn return_tag(&self) -> String {
        format!("{}/ret", self.tag)
    }
}
