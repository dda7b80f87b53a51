//! The `[nats]` table.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use tagbus_core::Pattern;
use tagbus_service::texts::list as texts;
use tagbus_service::units::read::{some_duration, some_size};
use tagbus_service::units::{parsed, show_size};

use crate::wire::{SITE_LEN_MAX, is_site};

const PATTERNS_MAX: usize = 256;
const STREAM_SIZE_MIN: usize = 64 << 10;
const STREAM_AGE_MAX: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The bridge's settings. Those that the daemon or its flags need are public.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The servers. Each may be several, with commas between.
    #[serde(deserialize_with = "texts")]
    pub url: Vec<String>,
    /// This site's name.
    pub site: String,
    /// Globs over the tags that leave.
    #[serde(deserialize_with = "texts")]
    pub export: Vec<String>,
    /// Globs over the tags that come in.
    #[serde(deserialize_with = "texts")]
    pub import: Vec<String>,
    /// Globs over the imported tags that the readers of Salt's own socket get too.
    #[serde(deserialize_with = "some_texts")]
    pub show_salt: Option<Vec<String>>,
    #[serde(deserialize_with = "some_size")]
    pub(crate) backlog: Option<usize>,
    #[serde(deserialize_with = "some_size")]
    pub(crate) max_event: Option<usize>,
    #[serde(deserialize_with = "some_size")]
    pub(crate) stream_size: Option<usize>,
    #[serde(deserialize_with = "some_duration")]
    pub(crate) stream_age: Option<Duration>,
    #[serde(deserialize_with = "replicas")]
    pub(crate) replicas: Option<u8>,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) token: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) credentials: Option<PathBuf>,
    pub(crate) tls_ca: Option<PathBuf>,
    pub(crate) tls_cert: Option<PathBuf>,
    pub(crate) tls_key: Option<PathBuf>,
}

impl Config {
    /// Those of its settings that are paths.
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Self { password_file, token_file, credentials, tls_ca, tls_cert, tls_key, .. } = self;
        [password_file, token_file, credentials, tls_ca, tls_cert, tls_key].into_iter().flatten()
    }

    /// How many ways of logging in it gives.
    pub(crate) fn secrets(&self) -> usize {
        let files = [&self.password_file, &self.token_file, &self.credentials];
        files.into_iter().flatten().count()
            + [&self.password, &self.token].into_iter().flatten().count()
    }

    /// Checks the settings that it has. Flags may yet give the others.
    ///
    /// # Errors
    /// The key at fault, and what is wrong with it.
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        let shown = self.show_salt.as_deref().unwrap_or_default();
        for (key, globs) in
            [("export", &*self.export), ("import", &self.import), ("show_salt", shown)]
        {
            check_globs(globs).map_err(|problem| (key, format!("{key} {problem}")))?;
        }
        let (key, problem) = if !self.site.is_empty() && !is_site(&self.site) {
            let site = tagbus_service::excerpt(&self.site, 2 * SITE_LEN_MAX);
            ("site", format!("is {site:?}; use up to {SITE_LEN_MAX} of a-z, A-Z, 0-9, - and _"))
        } else if self.backlog == Some(0) {
            ("backlog", "must be more than zero".into())
        } else if self.max_event.is_some_and(|len| !(1..=1 << 30).contains(&len)) {
            ("max_event", "must be from 1 byte to 1GiB".into())
        } else if self
            .stream_size
            .is_some_and(|it| it < STREAM_SIZE_MIN || it > isize::MAX as usize)
        {
            ("stream_size", format!("must be at least {}", show_size(STREAM_SIZE_MIN as u64)))
        } else if self.stream_age.is_some_and(|it| it.as_secs() == 0 || it > STREAM_AGE_MAX) {
            ("stream_age", "must be from a second to 100 years".into())
        } else if self.user.is_some() != (self.password.is_some() || self.password_file.is_some()) {
            ("nats", "needs both `user` and `password` (or `password_file`), or neither".into())
        } else if self.secrets() > 1 {
            ("nats", "takes only one of `password`, `token`, their files, and `credentials`".into())
        } else if self.tls_cert.is_some() != self.tls_key.is_some() {
            ("nats", "needs both `tls_cert` and `tls_key`, or neither".into())
        } else {
            return Ok(());
        };
        Err((key, format!("{key} {problem}")))
    }
}

/// A URL may have a password in it.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("site", &self.site).finish_non_exhaustive()
    }
}

fn check_globs(globs: &[String]) -> Result<(), String> {
    if globs.len() > PATTERNS_MAX {
        Err(format!("has more than {PATTERNS_MAX} patterns; use * to merge some"))
    } else if globs.iter().any(|glob| !(1..=Pattern::LEN_MAX).contains(&glob.len())) {
        Err(format!("has a pattern that is empty or over {} bytes; * is all", Pattern::LEN_MAX))
    } else if let Some(glob) = globs.iter().find(|glob| *glob == ">" || glob.ends_with(".>")) {
        Err(format!("has {glob:?}, which is a subject; write a glob over tags, as in salt/job/*"))
    } else if let Some(glob) = globs.iter().find(|glob| glob.replace("[,]", "").contains(',')) {
        Err(format!("has {glob:?}; give each pattern by itself, or write [,] for a comma in a tag"))
    } else {
        Ok(())
    }
}

fn some_texts<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    texts(input).map(Some)
}

fn replicas<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u8>, D::Error> {
    parsed(input, |text| match text.trim().parse() {
        Ok(count @ 1..=5) => Ok(Some(count)),
        _ => Err("expected a number from 1 to 5".into()),
    })
}
