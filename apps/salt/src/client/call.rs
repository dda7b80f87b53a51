//! Runners and wheel functions, which run on the master itself.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tagbus_core::{Delivery, Ended, Host, Pattern, Queue, RecvError, Scope, Subscription};

use super::error::Error;
use super::login::Credentials;
use super::master::Master;
use super::request::own_key;
use crate::data::{Data, Event, Value};

const RETURNS: &str = "salt/run/*/ret";
/// How long a runner is still waited for once its return may have been lost.
const DOUBT_TIME: Duration = Duration::from_secs(300);

/// A function of the master's, and its arguments.
#[derive(Clone, Debug, Serialize)]
pub struct Call {
    fun: String,
    #[serde(flatten)]
    kind: Kind,
    /// Without them, it is sent as Salt's reactor, with the key of this process's user.
    #[serde(flatten)]
    credentials: Option<Credentials>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "cmd", rename_all = "lowercase")]
enum Kind {
    Runner { kwarg: Parameters },
    Wheel(BTreeMap<String, Data>),
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Parameters {
    pub(super) arg: Vec<Data>,
    pub(super) kwarg: BTreeMap<String, Data>,
}

#[derive(Serialize)]
struct Signed<'a> {
    #[serde(flatten)]
    call: &'a Call,
    user: &'a str,
    key: &'a str,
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

/// A runner whose return is listened for.
#[derive(Debug)]
pub struct Running<H: Host> {
    /// What the master has said of it.
    pub started: Started,
    returns: Subscription<H>,
}

impl Call {
    /// The user whose events Salt's reactor does not answer, since they are its own.
    pub const REACTOR: &str = "Reactor";

    /// A call of a runner, whose arguments are sent as they are.
    pub fn runner(function: &str, arg: Vec<Data>, kwarg: BTreeMap<String, Data>) -> Self {
        Self {
            fun: function.into(),
            kind: Kind::Runner { kwarg: Parameters { arg, kwarg } },
            credentials: None,
        }
    }

    /// A call of a wheel function. The master finds its arguments among `fields`: in `arg` and
    /// `kwarg` if both are there, and else by their names.
    pub fn wheel(function: &str, fields: BTreeMap<String, Data>) -> Self {
        Self { fun: function.into(), kind: Kind::Wheel(fields), credentials: None }
    }

    pub(super) fn sent_by(self, credentials: Credentials) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    /// Starts a runner, and does not wait for it.
    ///
    /// # Errors
    /// If the master cannot be reached, or refuses.
    pub async fn start(&self, master: &Master) -> Result<Started, Error> {
        let reply = self.send(master).await?;
        rmp_serde::from_slice(reply.as_msgpack()).map_err(|_| Error::from_reply(&reply))
    }

    /// Starts a runner, whose return a feed must be bringing onto `scope`'s bus.
    ///
    /// # Errors
    /// If the master cannot be reached, or refuses.
    pub async fn follow<H: Host>(
        &self,
        master: &Master,
        scope: &Scope<H>,
    ) -> Result<Running<H>, Error> {
        // Its tag is known only from the master's reply, which its return may outrun.
        let returns = scope.subscribe(Pattern::glob(RETURNS), Queue::SHARED)?;
        let started = self.start(master).await?;
        // They fail only if the scope has ended, which the next read finds.
        if returns.add_pattern(started.return_tag().as_str()).is_ok() {
            _ = returns.remove_pattern(Pattern::glob(RETURNS));
        }
        Ok(Running { started, returns })
    }

    /// Runs a wheel function, and returns the master's `{"tag", "data"}`.
    ///
    /// # Errors
    /// If the master cannot be reached, or refuses.
    pub async fn turn(&self, master: &Master) -> Result<Data, Error> {
        let reply = self.send(master).await?;
        match reply.value().is_ok_and(|it| it.get("data").is_some()) {
            true => Ok(reply),
            false => Err(Error::from_reply(&reply)),
        }
    }

    async fn send(&self, master: &Master) -> Result<Data, Error> {
        let socket = master.connect_requests().await?;
        let reply = if self.credentials.is_some() {
            master.exchange(socket, self).await
        } else {
            let config = master.config()?;
            let (own_name, key) = own_key(config)?;
            // With the key of one of these, a master takes any name.
            let is_trusted = ["root", "salt"].contains(&&*config.user);
            let user = if is_trusted { Self::REACTOR } else { &own_name };
            master.exchange(socket, &Signed { call: self, user, key: &key }).await
        };
        reply.map_err(|error| Error::Started(Box::new(error)))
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
        match (refused(), &mut self.kind) {
            (Some(keyword), Kind::Runner { kwarg }) => kwarg.kwarg.remove(keyword).is_some(),
            _ => false,
        }
    }
}

impl Started {
    fn return_tag(&self) -> String {
        format!("{}/ret", self.tag)
    }
}

impl<H: Host<Event: Borrow<Event>>> Running<H> {
    /// Waits for its return.
    ///
    /// # Errors
    /// [`Ended::TimedOut`] if events were lost, and it has not come for five minutes since. Else
    /// why the scope has ended.
    pub async fn returned(&mut self) -> Result<Delivery<H::Event>, Ended> {
        let (tag, mut is_in_doubt) = (self.started.return_tag(), false);
        loop {
            match self.returns.recv().await {
                Ok(delivery) if delivery.event.borrow().tag() == tag => return Ok(delivery),
                Ok(_) => {}
                Err(RecvError::Gap(_)) => {
                    is_in_doubt = is_in_doubt || self.returns.set_deadline(DOUBT_TIME)
                }
                Err(RecvError::Ended(reason)) => return Err(reason),
            }
        }
    }
}
