//! Reads a URL's path and query, and forms.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use serde::Serialize;
use tagbus_salt::Data;
use tagbus_service::units;

use crate::refusal::Refusal;

const PATTERNS_MAX: usize = 64;

/// Proxies give up on a reply after a minute.
const TIMEOUT_DEFAULT: Duration = Duration::from_secs(50);

/// Each name with its values, in their order.
pub(crate) struct Query(pub(crate) BTreeMap<String, Vec<String>>);

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        let mut fields = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            fields.entry(name.into_owned()).or_default().push(value.into_owned());
        }
        Self(fields)
    }

    /// As Tornado gives it: with each value trimmed, and a list only where a name is repeated.
    pub(crate) fn to_data(&self) -> Data {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Field<'a> {
            One(&'a str),
            Many(Vec<&'a str>),
        }

        let fields = self.0.iter().map(|(name, values)| match &values[..] {
            [value] => (name, Field::One(value.trim())),
            values => (name, Field::Many(values.iter().map(|value| value.trim()).collect())),
        });
        Data::from_serde(&BTreeMap::from_iter(fields))
    }

    pub(crate) fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn last(&self, name: &str) -> Option<&str> {
        self.all(name).last().map(|value| value.trim())
    }

    /// So that a misspelt one does not pass for its default. `_` is how clients defeat caches.
    pub(crate) fn allow_only(&self, names: &[&str]) -> Result<(), Refusal> {
        match self.0.keys().find(|name| *name != "_" && !names.contains(&name.as_str())) {
            Some(name) => Err(Refusal::bad(format!(
                "unknown parameter {name:?}; the parameters here are {}",
                names.join(", ")
            ))),
            None => Ok(()),
        }
    }

    /// The globs that are given as `tag`.
    pub(crate) fn patterns(&self) -> Result<&[String], Refusal> {
        // Old clients may add any parameter, but these would be filters that silently do nothing.
        let is_misspelt = |name: &&String| {
            *name != "tag"
                && ["tag", "pattern", "filter"].iter().any(|it| name.to_lowercase().starts_with(it))
        };
        if let Some(name) = self.0.keys().find(is_misspelt) {
            return Err(Refusal::bad(format!(
                "unknown parameter {name:?}; patterns are given as tag"
            )));
        }
        match self.all("tag") {
            globs if globs.len() > PATTERNS_MAX => {
                Err(Refusal::bad(format!("tag is given more than {PATTERNS_MAX} times")))
            }
            globs if globs.iter().any(String::is_empty) => {
                Err(Refusal::bad("tag is empty, and would match nothing; * matches every tag"))
            }
            globs => Ok(globs),
        }
    }

    pub(crate) fn timeout(&self) -> Result<Duration, Refusal> {
        let Some(text) = self.last("timeout") else { return Ok(TIMEOUT_DEFAULT) };
        (units::duration(text).ok().filter(|time| !time.is_zero()))
            .ok_or_else(|| Refusal::bad("timeout must be a positive duration, such as 5s or 1m30s"))
    }
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::parse(request.uri.query().unwrap_or_default()))
    }
}

/// What follows `route` in the path, decoded.
pub(crate) fn path_after(uri: &Uri, route: &str) -> Result<String, Refusal> {
    let rest =
        percent_encoding::percent_decode_str(uri.path().strip_prefix(route).unwrap_or_default());
    Ok(rest.decode_utf8().map_err(|_| Refusal::bad("the path is not in UTF-8"))?.into_owned())
}
