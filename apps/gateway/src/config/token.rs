//! Tokens that the gateway checks by itself.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use tagbus_service::file::read_secret;
use tagbus_service::texts;

use crate::error::Error;

/// A shorter secret could be guessed over a network.
const EXPOSED_LEN_MIN: usize = 16;
const SECRET_LEN_MAX: usize = 1024;
const PATTERNS_MAX: usize = 64;

/// One `[[token]]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Token {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) secret: Secret,
    pub(super) secret_file: Option<PathBuf>,
    #[serde(default, deserialize_with = "globs")]
    pub(crate) read: Vec<String>,
    #[serde(default, deserialize_with = "globs")]
    pub(crate) publish: Vec<String>,
    #[serde(default, deserialize_with = "time")]
    pub(crate) expires: Option<SystemTime>,
}

#[derive(Clone, Default)]
pub(crate) struct Secret(pub(crate) String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// Serde's own complaint would quote the value.
impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let secret = String::deserialize(input)
            .map_err(|_| D::Error::custom("expected a string; put it in quotes"))?;
        Ok(Self(secret.trim().into()))
    }
}

impl Token {
    pub(super) fn with_full_access(name: &str, secret: &str) -> Self {
        let (name, secret, all) = (name.into(), Secret(secret.trim().into()), vec!["*".into()]);
        Self { name, secret, secret_file: None, read: all.clone(), publish: all, expires: None }
    }
}

pub(super) fn check_all(tokens: &[Token]) -> Result<(), String> {
    let (mut names, mut secrets) = (HashSet::new(), HashSet::new());
    for Token { name, secret: Secret(secret), secret_file, .. } in tokens {
        let problem = if !(1..=64).contains(&name.len()) {
            "needs a name of 1 to 64 bytes"
        } else if !names.insert(name) {
            "is given twice; give each its own name"
        } else if secret.is_empty() == secret_file.is_none() {
            "needs either a `secret` or a `secret_file`"
        } else if secret.len() > SECRET_LEN_MAX || !secret.bytes().all(|it| it.is_ascii_graphic()) {
            "must have a secret of up to 1024 ASCII letters, digits and signs, with no spaces"
        } else if !secret.is_empty() && !secrets.insert(secret) {
            "has the secret of another; give each its own"
        } else {
            continue;
        };
        return Err(format!("the token {name:?} {problem}"));
    }
    Ok(())
}

fn globs<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    texts::globs(input, PATTERNS_MAX)
}

fn time<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SystemTime>, D::Error> {
    let text = match toml::Value::deserialize(input)? {
        toml::Value::Datetime(time) => time.to_string(),
        other => other.as_str().unwrap_or_default().trim().to_owned(),
    };
    let time = text.parse::<jiff::Timestamp>().ok().and_then(|time| time.try_into().ok());
    let expected = "expected a date and time with its zone, such as 2030-01-31T00:00:00Z";
    time.map(Some).ok_or_else(|| D::Error::custom(expected))
}

/// `is_exposed` says that others can reach the gateway.
pub(super) fn read_secrets(tokens: &mut [Token], is_exposed: bool) -> Result<(), Error> {
    for token in &mut *tokens {
        if let Some(file) = token.secret_file.take() {
            token.secret.0 = read_secret(&file).map_err(|problem| Error::File { file, problem })?;
        }
    }
    check_all(tokens).map_err(Error::Settings)?;
    match tokens.iter().find(|token| token.secret.0.len() < EXPOSED_LEN_MIN) {
        Some(Token { name, .. }) if is_exposed => Err(Error::Settings(format!(
            "the token {name:?} is too short for an address that others can reach; give it {EXPOSED_LEN_MIN} characters or more, as from `openssl rand -hex 32`"
        ))),
        _ => Ok(()),
    }
}
