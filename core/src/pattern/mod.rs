//! Patterns: what a listener says about the tags it wants.

mod glob;
#[cfg(feature = "regex")]
mod regex;
mod set;

use core::fmt::{self, Write};

pub(crate) use glob::Literal;
#[cfg(feature = "regex")]
pub use regex::{Regex, RegexError};
pub use set::{AsPattern, Patterns};

#[cfg(not(feature = "regex"))]
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Regex {}

/// A description of tags. It borrows its text; the router keeps its own copy.
///
/// Wherever a pattern is expected, a bare string is [`Pattern::exact`], never a glob.
///
/// | constructor | Salt's name | matches `job/7/ret/web` |
/// | --- | --- | --- |
/// | [`exact`](Self::exact) | | `job/7/ret/web` |
/// | [`prefix`](Self::prefix) | `startswith` | `job/7/` |
/// | [`suffix`](Self::suffix) | `endswith` | `/web` |
/// | [`contains`](Self::contains) | `find` | `/ret/` |
/// | [`glob`](Self::glob) | `fnmatch` | `job/*/ret/w?b` |
/// | `regex` | `regex` | `job/\d+/ret` |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a str,
    /// With a regex, `kind` and `text` describe a superset of its matches.
    regex: Option<&'a Regex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    Exact = 0,
    Prefix,
    Suffix,
    Contains,
    Glob,
}

impl<'a> Pattern<'a> {
    /// Matches every tag.
    pub const ALL: Self = Self::prefix("");

    /// The most bytes of text in a pattern: 1,024, or 128 without the `alloc` feature.
    pub const LEN_MAX: usize = crate::width::PATTERN_LEN_MAX;

    pub(crate) const fn new(kind: Kind, text: &'a str) -> Self {
        let matches_all = text.is_empty() && !matches!(kind, Kind::Exact);
        let kind = if matches_all { Kind::Prefix } else { kind };
        Self { kind, text, regex: None }
    }

    /// Matches this tag and no other.
    pub const fn exact(tag: &'a str) -> Self {
        Self::new(Kind::Exact, tag)
    }

    /// Matches tags that start with `text`.
    pub const fn prefix(text: &'a str) -> Self {
        Self::new(Kind::Prefix, text)
    }

    /// Matches tags that end with `text`.
    pub const fn suffix(text: &'a str) -> Self {
        Self::new(Kind::Suffix, text)
    }

    /// Matches tags that have `text` anywhere in them.
    pub const fn contains(text: &'a str) -> Self {
        Self::new(Kind::Contains, text)
    }

    /// Matches whole tags as Python's `fnmatchcase` does.
    ///
    /// `*` is any text and `?` any one character, `/` included. `[a-z_]` is one character
    /// of a set, and `[!a-z]` one outside it. A backslash is plain text: see
    /// [`escape`](Self::escape). Every string is a valid glob, and matching takes at most
    /// the product of the two lengths.
    #[inline]
    pub fn glob(glob: &'a str) -> Self {
        let inner = glob.strip_suffix('*').unwrap_or(glob);
        let is_open_ended = inner.len() < glob.len();
        let (inner, starts_open) =
            inner.strip_prefix('*').map_or((inner, false), |inner| (inner, true));
        if glob::find_special(inner.as_bytes()).is_some() {
            return Self::new(Kind::Glob, glob);
        }
        let kind = match (starts_open, is_open_ended) {
            (false, false) => Kind::Exact,
            (false, true) => Kind::Prefix,
            (true, false) => Kind::Suffix,
            (true, true) => Kind::Contains,
        };
        Self::new(kind, inner)
    }

    /// Matches the tags that `regex` matches.
    #[cfg(feature = "regex")]
    pub fn regex(regex: &'a Regex) -> Self {
        Self { regex: Some(regex), ..Self::glob(regex.outline()) }
    }

    /// Spells `text` so that a glob takes it literally.
    ///
    /// ```
    /// # use tagbus_core::Pattern;
    /// let glob = format!("job/*/ret/{}", Pattern::escape("web[1]*"));
    /// assert!(Pattern::glob(&glob).matches("job/7/ret/web[1]*"));
    /// assert!(!Pattern::glob(&glob).matches("job/7/ret/web1"));
    /// ```
    pub fn escape(text: &str) -> impl fmt::Display {
        Escaped(text)
    }

    /// Whether `tag` matches.
    pub fn matches(&self, tag: &str) -> bool {
        match self.regex {
            #[cfg(feature = "regex")]
            Some(regex) => regex.is_match(tag),
            _ => self.kind.matches(self.text.as_bytes(), tag.as_bytes(), |text, tag| {
                self.kind.search(text, tag)
            }),
        }
    }

    pub(crate) fn as_regex(&self) -> Option<&'a Regex> {
        self.regex
    }

    /// Calls `visit` with each stretch of text that every matching tag has in it.
    pub(crate) fn literals(&self, mut visit: impl FnMut(Literal<'a>)) {
        let bytes = self.text.as_bytes();
        match self.kind {
            Kind::Glob => glob::literals(bytes, visit),
            _ if bytes.is_empty() => {}
            kind => visit(Literal {
                bytes,
                starts_tag: matches!(kind, Kind::Exact | Kind::Prefix),
                ends_tag: matches!(kind, Kind::Exact | Kind::Suffix),
            }),
        }
    }

    /// Whether the pattern can reject a tag, yet has no literal text to be looked up by.
    #[inline]
    pub(crate) fn is_unanchored(&self) -> bool {
        if self.kind != Kind::Glob {
            return self.regex.is_some() && self.kind == Kind::Prefix && self.text.is_empty();
        }
        !glob::has_literal(self.text.as_bytes())
    }
}

impl<'a> From<&'a str> for Pattern<'a> {
    /// The same as [`Pattern::exact`].
    fn from(tag: &'a str) -> Self {
        Self::exact(tag)
    }
}

impl Kind {
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn matches(
        self,
        text: &[u8],
        tag: &[u8],
        search: impl FnOnce(&[u8], &[u8]) -> bool,
    ) -> bool {
        let part = match self {
            Self::Exact => Some(tag),
            Self::Prefix => tag.get(..text.len()),
            Self::Suffix => tag.get(tag.len().wrapping_sub(text.len())..),
            Self::Contains | Self::Glob => return search(text, tag),
        };
        part == Some(text)
    }

    /// For the two kinds whose text may be anywhere in the tag.
    #[inline]
    pub(crate) fn search(self, text: &[u8], tag: &[u8]) -> bool {
        if self == Self::Glob { glob::matches(text, tag) } else { contains(tag, text) }
    }
}

/// Whether `needle`, which is not empty, occurs anywhere.
pub(crate) fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    let mut rest = haystack;
    while let [first, after @ ..] = rest {
        if Some(first) == needle.first() && rest.starts_with(needle) {
            return true;
        }
        rest = after;
    }
    false
}

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '*' | '?' | '[' => write!(f, "[{character}]"),
            _ => f.write_char(character),
        })
    }
}
