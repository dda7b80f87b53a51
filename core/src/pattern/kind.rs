//! The ways in which a pattern's text is compared with a tag.

use super::glob;
use super::topic::TopicMatcher;
use crate::types::Words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    Exact = 0,
    Prefix,
    Suffix,
    Contains,
    Glob,
    Topic,
}

impl Kind {
    #[inline]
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
            Self::Contains | Self::Glob | Self::Topic => return search(text, tag),
        };
        part.is_some_and(|part| Words::are_equal(text, part))
    }

    /// For the kinds whose text may be anywhere in the tag. `is_start` is false if text that both begin
    /// with has been cut off.
    #[inline]
    pub(crate) fn search(
        self,
        text: &[u8],
        tag: &[u8],
        topics: TopicMatcher,
        is_start: bool,
    ) -> bool {
        match self {
            Self::Glob => glob::matches(text, tag),
            Self::Topic => topics.matches(text, tag, is_start),
            _ => contains(tag, text),
        }
    }
}

/// Whether `needle`, which is not empty, occurs anywhere.
fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    let mut rest = haystack;
    while let [first, after @ ..] = rest {
        if Some(first) == needle.first() && rest.starts_with(needle) {
            return true;
        }
        rest = after;
    }
    false
}
