//! One pattern.

use core::fmt;

use super::error::PatternError;
use super::glob;
#[cfg(feature = "regex")]
use super::regex::Regex;
use super::search::Search;
use super::topic;

use super::glob::Literal;
use super::kind::Kind;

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
/// | [`topic`](Self::topic) | | `job/+/ret/#` |
/// | `regex` | `regex` | `job/\d+/ret` |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a str,
    /// With a regex, `kind` and `text` describe a superset of its matches.
    regex: Option<&'a Regex>,
    pub(crate) search: Search,
}

impl<'a> Pattern<'a> {
    /// Matches every tag.
    pub const ALL: Self = Self::prefix("");

    /// The most bytes of text in a pattern: 1,024, or 128 without the `alloc` feature.
    pub const LEN_MAX: usize = crate::types::sizes::PATTERN_LEN_MAX;

    pub(crate) const fn new(kind: Kind, text: &'a str) -> Self {
        let matches_all = text.is_empty() && !matches!(kind, Kind::Exact);
        let kind = if matches_all { Kind::Prefix } else { kind };
        Self { kind, text, regex: None, search: Search::ABSENT }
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
        Self { search: Search::CONTAINS, ..Self::new(Kind::Contains, text) }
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
            return Self { search: Search::GLOB, ..Self::new(Kind::Glob, glob) };
        }
        let kind = match (starts_open, is_open_ended) {
            (false, false) => Kind::Exact,
            (false, true) => Kind::Prefix,
            (true, false) => Kind::Suffix,
            (true, true) => Kind::Contains,
        };
        Self { search: Search::CONTAINS, ..Self::new(kind, inner) }
    }

    /// Matches whole tags as a topic filter of MQTT 5 does. Slashes divide a tag into levels.
    ///
    /// `+` is any one level, even an empty one. `#` is all the remaining levels, or none, so `a/#`
    /// matches `a`. A pattern that starts with either does not match a tag that starts with `$`.
    ///
    /// ```
    /// # use tagbus_core::Pattern;
    /// let lights = Pattern::topic("home/+/lights/#")?;
    /// assert!(lights.matches("home/hall/lights"));
    /// assert!(lights.captures("home/hall/lights/2/on").eq(["hall", "2/on"]));
    /// # Ok::<(), tagbus_core::PatternError>(())
    /// ```
    ///
    /// # Errors
    /// If `filter` is empty, a wildcard is not a whole level, or `#` is not the last.
    pub const fn topic(filter: &'a str) -> Result<Self, PatternError> {
        match topic::check(filter.as_bytes()) {
            Ok(true) => Ok(Self::checked_topic(filter)),
            Ok(false) => Ok(Self::exact(filter)),
            Err(error) => Err(error),
        }
    }

    const fn checked_topic(filter: &'a str) -> Self {
        Self { search: Search::TOPIC, ..Self::new(Kind::Topic, filter) }
    }

    /// Matches the tags that `regex` matches.
    #[cfg(feature = "regex")]
    pub fn regex(regex: &'a Regex) -> Self {
        Self { regex: Some(regex), ..Self::glob(regex.outline()) }
    }

    /// Spells `text` so that a glob takes it literally. It is no help in a [topic](Self::topic), which has
    /// no escapes.
    ///
    /// ```
    /// # use tagbus_core::Pattern;
    /// let glob = format!("job/*/ret/{}", Pattern::escape("web[1]*"));
    /// assert!(Pattern::glob(&glob).matches("job/7/ret/web[1]*"));
    /// assert!(!Pattern::glob(&glob).matches("job/7/ret/web1"));
    /// ```
    pub fn escape(text: &str) -> impl fmt::Display {
        glob::Escaped(text)
    }

    /// Whether `tag` matches.
    pub fn matches(&self, tag: &str) -> bool {
        match self.regex {
            #[cfg(feature = "regex")]
            Some(regex) => regex.is_match(tag),
            _ => self.kind.matches(self.text.as_bytes(), tag.as_bytes(), |text, tag| {
                self.search.run(self.kind, text, tag, true)
            }),
        }
    }

    /// The part of `tag` that each wildcard of a [topic](Self::topic) pattern stands for, in order.
    /// It does not allocate. There are none if `tag` does not match, or for another kind of pattern.
    pub fn captures<'t>(&self, tag: &'t str) -> impl Iterator<Item = &'t str> + use<'a, 't> {
        let has_any = self.kind == Kind::Topic && self.matches(tag);
        topic::captures(if has_any { self.text } else { "" }, tag)
    }

    pub(crate) fn as_regex(&self) -> Option<&'a Regex> {
        self.regex
    }

    /// Calls `visit` with each stretch of text that every matching tag has in it.
    pub(crate) fn literals(&self, mut visit: impl FnMut(Literal<'a>)) {
        let bytes = self.text.as_bytes();
        match self.kind {
            Kind::Glob => glob::literals(bytes, visit),
            Kind::Topic => topic::literals(bytes, visit),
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
        match self.kind {
            Kind::Glob => !glob::has_literal(self.text.as_bytes()),
            Kind::Topic => topic::is_unanchored(self.text.as_bytes()),
            kind => self.regex.is_some() && kind == Kind::Prefix && self.text.is_empty(),
        }
    }
}

impl<'a> From<&'a str> for Pattern<'a> {
    /// The same as [`Pattern::exact`].
    fn from(tag: &'a str) -> Self {
        Self::exact(tag)
    }
}

#[cfg(all(test, feature = "regex"))]
mod tests {
    use std::format;
    use std::string::String;

    use super::*;

    #[test]
    fn a_regexs_outline_keeps_every_required_literal() {
        for (source, outline) in [
            (r"salt/job/\d+/ret/(web-1)$", "salt/job/*/ret/web-1"),
            (r"salt/job/\d+/ret/(web-17|db-17)$", "salt/job/*/ret/*b-17"),
            (r"x(ab\d|ac)", "xa*"),
            (r"x(a|aa)$", "x*a"),
            (r"x(aé|bũ)$", "x*"),
            (r"a\*b", "a[*]b*"),
            (r"^a.", "a*"),
            (r"a|b", "*"),
            (r"(?i)abc", "*"),
            (r"(?m)a$", "a*"),
        ] {
            assert_eq!(Regex::new(source).unwrap().outline(), outline, "{source}");
        }
    }

    #[test]
    fn a_regexs_outline_matches_whatever_the_regex_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str]| -> String {
            (0..rng.usize(..4)).map(|_| *rng.choice(pieces).unwrap()).collect()
        };
        let pieces = ["a", "ab", "é", "ũ", "b?", "a*", ".", r"\b", "$", "(a|éa)"];
        let mut matches = 0;
        for _ in 0..1000 {
            let [start, first, second, end] = [(); 4].map(|()| text(&pieces));
            let regex = Regex::new(&format!("{start}({first}|{second}){end}")).unwrap();
            for _ in 0..50 {
                let tag = text(&["a", "b", "ab", "aa", "é", "ũ"]);
                let is_match = regex.is_match(&tag);
                assert!(
                    !is_match || Pattern::glob(regex.outline()).matches(&tag),
                    "{regex:?} {tag}"
                );
                matches += usize::from(is_match);
            }
        }
        assert!(matches > 5000, "{matches}");
    }
}
