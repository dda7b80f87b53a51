//! Reads a request's commands, and settles whose credentials each goes with.

use tagbus_salt::client::{Call, Credentials, Error, Lowstate, Order};
use tagbus_salt::{Data, Value};

use crate::app::App;
use crate::auth::{Caller, Origin};
use crate::refusal::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    Local,
    LocalAsync,
    Runner,
    RunnerAsync,
}

const CLIENTS: [(&str, Client); 4] = [
    ("local", Client::Local),
    ("local_async", Client::LocalAsync),
    ("runner", Client::Runner),
    ("runner_async", Client::RunnerAsync),
];

/// It stays as it came until its turn, since it takes much more memory once it is read.
pub(super) struct Command {
    client: Client,
    fields: Data,
}

pub(super) enum Work {
    Local(Order),
    LocalAsync(Order),
    Runner { call: Call, wants_event: bool },
    RunnerAsync(Call),
}

impl Client {
    /// All four, unless the master's `netapi_enable_clients` is set.
    pub(super) fn enabled_names(app: &App) -> Vec<&'static str> {
        let listed = app.master.config().ok().and_then(|config| config.netapi_clients.as_ref());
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
            return Err(Refusal::bad(
                "Invalid Client: `client` must be local, local_async, runner or runner_async",
            ));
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

    /// The holder of its own token, if it has a valid one.
    pub(super) async fn holder(&self, app: &App) -> Result<Option<Caller>, Refusal> {
        let Some(Credentials::Token { token }) = Credentials::read(self.fields()) else {
            return Ok(None);
        };
        caller_if_valid(app, &token).await
    }

    /// Its credentials and their user. In Salt's order, they are the command's token, the
    /// request's token, or the command's password.
    pub(super) async fn credentials(
        &self,
        app: &App,
        caller: Option<&Caller>,
    ) -> Result<Option<(Credentials, String)>, Refusal> {
        let (caller, password) = match Credentials::read(self.fields()) {
            Some(Credentials::Token { .. }) => (self.holder(app).await?, None),
            password => (caller.cloned(), password),
        };
        match (caller.as_ref().map(|caller| (&caller.origin, &caller.name)), password) {
            (Some((Origin::Master { credentials, .. }, name)), _) => {
                Ok(Some((credentials.clone(), name.clone())))
            }
            (_, Some(ref password @ Credentials::Password { ref username, .. }))
                if app.has_master =>
            {
                Ok(Some((password.clone(), username.clone())))
            }
            (Some(_), _) => Err(Refusal::forbidden(
                "this token is the gateway's own, and jobs need one of the master's; POST /login with username, password and eauth",
            )),
            (None, _) => Ok(None),
        }
    }

    pub(super) fn read(&self, credentials: Credentials, user: &str) -> Result<Work, Error> {
        let low = Lowstate::read(self.fields())?;
        let wants_event = low.wants_full_return();
        match self.client {
            Client::Local => low.order(credentials, user).map(Work::Local),
            Client::LocalAsync => low.order(credentials, user).map(Work::LocalAsync),
            Client::Runner => low.call(credentials).map(|call| Work::Runner { call, wants_event }),
            Client::RunnerAsync => low.call(credentials).map(Work::RunnerAsync),
        }
    }
}

pub(super) async fn caller_if_valid(app: &App, token: &str) -> Result<Option<Caller>, Refusal> {
    match Caller::of(app, token).await {
        Err(refusal) if refusal.is_unauthorized() => Ok(None),
        caller => caller.map(Some),
    }
}
