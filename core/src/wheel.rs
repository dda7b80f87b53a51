//! Orders slots by deadline. The caller supplies the time and deals with the expired.
//!
//! A deadline is filed by the highest digit in which it differs from `elapsed`, and by that
//! digit's value. Buckets are thereby numbered in order of time, and the first occupied one
//! holds the earliest deadline. When time reaches a bucket, its list moves whole to `spill`,
//! from where each slot expires or is filed again, one per call.
//!
//! A bucket's bit is set exactly when its list is not empty, and an armed slot is on exactly
//! one list. Both hold between calls, so a slot can be disarmed in the middle of a cascade.

use crate::budget::Budget;
use crate::list::{self, Links};
use crate::slots::{Id, Link};
use crate::storage::{Arena, Blank};
use crate::width::WHEEL_LEVEL_BITS as BITS;

const BUCKETS_PER_LEVEL: usize = 1 << BITS;
const BUCKETS: usize = u64::BITS.div_ceil(BITS) as usize * BUCKETS_PER_LEVEL;
const WORD_BITS: usize = usize::BITS as usize;

/// A bucket this short is read through for its exact deadline, which spares a sleeping
/// driver the wake-ups that would only cascade.
const PEEK_MAX: usize = 8;

pub(crate) const NEVER: u64 = u64::MAX;

pub(crate) trait Timed {
    fn deadline(&self) -> u64;
    fn wheel_links(&self) -> &Links;
    fn wheel_links_mut(&mut self) -> &mut Links;
}

pub(crate) struct Wheel<A> {
    /// No armed deadline is earlier. Disarming leaves it low, which costs one idle look.
    floor: u64,
    spill: Link,
    /// One, or none. Without it, every slot stays on `spill`, which is searched.
    buckets: A,
}

impl<A: Arena<Item = Buckets>> Wheel<A> {
    pub(crate) const EMPTY: Self = Self { floor: 0, spill: Link::NONE, buckets: A::EMPTY };

    #[inline]
    pub(crate) fn floor(&self) -> u64 {
        self.floor
    }

    /// Files a slot under its deadline, which must stay as it is until it leaves the wheel.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn arm(&mut self, slots: &mut [impl Timed], id: Id) {
        let deadline = slots[id.index()].deadline();
        self.floor = self.floor.min(deadline);
        let head = match self.buckets.as_mut() {
            [buckets] if deadline > buckets.elapsed => {
                let bucket = buckets.bucket_of(deadline);
                buckets.occupied[bucket / WORD_BITS] |= 1 << (bucket % WORD_BITS);
                &mut buckets.heads[bucket]
            }
            _ => &mut self.spill,
        };
        list::push(head, slots, id, Timed::wheel_links_mut);
    }

    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn disarm(&mut self, slots: &mut [impl Timed], id: Id) {
        let (links, deadline) = (*slots[id.index()].wheel_links(), slots[id.index()].deadline());
        // Only the first slot of a list has to know which list that is.
        let head = match self.buckets.as_mut() {
            [buckets] if !links.prev.is_some() && self.spill != id.link() => {
                let bucket = buckets.bucket_of(deadline);
                if !links.next.is_some() {
                    buckets.take(bucket);
                }
                &mut buckets.heads[bucket]
            }
            _ => &mut self.spill,
        };
        list::bypass(head, slots, links, Timed::wheel_links_mut);
    }

    /// Finds a slot whose deadline is not after `now`, for the caller to disarm.
    ///
    /// `None` means that the budget is spent, or else that the floor has risen above `now`.
    /// `now` must not go backwards.
    #[inline]
    pub(crate) fn next_due(
        &mut self,
        slots: &mut [impl Timed],
        now: u64,
        budget: &mut Budget,
    ) -> Option<Id> {
        while !budget.is_spent() {
            budget.spend(1);
            let [buckets] = self.buckets.as_mut() else {
                let (earliest, deadline) = earliest_of(slots, self.spill, usize::MAX)?;
                budget.spend(4);
                self.floor = deadline;
                return earliest.get().filter(|_| deadline <= now);
            };
            if let Some(id) = self.spill.get() {
                if slots[id.index()].deadline() <= now {
                    return Some(id);
                }
                list::unlink(&mut self.spill, slots, id, Timed::wheel_links_mut);
                self.arm(slots, id);
                continue;
            }
            match buckets.first().map(|bucket| (bucket, buckets.span_of(bucket))) {
                Some((bucket, (first, last))) if first <= now => {
                    // Any time within the span leaves the later buckets where they are.
                    buckets.elapsed = now.min(last);
                    self.spill = buckets.take(bucket);
                }
                _ => {
                    buckets.elapsed = now;
                    self.raise_floor(slots);
                    return None;
                }
            }
        }
        None
    }

    /// When the wheel next needs a call: the earliest deadline or, in a crowd, a little before.
    pub(crate) fn next_call(&self, slots: &[impl Timed]) -> u64 {
        let exact = |head, len_max| earliest_of(slots, head, len_max).map(|(_, deadline)| deadline);
        match self.buckets.as_ref() {
            [_] if self.spill.is_some() => self.floor,
            [buckets] => buckets.first().map_or(NEVER, |bucket| {
                exact(buckets.heads[bucket], PEEK_MAX)
                    .unwrap_or_else(|| buckets.span_of(bucket).0.max(self.floor))
            }),
            _ => exact(self.spill, usize::MAX).unwrap_or(NEVER),
        }
    }

    pub(crate) fn raise_floor(&mut self, slots: &[impl Timed]) {
        self.floor = self.next_call(slots);
    }
}

/// The earliest slot of a list and its deadline, unless the list is longer than `len_max`.
fn earliest_of(slots: &[impl Timed], mut next: Link, mut len_max: usize) -> Option<(Link, u64)> {
    let mut earliest = (Link::NONE, NEVER);
    while let Some(id) = next.get() {
        len_max = len_max.checked_sub(1)?;
        if slots[id.index()].deadline() < earliest.1 {
            earliest = (next, slots[id.index()].deadline());
        }
        next = slots[id.index()].wheel_links().next;
    }
    Some(earliest)
}

pub(crate) struct Buckets {
    elapsed: u64,
    occupied: [usize; BUCKETS.div_ceil(WORD_BITS)],
    heads: [Link; BUCKETS],
}

impl Blank for Buckets {
    const BLANK: Self = Self {
        elapsed: 0,
        occupied: [0; BUCKETS.div_ceil(WORD_BITS)],
        heads: [Link::NONE; BUCKETS],
    };
}

impl Buckets {
    #[cfg_attr(feature = "alloc", inline(always))]
    fn bucket_of(&self, deadline: u64) -> usize {
        let level = (deadline ^ self.elapsed).ilog2() / BITS;
        let digit = (deadline >> (level * BITS)) as usize % BUCKETS_PER_LEVEL;
        level as usize * BUCKETS_PER_LEVEL + digit
    }

    /// The first and last tick that a bucket stands for.
    fn span_of(&self, bucket: usize) -> (u64, u64) {
        let shift = (bucket / BUCKETS_PER_LEVEL) as u32 * BITS;
        let digit = (bucket % BUCKETS_PER_LEVEL) as u64;
        let first = ((self.elapsed >> shift >> BITS << BITS) + digit) << shift;
        (first, first | ((1 << shift) - 1))
    }

    fn first(&self) -> Option<usize> {
        let word = self.occupied.iter().position(|&bits| bits != 0)?;
        Some(word * WORD_BITS + self.occupied[word].trailing_zeros() as usize)
    }

    /// Empties a bucket, and returns its list.
    #[inline]
    fn take(&mut self, bucket: usize) -> Link {
        self.occupied[bucket / WORD_BITS] &= !(1 << (bucket % WORD_BITS));
        core::mem::replace(&mut self.heads[bucket], Link::NONE)
    }
}

#[cfg(feature = "audit")]
impl<A: Arena<Item = Buckets>> Wheel<A> {
    /// The armed slots, once each is found to be where its deadline belongs.
    pub(crate) fn audit(&self, slots: &[impl Timed]) -> std::vec::Vec<Id> {
        let members = |head| list::audit(head, |id| *slots[id.index()].wheel_links());
        let mut armed = members(self.spill);
        for buckets in self.buckets.as_ref() {
            for (bucket, &head) in buckets.heads.iter().enumerate() {
                assert_eq!(
                    buckets.occupied[bucket / WORD_BITS] >> (bucket % WORD_BITS) & 1 == 1,
                    head.is_some()
                );
                for id in members(head) {
                    assert_eq!(buckets.bucket_of(slots[id.index()].deadline()), bucket);
                    armed.push(id);
                }
            }
        }
        assert!(armed.iter().all(|&id| self.floor <= slots[id.index()].deadline()), "the floor");
        armed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::width::Count;

    impl Timed for (u64, Links) {
        fn deadline(&self) -> u64 {
            self.0
        }
        fn wheel_links(&self) -> &Links {
            &self.1
        }
        fn wheel_links_mut(&mut self) -> &mut Links {
            &mut self.1
        }
    }

    #[test]
    fn fires_what_is_due_and_nothing_else_at_every_scale() {
        check::<[Buckets; 1]>();
        check::<[Buckets; 0]>();
    }

    fn check<A: Arena<Item = Buckets>>() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let scale = rng.u32(1..64);
            let distance = |rng: &mut fastrand::Rng| rng.u64(..) >> rng.u32(64 - scale..64);
            let mut wheel = Wheel::<A>::EMPTY;
            let mut timers = [(NEVER, Links::NONE); 40];
            let mut now = (1u64 << rng.u32(..64)).saturating_sub(rng.u64(..300));
            for _ in 0..400 {
                let id = Id(rng.usize(..40) as Count);
                if timers[id.index()].0 != NEVER {
                    wheel.disarm(&mut timers, id);
                }
                timers[id.index()].0 = now.saturating_sub(1).saturating_add(distance(&mut rng));
                if timers[id.index()].0 != NEVER {
                    wheel.arm(&mut timers, id);
                }
                now = now.saturating_add(distance(&mut rng) / 16).min(NEVER - 1);

                // Often stops in the middle of a cascade.
                for _ in 0..rng.usize(..12) {
                    if let Some(id) = wheel.next_due(&mut timers, now, &mut Budget::new(1)) {
                        assert!(timers[id.index()].0 <= now, "early, seed {seed}");
                        wheel.disarm(&mut timers, id);
                        timers[id.index()].0 = NEVER;
                    }
                }
                let earliest = timers.iter().map(|timer| timer.0).min().unwrap();
                assert!(wheel.floor() <= earliest, "seed {seed}");
                assert!(wheel.next_call(&timers) <= earliest, "seed {seed}");
            }
            while let Some(id) = wheel.next_due(&mut timers, NEVER - 1, &mut Budget::new(9999)) {
                wheel.disarm(&mut timers, id);
                timers[id.index()].0 = NEVER;
            }
            assert!(timers.iter().all(|timer| timer.0 == NEVER), "seed {seed}");
        }
    }
}
