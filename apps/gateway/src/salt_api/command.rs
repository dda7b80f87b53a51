//! Reads a request's commands, and settles whose credentials each goes with.

use tagbus_salt::client::{Error, Order};
use tagbus_salt::internal::{BatchSize, Call, Credentials, Lowstate, MasterConfig};
use tagbus_salt::{Data, Value};

use crate::app::App;
use crate::auth::Caller;
use crate::refusal::Refusal;
use crate::tokens::attempts::Peer;
use crate::tokens::sessions::Origin;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    Local,
    LocalAsync,
    LocalBatch,
    LocalSubset,
    Runner,
    RunnerAsync,
    Wheel,
    WheelAsync,
}

const CLIENTS: [(&str, Client); 8] = [
    ("local", Client::Local),
    ("local_async", Client::LocalAsync),
    ("local_batch", Client::LocalBatch),
    ("local_subset", Client::LocalSubset),
    ("runner", Client::Runner),
    ("runner_async", Client::RunnerAsync),
    ("wheel", Client::Wheel),
    ("wheel_async", Client::WheelAsync),
];

/// It stays as it came until its turn, since it takes much more memory once it is read.
pub(super) struct Command {
    client: Client,
    fields: Data,
}

pub(super) enum Work {
    Local { order: Order, subset: Option<usize>, is_full: bool },
    LocalAsync(Order),
    Batches(Order, BatchSize),
    Runner { call: Call, wants_event: bool },
    RunnerAsync(Call),
    Wheel { call: Call, wants_data: bool },
}

impl Client {
    /// All, unless the master's `netapi_enable_clients` is set.
    pub(super) fn enabled_names(app: &App) -> Vec<&'static str> {
        let listed =
            MasterConfig::of(&app.master).ok().and_then(|config| config.netapi_clients.as_ref());
        let is_enabled =
            |name: &&str| listed.is_none_or(|listed| listed.iter().any(|it| it == name));
        CLIENTS.iter().map(|client| client.0).filter(is_enabled).collect()
    }

    fn of(low: &Lowstate<'_>, only: Option<Self>, app: &App) -> Result<Self, Refusal> {
        let is_meant = |(name, client): &&(&str, Self)| match low.client() {
            Some(given) => given == *name,
            None => only == Some(*client),
        };
        let Some(&(name, client)) = CLIENTS.iter().find(is_meant) else {
            return Err(Refusal::bad(format!(
                "Invalid Client: `client` must be one of {}",
                CLIENTS.map(|it| it.0).join(", ")
            )));
        };
        if only.is_some_and(|only| only != client) {
            Err(Refusal::bad(
                "this route takes only the client local_async; POST / takes the others",
            ))
        } else if !Self::enabled_names(app).contains(&name) {
            Err(Refusal::bad(format!(
                "Client disabled: add {name} to the master's netapi_enable_clients"
            )))
        } else {
            Ok(client)
        }
    }
}

impl Command {
    /// Every command is checked before any is run, so a request that is refused has done nothing.
    pub(super) fn check(
        value: Value<'_>,
        only: Option<Client>,
        app: &App,
    ) -> Result<Self, Refusal> {
        let low = Lowstate::read(value).map_err(|error| Refusal::bad(error.to_string()))?;
        Ok(Self { client: Client::of(&low, only, app)?, fields: Data::from_serde(&value) })
    }

    fn fields(&self) -> Value<'_> {
        self.fields.value().expect("it was part of a body that was checked")
    }

    pub(super) fn read(&self, sender: &Caller) -> Result<Work, Error> {
        let Origin::Master { credentials, .. } = &sender.origin else {
            return Err(Error::Unauthenticated(String::new()));
        };
        let (credentials, user) = (credentials.clone(), &*sender.name);
        let low = Lowstate::read(self.fields())?;
        if sender.grant.acl.is_some()
            && self.fields().get("jid").is_some()
            && matches!(self.client, Client::Local)
        {
            // It could be that of another user's job, whose returns would then be shown.
            return Err(Error::Refused(
                "with events_follow_acl, a job's `jid` cannot be chosen".into(),
            ));
        }
        let wants_event = low.wants_full_return();
        match self.client {
            Client::Local | Client::LocalSubset => {
                let subset =
                    (self.client == Client::LocalSubset).then(|| low.subset()).transpose()?;
                Ok(Work::Local {
                    order: low.order(credentials, user)?,
                    subset,
                    is_full: wants_event,
                })
            }
            Client::LocalBatch => Ok(Work::Batches(low.order(credentials, user)?, low.batch()?)),
            Client::Wheel | Client::WheelAsync => Ok(Work::Wheel {
                call: low.wheel(credentials)?,
                wants_data: self.client == Client::Wheel,
            }),
            Client::LocalAsync => low.order(credentials, user).map(Work::LocalAsync),
            Client::Runner => low.call(credentials).map(|call| Work::Runner { call, wants_event }),
            Client::RunnerAsync => low.call(credentials).map(Work::RunnerAsync),
        }
    }
}

/// Settles whom each of a request's commands is from.
pub(super) struct Senders {
    pub(super) caller: Option<Caller>,
    peer: Peer,
    /// The last password, so that it is checked once for all the commands that have it.
    last: Option<(Credentials, Caller)>,
}

impl Senders {
    pub(super) fn new(caller: Option<Caller>, peer: Peer) -> Self {
        Self { caller, peer, last: None }
    }

    /// In Salt's order: the command's token, the request's token, or the command's password.
    /// `None` means that it has no valid credentials.
    pub(super) async fn of(
        &mut self,
        command: &Command,
        app: &App,
    ) -> Result<Option<Caller>, Refusal> {
        let is_masters = |caller: &Caller| matches!(caller.origin, Origin::Master { .. });
        let sender = match (Credentials::read(command.fields()), &self.last) {
            (Some(Credentials::Token { token }), _) => if_valid(Caller::of(app, &token).await)?,
            _ if self.caller.as_ref().is_some_and(is_masters) => self.caller.clone(),
            (None, _) => self.caller.clone(),
            (Some(password), Some((known, sender))) if password == *known => Some(sender.clone()),
            (Some(ref password @ Credentials::Password { ref username, .. }), _) => {
                let login = if_valid(Caller::log_in(app, self.peer, username, password).await)?;
                self.last = login.map(|(sender, _)| (password.clone(), sender));
                self.last.as_ref().map(|(_, sender)| sender.clone())
            }
        };
        if sender.as_ref().is_some_and(|sender| !is_masters(sender)) {
            return Err(Refusal::forbidden(
                "this token is the gateway's own, and jobs need one of the master's; POST /login with username, password and eauth",
            ));
        }
        Ok(sender)
    }
}

pub(super) fn if_valid<T>(outcome: Result<T, Refusal>) -> Result<Option<T>, Refusal> {
    match outcome {
        Err(refusal) if refusal.is_unauthorized() => Ok(None),
        outcome => outcome.map(Some),
    }
}
