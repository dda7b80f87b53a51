//! Reads a script's bytes as the arguments of operations. Values come from small sets, so that
//! they collide.

use tagbus_core::{Instant, Overflow, Priority, Quota};

use crate::naive::{Caps, Want};

const TAGS: &[&str] = &["a", "b", "a/b", "a/b/c", "c/b/a", "", "é/b/é", USUAL, LONG];
const USUAL: &str = "a/0123456789/0123456789/0123456789/c";
const LONG: &str = "a/0123456789/0123456789/0123456789/0123456789/0123456789/0123456789/b/c";

/// Each has whether it has no literal text to be looked up by.
const GLOBS: &[(&str, bool)] = &[
    ("a", false),
    ("b", false),
    ("*", false),
    ("a*", false),
    ("a/b*", false),
    ("*a", false),
    ("*/c", false),
    ("*b*", false),
    ("*/b/*", false),
    ("?/b/?", false),
    ("[ab]", true),
    ("?*", true),
    ("", false),
    (USUAL, false),
    ("a/0123456789/012345*", false),
    (LONG, false),
    ("a/0123456789/0123456789/0123456789/0123456789/0123456789/0123456789/*", false),
    ("*9/0123456789/b*", false),
];

const TOPICS: &[(&str, bool)] =
    &[("#", false), ("a/#", false), ("+/b/+", false), ("a/+/c", false), ("+", true)];

pub struct Choices<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// With few tags and patterns in a roomy store, queues grow long and readers share logs.
    pub is_narrow: bool,
}

impl<'a> Choices<'a> {
    pub fn new(script: &'a [u8]) -> Self {
        Self { bytes: script.iter(), is_narrow: false }
    }

    pub fn is_finished(&self) -> bool {
        self.bytes.len() == 0
    }

    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.bytes.next().copied().unwrap_or(0)) % bound
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn among<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.below(values.len())]
    }

    /// Mostly one of the newest, which are likely to be alive.
    pub fn recent(&mut self, len: usize) -> Option<usize> {
        let reach = self.among(&[2, 4, 8, 256]);
        len.checked_sub(1).map(|last| last - self.below(reach.min(len)))
    }

    #[cfg(feature = "heap")]
    pub fn limits(&mut self) -> tagbus_core::Limits {
        // Only a large store leaves its logs room for anything but the lightest events.
        let weight_scale = if self.is_narrow { 50 } else { self.among(&[5, 5, 50]) };
        // Only a large budget allows direct delivery.
        let budget_scale = self.among(&[1, 64]);
        let sizes = &[0, 1, 2, 3, 5, 9, 20, 20, 40, 40][if self.is_narrow { 5 } else { 0 }..];
        let mut size = || self.among(sizes);
        (tagbus_core::Limits::SMALL)
            .scopes(size().max(1))
            .waits(size())
            .subscriptions(size())
            .timers(size())
            .patterns(size())
            .pattern_bytes(size() * 24)
            .quotas(size())
            .unanchored_patterns(size())
            .holding_patterns(size())
            .filters(size())
            .events(size())
            .event_bytes(size() * weight_scale)
            .queue_entries(size())
            .history_events(size())
            .history_bytes(size() * 3)
            .retained(size())
            .step_budget(size() / 5 * budget_scale)
            .tag_len(60 + size() as u16)
    }

    pub fn tag(&mut self) -> &'static str {
        self.among(if self.is_narrow { &TAGS[..3] } else { TAGS })
    }

    pub fn weight(&mut self) -> usize {
        self.among(&[1, 1, 1, 0, 2, 5, 9, 30])
    }

    pub fn priority(&mut self) -> Priority {
        self.among(&[
            Priority::Protected,
            Priority::Protected,
            Priority::Expendable,
            Priority::Normal,
        ])
    }

    pub fn want(&mut self) -> Want {
        if self.one_in(8) {
            let (topic, is_unanchored) = self.among(TOPICS);
            return Want { is_unanchored, ..Want::topic(topic) };
        }
        let (glob, is_unanchored) = self.among(GLOBS);
        Want { is_unanchored, ..Want::glob(glob) }
    }

    pub fn wants(&mut self) -> Vec<Want> {
        if self.is_narrow {
            return vec![Want::glob(self.among(&["*", "*", "a"]))];
        }
        (0..self.among(&[1, 1, 1, 2, 3, 0])).map(|_| self.want()).collect()
    }

    pub fn overflow(&mut self) -> Overflow {
        self.among(&[
            Overflow::DropOldest,
            Overflow::DropOldest,
            Overflow::DropNewest,
            Overflow::Close,
            Overflow::Hold,
            Overflow::KeepLatest,
        ])
    }

    pub fn quota(&mut self, chunk_len: usize) -> (Quota, Option<Caps>) {
        if !self.one_in(if self.is_narrow { 8 } else { 3 }) {
            return (Quota::UNLIMITED, None);
        }
        let mut caps: Caps = [(); 6].map(|()| self.among(&[0, 1, 2, 4, 9, 9]));
        caps[5] *= chunk_len;
        let quota =
            Quota::UNLIMITED.scopes(caps[0]).waits(caps[1]).subscriptions(caps[2]).timers(caps[3]);
        (quota.patterns(caps[4]).pattern_bytes(caps[5]), Some(caps))
    }

    /// A time near `now`, or on either side of the next multiple of some power of two.
    pub fn time(&mut self, now: Instant) -> Instant {
        let now = now.ticks();
        Instant::from_ticks(match self.below(16) {
            0 => now.saturating_sub(self.below(3) as u64),
            1 | 2 => {
                let bits = self.among(&[12, 12, 40, 64]);
                (now | (u64::MAX >> (63 - self.below(bits)))).saturating_add(self.below(3) as u64)
            }
            _ => now.saturating_add(self.below(12) as u64),
        })
    }

    pub fn deadline(&mut self, now: Instant) -> Instant {
        if self.one_in(2) {
            Instant::NEVER
        } else {
            self.time(now).plus(self.among(&[0, 0, 30, 300]))
        }
    }
}
