//! Users of the master's `external_auth`, whose credentials and rights it checks itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::master::Master;
use crate::acl::Acl;
use crate::data::{Data, Value};

/// What a user shows the master.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the fields are Salt's")]
pub enum Credentials {
    /// A token from an earlier [`Login`].
    Token { token: String },
    /// A password, for the `external_auth` module that `eauth` names.
    Password { username: String, password: String, eauth: String },
}

impl Credentials {
    /// Exchanges a password for a token, or looks a token up. `None` is the master's no.
    ///
    /// # Errors
    /// If the master cannot be asked, or fails.
    pub async fn log_in(&self, master: &Master) -> Result<Option<Login>, Error> {
        let is_token = matches!(self, Self::Token { .. });
        let load = Load { cmd: if is_token { "get_token" } else { "mk_token" }, credentials: self };
        let reply = master.exchange(master.connect_requests().await?, &load).await?;
        match reply.as_msgpack() {
            // An empty string, an empty map, false and null.
            [0xa0 | 0x80 | 0xc2 | 0xc0] => Ok(None),
            login => rmp_serde::from_slice(login).map(Some).map_err(|_| {
                Error::Refused("the master could not check the credentials; see its log".into())
            }),
        }
    }

    /// Finds them among the fields of a request. A token goes before a password, as in Salt.
    pub fn read(fields: Value<'_>) -> Option<Self> {
        // In YAML, a password of digits is a number.
        let text = |key| as_text(fields.get(key)?);
        Some(match text("token") {
            Some(token) => Self::Token { token },
            None => Self::Password {
                username: text("username")?,
                password: text("password")?,
                eauth: text("eauth")?,
            },
        })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// A token that the master has made, and what it knows of it.
#[derive(Clone, Deserialize)]
#[non_exhaustive]
pub struct Login {
    /// The secret.
    pub token: String,
    /// When it was made, in seconds since 1970.
    pub start: f64,
    /// When it expires, likewise.
    pub expire: f64,
    /// The user.
    pub name: String,
    /// The module that let them in.
    pub eauth: String,
    #[serde(default)]
    groups: Vec<String>,
    /// With `keep_acl_in_token`.
    auth_list: Option<serde_json::Value>,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Serialize)]
struct Load<'a> {
    cmd: &'a str,
    #[serde(flatten)]
    credentials: &'a Credentials,
}

impl Login {
    /// The list of what the master's config allows a user, as salt-api reports it.
    pub fn permissions(&self, master: &Master) -> Data {
        let groups = self.groups.iter().map(|group| format!("{group}%"));
        self.entries_of(master, [self.name.clone(), "*".into()].into_iter().chain(groups))
    }

    /// What the master holds a user to. Unlike salt-api's report, it has the entries under `*`
    /// only for a user who has none by name.
    pub fn acl(&self, master: &Master) -> Acl {
        let is_named = self.rules_for(master).is_some_and(|rules| rules.get(&self.name).is_some());
        let is_permissive = master.config().is_ok_and(|config| config.is_acl_permissive);
        let anyone = (is_permissive || !is_named).then(|| "*".into());
        let groups = self.groups.iter().map(|group| format!("{group}%"));
        let entries = match &self.auth_list {
            Some(entries) => Data::from_serde(entries),
            None => self.entries_of(master, groups.chain([self.name.clone()]).chain(anyone)),
        };
        entries.value().map(Acl::new).unwrap_or_default()
    }

    fn rules_for<'a>(&self, master: &'a Master) -> Option<Value<'a>> {
        master.config().ok()?.external_auth.value().ok()?.get(&self.eauth)
    }

    fn entries_of(&self, master: &Master, names: impl Iterator<Item = String>) -> Data {
        let rules = self.rules_for(master);
        let mut all: Vec<_> =
            names.filter_map(|name| rules?.get(&name)).flat_map(Value::items).collect();
        all.sort_by_cached_key(|rule| (rule.as_str().is_none(), format!("{rule:?}")));
        all.dedup_by_key(|rule| format!("{rule:?}"));
        Data::from_serde(&all)
    }
}

pub(super) fn as_text(value: Value<'_>) -> Option<String> {
    value.as_str().map(String::from).or_else(|| Some(value.as_i64()?.to_string()))
}
