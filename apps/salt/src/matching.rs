//! Patterns by the names that Salt gives their kinds.

use std::fmt;
use std::str::FromStr;

use tagbus_core::{Pattern, PatternBuf, Regex, RegexError, Weigh};

#[cfg(feature = "client")]
use crate::native::PatternText;

/// How a pattern is read: Salt's `match_type`, an exact tag, or a topic pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatchType {
    /// A glob over the whole tag.
    Fnmatch,
    /// The start of the tag.
    Startswith,
    /// The end of the tag.
    Endswith,
    /// Any part of the tag.
    Find,
    /// A regular expression, from the start of the tag.
    Regex,
    /// The whole tag.
    Exact,
    /// An MQTT topic filter, with `+` for one level and `#` for the rest.
    Topic,
}

impl MatchType {
    /// Every match type.
    pub const ALL: &[Self] = &[
        Self::Fnmatch,
        Self::Startswith,
        Self::Endswith,
        Self::Find,
        Self::Regex,
        Self::Exact,
        Self::Topic,
    ];

    /// The name that it is parsed from.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fnmatch => "fnmatch",
            Self::Startswith => "startswith",
            Self::Endswith => "endswith",
            Self::Find => "find",
            Self::Regex => "regex",
            Self::Exact => "exact",
            Self::Topic => "topic",
        }
    }
}

impl fmt::Display for MatchType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for MatchType {
    type Err = UnknownMatchType;

    fn from_str(name: &str) -> Result<Self, UnknownMatchType> {
        let known = Self::ALL.iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        known.copied().ok_or_else(|| UnknownMatchType(name.to_owned()))
    }
}

/// The name is not that of a [`MatchType`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a match type; use fnmatch, startswith, endswith, find, regex, exact or topic"
)]
pub struct UnknownMatchType(String);

/// A pattern that owns its text, as one from a flag or a config file must.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagPattern {
    kind: MatchType,
    text: String,
    pattern: PatternBuf,
}

impl TagPattern {
    /// Reads `text` as a pattern of this kind.
    ///
    /// # Errors
    /// If it is to be a regex or a topic pattern, and is refused as one.
    pub fn new(kind: MatchType, text: &str) -> Result<Self, RegexError> {
        let pattern = match kind {
            MatchType::Fnmatch => Pattern::glob(text).into(),
            MatchType::Startswith => Pattern::prefix(text).into(),
            MatchType::Endswith => Pattern::suffix(text).into(),
            MatchType::Find => Pattern::contains(text).into(),
            MatchType::Regex => Pattern::regex(&Regex::new(text)?).into(),
            MatchType::Exact => Pattern::exact(text).into(),
            MatchType::Topic => Pattern::topic(text).map_err(RegexError::Topic)?.into(),
        };
        Ok(Self { kind, text: text.to_owned(), pattern })
    }

    /// The text that it was read from.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The memory that its regex takes, if it is one.
    pub fn regex_bytes(&self) -> usize {
        if self.kind == MatchType::Regex { self.pattern.heap_bytes() } else { 0 }
    }

    /// The pattern, as it is sent to the daemon.
    #[cfg(feature = "client")]
    pub(crate) fn to_text(&self) -> PatternText {
        PatternText { match_type: self.kind.name().into(), text: self.text.clone() }
    }

    /// The pattern, for a wait or a subscription.
    pub fn as_pattern(&self) -> Pattern<'_> {
        self.pattern.as_pattern()
    }
}
