//! Orders slots by deadline. The caller supplies the time and deals with the expired.
//!
//! A deadline is filed by the highest digit in which it differs from `elapsed`, and by that
//! digit's value. Buckets are thereby numbered in order of time, and the first occupied one
//! has the earliest deadline. When time reaches a bucket, its list moves whole to `spill`,
//! from where each slot expires or is filed again, one per call.
//!
//! A bucket's bit is set exactly when its list is not empty, and an armed slot is on exactly
//! one list. Both are true between calls, so a slot can be disarmed in the middle of a cascade.

mod buckets;

pub(crate) use self::buckets::Buckets;
use crate::arena::{Arena, Blank, Budget, Chained, Id, MaybeId, Neighbours, Slots, list};
use crate::types::Instant;

/// A bucket this short is read through for its exact deadline, which spares a sleeping
/// driver the wake-ups that would only cascade.
const PEEK_MAX: usize = 8;

/// A slot's deadline and its place on a list. The rest of it is in a side table, so that a cascade
/// and the free list, which go from slot to slot in no order, run through little memory.
pub(crate) struct Timing {
    deadline: Instant,
    neighbours: Neighbours,
}

impl Blank for Timing {
    const BLANK: Self = Self { deadline: Instant::ZERO, neighbours: Neighbours::NONE };
}

impl Chained for Timing {
    #[inline]
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.neighbours.next
    }
}

fn neighbours(timing: &mut Timing) -> &mut Neighbours {
    &mut timing.neighbours
}

pub(crate) struct Wheel<T, B> {
    /// No armed deadline is earlier. Disarming leaves it low, which costs one idle look.
    floor: Instant,
    spill: MaybeId,
    pub(crate) slots: Slots<T>,
    /// One, or none. Without it, every slot stays on `spill`, which is searched.
    buckets: B,
}

impl<T: Arena<Item = Timing>, B: Arena<Item = Buckets>> Wheel<T, B> {
    pub(crate) const EMPTY: Self =
        Self { floor: Instant::ZERO, spill: MaybeId::NONE, slots: Slots::EMPTY, buckets: B::EMPTY };

    #[inline]
    pub(crate) fn floor(&self) -> Instant {
        self.floor
    }

    /// The deadline that a slot was last armed with.
    #[inline]
    pub(crate) fn deadline(&self, id: Id) -> Instant {
        self.slots[id].deadline
    }

    /// Files a slot that is not armed under `deadline`, unless that is [`Instant::NEVER`].
    #[inline]
    pub(crate) fn arm(&mut self, id: Id, deadline: Instant) {
        let timings = self.slots.all_mut();
        timings[id.index()].deadline = deadline;
        if deadline == Instant::NEVER {
            return;
        }
        self.floor = self.floor.min(deadline);
        let head = match self.buckets.as_mut() {
            [buckets] if deadline.ticks() > buckets.elapsed => {
                buckets.occupy(buckets.bucket_of(deadline))
            }
            _ => &mut self.spill,
        };
        list::push(head, timings, id, neighbours);
    }

    /// Undoes [`Self::arm`].
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn disarm(&mut self, id: Id) {
        let timings = self.slots.all_mut();
        let Timing { deadline, neighbours: place } = timings[id.index()];
        if deadline == Instant::NEVER {
            return;
        }
        // Only the first slot of a list has to know which list that is.
        let head = match self.buckets.as_mut() {
            [buckets] if !place.prev.is_some() && self.spill != id.some() => {
                let bucket = buckets.bucket_of(deadline);
                if !place.next.is_some() {
                    buckets.take(bucket);
                }
                &mut buckets.heads[bucket]
            }
            _ => &mut self.spill,
        };
        list::bypass(head, timings, place, neighbours);
    }

    /// Finds a slot whose deadline is not after `now`, for the caller to disarm.
    ///
    /// `None` means that the budget is spent, or else that the floor has risen above `now`.
    /// `now` must not go backwards.
    #[inline]
    pub(crate) fn next_due(&mut self, now: Instant, budget: &mut Budget) -> Option<Id> {
        while !budget.is_spent() {
            budget.spend(1);
            let [buckets] = self.buckets.as_mut() else {
                let (earliest, deadline) = self.earliest_of(self.spill, usize::MAX)?;
                budget.spend(4);
                self.floor = deadline;
                return earliest.get().filter(|_| deadline <= now);
            };
            if let Some(id) = self.spill.get() {
                let deadline = self.deadline(id);
                if deadline <= now {
                    return Some(id);
                }
                list::unlink(&mut self.spill, self.slots.all_mut(), id, neighbours);
                self.arm(id, deadline);
                continue;
            }
            match buckets.first().map(|bucket| (bucket, buckets.span_of(bucket))) {
                Some((bucket, (first, last))) if first <= now => {
                    // Any time within the span leaves the later buckets where they are.
                    buckets.elapsed = now.min(last).ticks();
                    self.spill = buckets.take(bucket);
                }
                _ => {
                    buckets.elapsed = now.ticks();
                    self.raise_floor();
                    return None;
                }
            }
        }
        None
    }

    /// When the wheel next needs a call: the earliest deadline or, in a crowd, a little before.
    pub(crate) fn next_call(&self) -> Instant {
        let exact = |head, len_max| self.earliest_of(head, len_max).map(|(_, deadline)| deadline);
        match self.buckets.as_ref() {
            [_] if self.spill.is_some() => self.floor,
            [buckets] => buckets.first().map_or(Instant::NEVER, |bucket| {
                exact(buckets.heads[bucket], PEEK_MAX)
                    .unwrap_or_else(|| buckets.span_of(bucket).0.max(self.floor))
            }),
            _ => exact(self.spill, usize::MAX).unwrap_or(Instant::NEVER),
        }
    }

    pub(crate) fn raise_floor(&mut self) {
        self.floor = self.next_call();
    }

    /// The earliest slot of a list and its deadline, unless the list is longer than `len_max`.
    fn earliest_of(&self, mut next: MaybeId, mut len_max: usize) -> Option<(MaybeId, Instant)> {
        let mut earliest = (MaybeId::NONE, Instant::NEVER);
        while let Some(timing) = self.slots.at(next) {
            len_max = len_max.checked_sub(1)?;
            if timing.deadline < earliest.1 {
                earliest = (next, timing.deadline);
            }
            next = timing.neighbours.next;
        }
        Some(earliest)
    }
}

#[cfg(feature = "_audit")]
impl<T: Arena<Item = Timing>, B: Arena<Item = Buckets>> Wheel<T, B> {
    /// The armed slots, once each is found to be where its deadline belongs.
    pub(crate) fn audit(&self) -> std::vec::Vec<Id> {
        let members = |head| list::audit(head, |id| self.slots[id].neighbours);
        let mut armed = members(self.spill);
        for buckets in self.buckets.as_ref() {
            for (bucket, &head) in buckets.heads.iter().enumerate() {
                assert_eq!(buckets.is_occupied(bucket), head.is_some());
                for id in members(head) {
                    assert_eq!(buckets.bucket_of(self.deadline(id)), bucket);
                    armed.push(id);
                }
            }
        }
        assert!(armed.iter().all(|&id| self.floor <= self.deadline(id)), "the floor");
        armed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::sizes::Count;

    #[test]
    fn fires_what_is_due_and_nothing_else_at_every_scale() {
        check::<[Buckets; 1]>();
        check::<[Buckets; 0]>();
    }

    fn check<B: Arena<Item = Buckets>>() {
        const LAST: Instant = Instant::from_ticks(u64::MAX - 1);
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let scale = rng.u32(1..64);
            let distance = |rng: &mut fastrand::Rng| rng.u64(..) >> rng.u32(64 - scale..64);
            let mut wheel = Wheel::<[Timing; 40], B>::EMPTY;
            let ids = || (0..40).map(Id);
            let move_to = |wheel: &mut Wheel<[Timing; 40], B>, id, deadline| {
                wheel.disarm(id);
                wheel.arm(id, deadline);
            };
            ids().for_each(|id| wheel.arm(id, Instant::NEVER));
            let mut now =
                Instant::from_ticks((1u64 << rng.u32(..64)).saturating_sub(rng.u64(..300)));
            for _ in 0..400 {
                let (id, just_past) = (Id(rng.usize(..40) as Count), now.ticks().saturating_sub(1));
                move_to(&mut wheel, id, Instant::from_ticks(just_past).plus(distance(&mut rng)));
                now = now.plus(distance(&mut rng) / 16).min(LAST);

                // Often stops in the middle of a cascade.
                for _ in 0..rng.usize(..12) {
                    if let Some(id) = wheel.next_due(now, &mut Budget::new(1)) {
                        assert!(wheel.deadline(id) <= now, "early, seed {seed}");
                        move_to(&mut wheel, id, Instant::NEVER);
                    }
                }
                let earliest = ids().map(|id| wheel.deadline(id)).min().unwrap();
                assert!(wheel.floor() <= earliest && wheel.next_call() <= earliest, "seed {seed}");
            }
            while let Some(id) = wheel.next_due(LAST, &mut Budget::new(9999)) {
                move_to(&mut wheel, id, Instant::NEVER);
            }
            assert!(ids().all(|id| wheel.deadline(id) == Instant::NEVER), "seed {seed}");
        }
    }
}
