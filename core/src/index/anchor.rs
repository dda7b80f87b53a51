//! Anchors: the pieces of literal text that patterns are filed under.

use core::ops::Range;

use crate::arena::Blank;
use crate::pattern::Literal;
use crate::types::sizes::{AFFIX_LEN_MAX, ClassSet, Count, RUN_LEN_MAX};

/// Where in a tag an anchor is looked for, and how long it is.
#[derive(Clone, Copy)]
pub(super) enum Site {
    /// The whole tag.
    Whole,
    Prefix(usize),
    Suffix(usize),
    /// All that lies between two slashes.
    Segment,
    /// A few bytes anywhere.
    Run(usize),
}

/// The number of a [`Site`], in the order of probing. One more is for patterns with no anchor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Class(pub(super) u8);

const SEGMENT: usize = 2 * AFFIX_LEN_MAX + 1;
const SITES: usize = SEGMENT + RUN_LEN_MAX + 1;

const _: () = assert!(SITES <= ClassSet::BITS as usize);

impl Class {
    /// A candidate for every tag.
    pub(super) const EVERYWHERE: Self = Self(u8::MAX);

    #[inline]
    pub(super) fn has_site(self) -> bool {
        self != Self::EVERYWHERE
    }

    #[inline]
    pub(super) fn site(self) -> Site {
        match usize::from(self.0) {
            0 => Site::Whole,
            class @ ..=AFFIX_LEN_MAX => Site::Prefix(class),
            class @ ..SEGMENT => Site::Suffix(class - AFFIX_LEN_MAX),
            SEGMENT => Site::Segment,
            class => Site::Run(class - SEGMENT),
        }
    }
}

impl Site {
    #[inline]
    pub(super) fn class(self) -> Class {
        Class(match self {
            Self::Whole => 0,
            Self::Prefix(len) => len,
            Self::Suffix(len) => AFFIX_LEN_MAX + len,
            Self::Segment => SEGMENT,
            Self::Run(len) => SEGMENT + len,
        } as u8)
    }

    /// A bit for the byte at the anchor's loose end. Most anchors are cut at a slash, so a tag
    /// that has another byte there is ruled out with no hashing.
    #[inline]
    pub(super) fn edge(self, anchor: &[u8]) -> usize {
        let byte = match self {
            Self::Whole | Self::Prefix(_) => anchor.last(),
            Self::Suffix(_) | Self::Run(_) => anchor.first(),
            Self::Segment => None,
        };
        1usize.rotate_left(byte.map_or(0, |&byte| byte.into()))
    }

    /// While one run is in use, every tag is probed at every byte. A pattern therefore puts
    /// up with this much more of a crowd elsewhere before it takes one.
    pub(super) fn handicap(self) -> usize {
        if let Self::Run(_) = self { 8 } else { 0 }
    }
}

/// Calls `offer` with each anchor in a literal, those that cover more of it first.
#[inline]
pub(super) fn anchors<'a>(literal: Literal<'a>, mut offer: impl FnMut(Site, &'a [u8])) {
    let bytes = literal.bytes;
    let affix_len = bytes.len().min(AFFIX_LEN_MAX);
    if literal.starts_tag {
        offer(Site::Prefix(affix_len), &bytes[..affix_len]);
    }
    if literal.ends_tag {
        offer(Site::Suffix(affix_len), &bytes[bytes.len() - affix_len..]);
    }
    if (literal.starts_tag || literal.ends_tag) && affix_len == bytes.len() {
        // A part of it could only be less selective.
        return;
    }
    let mut from = 0;
    while let Some(segment) = next_segment(bytes, from) {
        from = segment.end;
        offer(Site::Segment, &bytes[segment]);
    }
    for run in bytes.windows(bytes.len().clamp(1, RUN_LEN_MAX)) {
        offer(Site::Run(run.len()), run);
    }
}

/// The first stretch from `from` on that has a slash on both sides.
#[inline]
pub(super) fn next_segment(text: &[u8], from: usize) -> Option<Range<usize>> {
    let slash_from = |from| Some(from + text.get(from..)?.iter().position(|&byte| byte == b'/')?);
    let start = slash_from(from)? + 1;
    Some(start..slash_from(start)?)
}

/// Counts the filed anchors by class, so that a probe tries only what is there.
pub(super) struct Totals {
    pub(super) in_use: ClassSet,
    pub(super) counts: [Count; SITES],
    /// The edges of all that have been filed since the class was last empty.
    pub(super) edges: [usize; SITES],
    /// The probes that have been started.
    pub(super) probes: u64,
}

impl Blank for Totals {
    const BLANK: Self = Self { in_use: 0, counts: [0; SITES], edges: [0; SITES], probes: 0 };
}

impl Totals {
    /// Whether an anchor with this [edge](Site::edge) may have been filed under `class`.
    #[inline]
    pub(super) fn may_have(&self, class: Class, edge: usize) -> bool {
        self.edges[usize::from(class.0)] & edge != 0
    }

    #[inline]
    pub(super) fn add(&mut self, class: Class, edge: usize) {
        let class = usize::from(class.0);
        if self.counts[class] == 0 {
            self.in_use |= 1 << class;
            self.edges[class] = 0;
        }
        self.counts[class] += 1;
        self.edges[class] |= edge;
    }

    #[inline]
    pub(super) fn remove(&mut self, class: Class) {
        let class = usize::from(class.0);
        self.counts[class] -= 1;
        if self.counts[class] == 0 {
            self.in_use &= !(1 << class);
        }
    }
}
