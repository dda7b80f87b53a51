//! Why text is not a pattern.

use core::fmt;

/// Why a topic pattern, or the text of a `PatternBuf`, was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PatternError {
    /// A topic pattern has no text.
    EmptyTopic,
    /// A `+` or a `#` shares its level with other text, or a `#` is not in the last level.
    MisplacedWildcard {
        /// Where it is in the topic pattern, in bytes.
        offset: usize,
    },
    /// The text does not start with the name of a kind of pattern and a colon.
    UnknownKind,
    /// The regex was refused, or the `regex` feature is off. `Regex::new` gives the details.
    BadRegex,
}

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EmptyTopic => f.write_str("the topic pattern is empty; `#` matches every topic"),
            Self::MisplacedWildcard { offset } => write!(
                f,
                "misplaced wildcard at byte {offset}: `+` must be a whole level and `#` the whole last level, as in home/+/lights/#"
            ),
            Self::UnknownKind => f.write_str(
                "a pattern starts with `exact:`, `prefix:`, `suffix:`, `contains:`, `glob:`, `topic:` or `regex:`",
            ),
            Self::BadRegex if cfg!(feature = "regex") => f.write_str(
                "the regex is malformed or too large, or has lookaround or a backreference; use the syntax of the `regex` crate",
            ),
            Self::BadRegex => f.write_str("a regex needs the `regex` feature; turn it on, or use a glob"),
        }
    }
}

impl core::error::Error for PatternError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_regex_names_the_feature_only_if_that_is_off() {
        let message = std::format!("{}", PatternError::BadRegex);
        assert_eq!(message.contains("needs the `regex` feature"), !cfg!(feature = "regex"));
    }
}
