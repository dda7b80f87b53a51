//! The roster of hosts, which finds a sender in constant time.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::hash::{BuildHasher, Hasher};
use core::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::roster::sealed::{Seat, Table};
use super::roster::{Enroll, IntoRoster};
use crate::types::{Delivery, Error, Words};

/// A roster of any size, which keeps its members in the order that they came.
///
/// Collect one from names, or start empty and [add](crate::Gather::add) them later.
pub struct HashRoster<E> {
    /// All names end to end, which spares an allocation for each.
    names: String,
    seats: Vec<(Span, Seat)>,
    /// By seat, as far as any has had one.
    early: Vec<Option<Delivery<E>>>,
    by_name: HashTable<u32>,
    hasher: RandomState,
}

/// Where a name is. It is narrow so that more of a large roster stays in the cache.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl<E> HashRoster<E> {
    /// An empty roster.
    pub fn new() -> Self {
        Self::from_iter::<[&str; 0]>([])
    }

    #[inline(always)]
    fn seat_of(&mut self, name: &str) -> usize {
        let Self { names, seats, by_name, hasher, .. } = self;
        let name_at = |&index: &u32| &names.as_bytes()[seats[index as usize].0.range()];
        let entry = by_name.entry(
            hash(hasher, name.as_bytes()),
            |index| Words::are_equal(name.as_bytes(), name_at(index)),
            |index| hash(hasher, name_at(index)),
        );
        let vacancy = match entry {
            Entry::Occupied(known) => return *known.get() as usize,
            Entry::Vacant(vacancy) => vacancy,
        };
        let narrow = |len| u32::try_from(len).expect("a roster takes less than 4 GiB");
        let span = Span { start: narrow(names.len()), end: narrow(names.len() + name.len()) };
        vacancy.insert(narrow(seats.len()));
        names.push_str(name);
        seats.push((span, Seat::new(false)));
        seats.len() - 1
    }
}

#[inline]
fn hash(state: &RandomState, name: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(name);
    hasher.write_u8(0);
    hasher.finish()
}

impl<E> Default for HashRoster<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E, N: AsRef<str>> FromIterator<N> for HashRoster<E> {
    fn from_iter<I: IntoIterator<Item = N>>(names: I) -> Self {
        let names = names.into_iter();
        let mut roster = Self {
            names: String::with_capacity(names.size_hint().0.saturating_mul(8)),
            early: Vec::new(),
            seats: Vec::with_capacity(names.size_hint().0),
            by_name: HashTable::with_capacity(names.size_hint().0),
            hasher: RandomState::default(),
        };
        for name in names {
            let index = roster.seat_of(name.as_ref());
            roster.seat_mut(index).is_member = true;
        }
        roster
    }
}

impl<E> Table<E> for HashRoster<E> {
    fn seats(&self) -> usize {
        self.seats.len()
    }

    fn seat<'s>(&'s self, index: usize) -> &'s Seat
    where
        E: 's,
    {
        &self.seats[index].1
    }

    fn seat_mut<'s>(&'s mut self, index: usize) -> &'s mut Seat
    where
        E: 's,
    {
        &mut self.seats[index].1
    }

    fn early_mut(&mut self, index: usize) -> &mut Option<Delivery<E>> {
        if self.early.len() <= index {
            self.early.resize_with(index + 1, || None);
        }
        &mut self.early[index]
    }

    fn name(&self, index: usize) -> &str {
        &self.names[self.seats[index].0.range()]
    }

    #[inline]
    fn find(&self, name: &str, _prefix_len: usize) -> Option<usize> {
        let is_named = |&index: &u32| {
            let span = self.seats[index as usize].0;
            Words::are_equal(name.as_bytes(), &self.names.as_bytes()[span.range()])
        };
        let found = self.by_name.find(hash(&self.hasher, name.as_bytes()), is_named);
        found.map(|&index| index as usize)
    }

    fn spare_seat(&mut self, name: &str) -> Option<usize> {
        Some(self.seat_of(name))
    }
}

impl<E, N: AsRef<str>> Enroll<E, N> for HashRoster<E> {
    fn seat_for(&mut self, name: N, _prefix_len: usize) -> Result<usize, Error> {
        Ok(self.seat_of(name.as_ref()))
    }
}

macro_rules! from_names {
    ($($names:ty),*) => {$(
        impl<E, N: AsRef<str>> IntoRoster<E> for $names {
            type Roster = HashRoster<E>;

            fn into_roster(self) -> HashRoster<E> {
                HashRoster::from_iter(self)
            }
        }
    )*};
}

from_names!(Vec<N>, &Vec<N>, &[N], BTreeSet<N>, &BTreeSet<N>);
#[cfg(feature = "std")]
from_names!(std::collections::HashSet<N>, &std::collections::HashSet<N>);

impl<E> IntoRoster<E> for HashRoster<E> {
    type Roster = Self;

    fn into_roster(self) -> Self {
        self
    }
}

impl<E> fmt::Debug for HashRoster<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries((0..self.seats()).map(|index| self.name(index))).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spread_over_the_table() {
        let keys = RandomState::default();
        assert_ne!(hash(&keys, b"web-1"), hash(&keys, b"web-2"));
    }
}
