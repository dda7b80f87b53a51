//! The ways in which a pattern's text is compared with a tag.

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
}
