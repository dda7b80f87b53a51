//! A pattern that owns its text, and the form in which patterns are printed and parsed.

use alloc::string::String;
use core::fmt;
use core::str::FromStr;

use super::error::PatternError;
use super::kind::Kind;
use super::one::Pattern;
#[cfg(feature = "regex")]
use super::regex::Regex;
use crate::types::Weigh;

/// A [`Pattern`] that owns its text, as one from a flag or a config file must.
///
/// It prints and parses as the name of a constructor of [`Pattern`], a colon, and the text. All after
/// the colon is part of the pattern, spaces included.
///
/// ```
/// use tagbus_std::{Bus, Limits, Pattern, PatternBuf};
///
/// let rooms: PatternBuf = "topic:home/+/temperature".parse()?;
/// assert!(rooms.as_pattern().matches("home/hall/temperature"));
/// assert_eq!(PatternBuf::from(Pattern::prefix("job/")).to_string(), "prefix:job/");
///
/// let bus: Bus = Bus::new(Limits::default());
/// let readings = bus.subscribe(&rooms, 100)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatternBuf(Owned);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Owned {
    Text(Kind, String),
    #[cfg(feature = "regex")]
    Regex(Regex),
}

impl PatternBuf {
    /// The pattern, for matching a tag or taking it apart.
    pub fn as_pattern(&self) -> Pattern<'_> {
        match &self.0 {
            Owned::Text(kind, text) => Pattern::new(*kind, text),
            #[cfg(feature = "regex")]
            Owned::Regex(regex) => Pattern::regex(regex),
        }
    }
}

impl Weigh for PatternBuf {
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Owned::Text(_, text) => text.heap_bytes(),
            #[cfg(feature = "regex")]
            Owned::Regex(regex) => regex.heap_bytes(),
        }
    }
}

impl From<Pattern<'_>> for PatternBuf {
    fn from(pattern: Pattern<'_>) -> Self {
        Self(match pattern.as_regex() {
            #[cfg(feature = "regex")]
            Some(regex) => Owned::Regex(regex.clone()),
            _ => Owned::Text(pattern.kind, pattern.text.into()),
        })
    }
}

impl FromStr for PatternBuf {
    type Err = PatternError;

    fn from_str(source: &str) -> Result<Self, PatternError> {
        let (kind, text) = source.split_once(':').ok_or(PatternError::UnknownKind)?;
        Ok(match kind.trim().to_ascii_lowercase().as_str() {
            "exact" => Pattern::exact(text).into(),
            "prefix" => Pattern::prefix(text).into(),
            "suffix" => Pattern::suffix(text).into(),
            "contains" => Pattern::contains(text).into(),
            "glob" => Pattern::glob(text).into(),
            "topic" => Pattern::topic(text)?.into(),
            #[cfg(feature = "regex")]
            "regex" => Self(Owned::Regex(Regex::new(text).map_err(|_| PatternError::BadRegex)?)),
            #[cfg(not(feature = "regex"))]
            "regex" => return Err(PatternError::BadRegex),
            _ => return Err(PatternError::UnknownKind),
        })
    }
}

impl fmt::Display for PatternBuf {
    /// A pattern prints as the simplest kind that means the same, so `glob:job/*` as `prefix:job/`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, text) = match &self.0 {
            Owned::Text(Kind::Exact, text) => ("exact", text.as_str()),
            Owned::Text(Kind::Prefix, text) => ("prefix", text.as_str()),
            Owned::Text(Kind::Suffix, text) => ("suffix", text.as_str()),
            Owned::Text(Kind::Contains, text) => ("contains", text.as_str()),
            Owned::Text(Kind::Glob, text) => ("glob", text.as_str()),
            Owned::Text(Kind::Topic, text) => ("topic", text.as_str()),
            #[cfg(feature = "regex")]
            Owned::Regex(regex) => ("regex", regex.as_str()),
        };
        write!(f, "{kind}:{text}")
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for PatternBuf {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for PatternBuf {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
