//! A gap that has been published, in the small form in which history and queues keep it.

use crate::types::Gap;

/// The kinds of gap that have no count. Where two meet, the later kind here stands for both.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uncounted(pub(super) u8);

impl Uncounted {
    pub(super) const NONE: Self = Self(0);
    const KINDS: [Gap; 3] = [Gap::Uncounted, Gap::Evicted, Gap::Restarted];

    pub(super) fn gap(self) -> Option<Gap> {
        Self::KINDS.get(usize::from(self.0).wrapping_sub(1)).copied()
    }
}

/// It is packed because a device's router has one.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
pub(crate) struct Missed {
    pub(super) count: u32,
    pub(super) kind: Uncounted,
}

impl Missed {
    pub(crate) const NOTHING: Self = Self { count: 0, kind: Uncounted::NONE };
}

impl From<Gap> for Missed {
    fn from(gap: Gap) -> Self {
        match gap.count().map(u32::try_from) {
            Some(Ok(count)) => Self { count, kind: Uncounted::NONE },
            _ => {
                let kind = Uncounted::KINDS.iter().position(|&kind| kind == gap).unwrap_or(0);
                Self { count: 0, kind: Uncounted(kind as u8 + 1) }
            }
        }
    }
}

impl From<Missed> for Gap {
    fn from(Missed { count, kind }: Missed) -> Self {
        kind.gap().unwrap_or(Self::Lost(count.into()))
    }
}
