//! Anchors: the pieces of literal text that patterns are filed under.

use crate::pattern::Literal;
use crate::storage::Blank;
use crate::width::{AFFIX_LEN_MAX, Count, RUN_LEN_MAX};

/// Where in a tag an anchor is looked for, in the order of probing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Site {
    /// Nowhere: the pattern is a candidate for every tag.
    None = 0,
    /// The whole tag.
    Whole,
    Prefix,
    Suffix,
    /// All that lies between two slashes.
    Segment,
    /// A few bytes anywhere.
    Run,
}

impl Site {
    /// While one run is in use, every tag is probed at every byte. A pattern therefore puts
    /// up with this much more of a crowd elsewhere before it takes one.
    pub(super) fn handicap(self) -> usize {
        if self == Self::Run { 8 } else { 0 }
    }
}

/// Calls `offer` with each anchor in a literal, those that cover more of it first.
pub(super) fn anchors<'a>(literal: Literal<'a>, mut offer: impl FnMut(Site, &'a [u8])) {
    let bytes = literal.bytes;
    let affix_len = bytes.len().min(AFFIX_LEN_MAX);
    if literal.starts_tag {
        offer(Site::Prefix, &bytes[..affix_len]);
    }
    if literal.ends_tag {
        offer(Site::Suffix, &bytes[bytes.len() - affix_len..]);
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
        offer(Site::Run, run);
    }
}

/// The first stretch from `from` on that has a slash on both sides.
#[inline]
pub(super) fn next_segment(text: &[u8], from: usize) -> Option<core::ops::Range<usize>> {
    let slash_from = |from| Some(from + text.get(from..)?.iter().position(|&byte| byte == b'/')?);
    let start = slash_from(from)? + 1;
    Some(start..slash_from(start)?)
}

/// Counts the filed anchors by site and length, so that a probe tries only what is there.
#[cfg_attr(feature = "audit", derive(PartialEq))]
pub(super) struct Census {
    wholes: Count,
    segments: Count,
    prefixes: Lengths<AFFIX_LEN_MAX>,
    suffixes: Lengths<AFFIX_LEN_MAX>,
    runs: Lengths<RUN_LEN_MAX>,
}

impl Blank for Census {
    const BLANK: Self = Self {
        wholes: 0,
        segments: 0,
        prefixes: Lengths::EMPTY,
        suffixes: Lengths::EMPTY,
        runs: Lengths::EMPTY,
    };
}

impl Census {
    /// Counts an anchor in (`change` is 1) or out (-1).
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(super) fn count(&mut self, site: Site, len: u8, change: i8) {
        match site {
            Site::None => {}
            Site::Whole => self.wholes = self.wholes.wrapping_add_signed(change.into()),
            Site::Segment => self.segments = self.segments.wrapping_add_signed(change.into()),
            Site::Prefix => self.prefixes.count(len, change),
            Site::Suffix => self.suffixes.count(len, change),
            Site::Run => self.runs.count(len, change),
        }
    }

    #[inline]
    pub(super) fn has(&self, site: Site) -> bool {
        match site {
            Site::None => true,
            Site::Whole => self.wholes > 0,
            Site::Segment => self.segments > 0,
            Site::Prefix | Site::Suffix | Site::Run => self.len_after(site, 0).is_some(),
        }
    }

    /// Whether any anchor is less than a whole tag.
    #[inline]
    pub(super) fn has_parts(&self) -> bool {
        self.prefixes.in_use | self.suffixes.in_use | self.runs.in_use != 0 || self.segments > 0
    }

    /// The shortest length in use at `site` that is above `len`.
    #[inline]
    pub(super) fn len_after(&self, site: Site, len: usize) -> Option<usize> {
        let in_use = match site {
            Site::Prefix => self.prefixes.in_use,
            Site::Suffix => self.suffixes.in_use,
            Site::Run => self.runs.in_use,
            Site::None | Site::Whole | Site::Segment => 0,
        };
        let longer = in_use.checked_shr(len as u32).filter(|&bits| bits != 0)?;
        Some(len + 1 + longer.trailing_zeros() as usize)
    }
}

#[cfg(feature = "alloc")]
type Mask = u64;
#[cfg(not(feature = "alloc"))]
type Mask = u16;

const _: () = assert!(AFFIX_LEN_MAX <= Mask::BITS as usize);

/// Bit and count `n` are for length `n + 1`.
#[cfg_attr(feature = "audit", derive(PartialEq))]
struct Lengths<const MAX: usize> {
    in_use: Mask,
    counts: [Count; MAX],
}

impl<const MAX: usize> Lengths<MAX> {
    const EMPTY: Self = Self { in_use: 0, counts: [0; MAX] };

    #[cfg_attr(feature = "alloc", inline(always))]
    fn count(&mut self, len: u8, change: i8) {
        let bit = usize::from(len) - 1;
        let count = &mut self.counts[bit];
        *count = count.wrapping_add_signed(change.into());
        self.in_use = self.in_use & !(1 << bit) | Mask::from(*count > 0) << bit;
    }
}
