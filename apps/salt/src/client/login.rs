//! Users of the master's `external_auth`, whose credentials and rights it checks itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::lowstate::as_text;
use super::{Error, Master};
use crate::{Data, Value};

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

impl Master {
    /// Exchanges a password for a token, or looks a token up. `None` is the master's no.
    ///
    /// # Errors
    /// If the master cannot be asked, or fails.
    #[doc(hidden)]
    pub async fn log_in(&self, credentials: &Credentials) -> Result<Option<Login>, Error> {
        let is_token = matches!(credentials, Credentials::Token { .. });
        let load = Load { cmd: if is_token { "get_token" } else { "mk_token" }, credentials };
        let reply = self.exchange(self.connect_requests().await?, &load).await?;
        match reply.as_msgpack() {
            // An empty string, an empty map, false and null.
            [0xa0 | 0x80 | 0xc2 | 0xc0] => Ok(None),
            login => rmp_serde::from_slice(login).map(Some).map_err(|_| {
                Error::Refused("the master could not check the credentials; see its log".into())
            }),
        }
    }

    /// The list of what the master's config allows a user, as salt-api reports it.
    #[doc(hidden)]
    pub fn permissions(&self, login: &Login) -> Data {
        let rules = self.config().ok().and_then(|config| config.external_auth.value().ok());
        let rules = rules.and_then(|rules| rules.get(&login.eauth));
        let groups = login.groups.iter().map(|group| format!("{group}%"));
        let names = [login.name.clone(), "*".into()].into_iter().chain(groups);
        let mut all: Vec<_> =
            names.filter_map(|name| rules?.get(&name)).flat_map(Value::items).collect();
        all.sort_by_cached_key(|rule| (rule.as_str().is_none(), format!("{rule:?}")));
        all.dedup_by_key(|rule| format!("{rule:?}"));
        Data::from_serde(&all)
    }
}
