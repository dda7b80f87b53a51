//! The code for the kinds of pattern whose text may be anywhere in a tag.
//!
//! A pattern brings that code along, and a router keeps what it has been brought. So firmware links
//! only the code for the kinds that it uses.

use super::kind::Kind;
use super::{glob, topic};

/// It takes a pattern's text, a tag, and false if text that both begin with has been cut off.
type Function = fn(&[u8], &[u8], bool) -> bool;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Search(Option<Function>);

impl Search {
    pub(super) const ABSENT: Self = Self(None);
    pub(super) const CONTAINS: Self = Self(Some(|needle, tag, _| contains(tag, needle)));
    pub(super) const GLOB: Self = Self(Some(|glob, tag, _| glob::matches(glob, tag)));
    pub(super) const TOPIC: Self = Self(Some(topic::matches));

    #[inline]
    pub(super) fn run(self, kind: Kind, text: &[u8], tag: &[u8], is_start: bool) -> bool {
        match kind {
            // A host has all of the code, and calls it directly.
            _ if !cfg!(feature = "alloc") => {
                self.0.is_some_and(|search| search(text, tag, is_start))
            }
            Kind::Glob => glob::matches(text, tag),
            Kind::Topic => topic::matches(text, tag, is_start),
            _ => contains(tag, text),
        }
    }
}

/// It follows from a pattern's kind, and so tells no two patterns apart.
impl PartialEq for Search {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Search {}

/// The searches that a router has been brought, in the order of their kinds.
pub(crate) struct Searches([Search; SEARCHES]);

const SEARCHES: usize = if cfg!(feature = "alloc") { 0 } else { 3 };

impl Searches {
    pub(crate) const NONE: Self = Self([Search::ABSENT; SEARCHES]);

    #[inline]
    pub(crate) fn keep(&mut self, kind: Kind, search: Search) {
        if let Some(kept) = self.0.get_mut(Self::place_of(kind)) {
            *kept = search;
        }
    }

    #[inline]
    pub(crate) fn run(&self, kind: Kind, text: &[u8], tag: &[u8], is_start: bool) -> bool {
        self.0.get(Self::place_of(kind)).unwrap_or(&Search::ABSENT).run(kind, text, tag, is_start)
    }

    /// It is past the end for a kind that needs no search.
    #[inline]
    fn place_of(kind: Kind) -> usize {
        (kind as usize).wrapping_sub(Kind::Contains as usize)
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
