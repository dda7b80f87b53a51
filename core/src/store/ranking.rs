//! Finds the largest backlog, by events or by bytes, without a scan.
//!
//! There is a max-heap for each measure, ordered by *ceilings*: sizes that a backlog has not
//! exceeded. Reading from a queue costs nothing here, and a delivery costs one comparison
//! unless it sets a new ceiling. Ceilings are lowered only while the largest is being sought.
//!
//! Every queue slot that was ever used stays in both heaps. A vacant one has size zero.

use core::cmp::Reverse;

use crate::arena::{Arena, Blank, Id};
use crate::types::Pool;
use crate::types::sizes::Count;

#[derive(Clone, Copy)]
pub(crate) enum Measure {
    Events,
    Bytes,
}

impl Measure {
    pub(crate) const ALL: [Self; 2] = [Self::Events, Self::Bytes];
}

impl From<Pool> for Measure {
    fn from(pool: Pool) -> Self {
        if pool == Pool::EventBytes { Self::Bytes } else { Self::Events }
    }
}

/// Row `n` describes both queue `n` and place `n` of the heaps.
pub(crate) struct Row {
    ceiling: [usize; 2],
    place_of_queue: [Count; 2],
    queue_at_place: [Id; 2],
}

impl Blank for Row {
    const BLANK: Self =
        Self { ceiling: [0; 2], place_of_queue: [0; 2], queue_at_place: [Id::BLANK; 2] };
}

pub(crate) struct Ranking<A> {
    pub(crate) rows: A,
    len: Count,
}

impl<A: Arena<Item = Row>> Ranking<A> {
    pub(crate) const EMPTY: Self = Self { rows: A::EMPTY, len: 0 };

    /// Takes in a queue slot, unless it has been seen. Slots are first used in order.
    pub(crate) fn enrol(&mut self, queue: Id) {
        if queue.0 == self.len {
            self.len += 1;
            self.rows.touch(self.len as usize);
            self.rows.as_mut()[queue.index()] =
                Row { ceiling: [0; 2], place_of_queue: [queue.0; 2], queue_at_place: [queue; 2] };
        }
    }

    /// Notes that a queue has grown to these sizes.
    #[cfg_attr(feature = "alloc", inline(always))]
    pub(crate) fn grew(&mut self, queue: Id, sizes: [usize; 2]) {
        let ceiling = self.rows.as_ref()[queue.index()].ceiling;
        for heap in 0..2 {
            if sizes[heap] > ceiling[heap] {
                self.raise(heap, queue, sizes[heap]);
            }
        }
    }

    /// The queue with the highest ceiling, and that ceiling. Ties go to the lower slot.
    pub(crate) fn top(&self, measure: Measure) -> Option<(Id, usize)> {
        (self.len > 0).then(|| {
            let (ceiling, Reverse(queue)) = self.rank(measure as usize, 0);
            (queue, ceiling)
        })
    }

    /// Corrects the ceiling of the top queue to its true size.
    pub(crate) fn lower_top(&mut self, measure: Measure, size: usize) {
        let heap = measure as usize;
        let queue = self.rows.as_ref()[0].queue_at_place[heap];
        self.rows.as_mut()[queue.index()].ceiling[heap] = size;
        let mut place = 0;
        loop {
            let mut highest = place;
            for child in 2 * place + 1..(2 * place + 3).min(self.len as usize) {
                if self.rank(heap, child) > self.rank(heap, highest) {
                    highest = child;
                }
            }
            if highest == place {
                return;
            }
            self.swap(heap, place, highest);
            place = highest;
        }
    }

    #[inline(never)]
    fn raise(&mut self, heap: usize, queue: Id, size: usize) {
        let row = &mut self.rows.as_mut()[queue.index()];
        row.ceiling[heap] = size;
        let mut place = row.place_of_queue[heap] as usize;
        while place > 0 && self.rank(heap, place) > self.rank(heap, (place - 1) / 2) {
            self.swap(heap, place, (place - 1) / 2);
            place = (place - 1) / 2;
        }
    }

    fn rank(&self, heap: usize, place: usize) -> (usize, Reverse<Id>) {
        let rows = self.rows.as_ref();
        let queue = rows[place].queue_at_place[heap];
        (rows[queue.index()].ceiling[heap], Reverse(queue))
    }

    fn swap(&mut self, heap: usize, first: usize, second: usize) {
        let rows = self.rows.as_mut();
        let queues = [second, first].map(|place| rows[place].queue_at_place[heap]);
        for (place, queue) in [first, second].into_iter().zip(queues) {
            rows[place].queue_at_place[heap] = queue;
            rows[queue.index()].place_of_queue[heap] = place as Count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn correcting_the_top_until_it_is_true_finds_the_largest() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut ranking = Ranking::<[Row; 13]>::EMPTY;
        let mut sizes = [0; 13];
        (0..13).for_each(|queue| ranking.enrol(Id(queue)));
        for _ in 0..10_000 {
            let queue = Id(rng.usize(..13) as Count);
            sizes[queue.index()] = rng.usize(..20);
            ranking.grew(queue, [0, sizes[queue.index()]]);
            let found = loop {
                let (top, ceiling) = ranking.top(Measure::Bytes).unwrap();
                if ceiling == sizes[top.index()] {
                    break top.index();
                }
                ranking.lower_top(Measure::Bytes, sizes[top.index()]);
            };
            let is_in_order = |place| ranking.rank(1, place) < ranking.rank(1, (place - 1) / 2);
            assert!((1..13).all(is_in_order));
            let largest = sizes.iter().max().unwrap();
            assert_eq!(Some(found), sizes.iter().position(|size| size == largest));
        }
    }
}
