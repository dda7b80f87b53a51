//! The roster of hosts, which finds a sender in constant time.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::roster::sealed::{Seat, Table};
use super::roster::{Enrol, IntoRoster};
use crate::Error;

/// A roster of any size, which keeps its members in the order that they came.
///
/// Collect one from names, or start empty and [add](crate::Gather::add) them later.
pub struct HashRoster<E> {
    /// All names end to end, which spares an allocation for each.
    names: String,
    /// Each with the end of its name.
    seats: Vec<(usize, Seat<E>)>,
    by_name: HashTable<usize>,
    hasher: RandomState,
}

impl<E> HashRoster<E> {
    /// An empty roster.
    pub fn new() -> Self {
        Self::from_iter::<[&str; 0]>([])
    }

    fn seat_of(&mut self, name: &str) -> usize {
        let Self { names, seats, by_name, hasher } = self;
        let entry = by_name.entry(
            hasher.hash_one(name),
            |&index| name_at(names, seats, index) == name,
            |&index| hasher.hash_one(name_at(names, seats, index)),
        );
        let index = *entry.or_insert(seats.len()).get();
        if index == seats.len() {
            names.push_str(name);
            seats.push((names.len(), Seat::new(false)));
        }
        index
    }
}

fn name_at<'a, E>(names: &'a str, seats: &[(usize, Seat<E>)], index: usize) -> &'a str {
    let start = index.checked_sub(1).map_or(0, |before| seats[before].0);
    &names[start..seats[index].0]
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
            names: String::new(),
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

    fn seat(&self, index: usize) -> &Seat<E> {
        &self.seats[index].1
    }

    fn seat_mut(&mut self, index: usize) -> &mut Seat<E> {
        &mut self.seats[index].1
    }

    fn name(&self, index: usize) -> &str {
        name_at(&self.names, &self.seats, index)
    }

    fn find(&self, name: &str, _prefix_len: usize) -> Option<usize> {
        self.by_name.find(self.hasher.hash_one(name), |&index| self.name(index) == name).copied()
    }

    fn spare_seat(&mut self, name: &str) -> Option<usize> {
        Some(self.seat_of(name))
    }
}

impl<E, N: AsRef<str>> Enrol<E, N> for HashRoster<E> {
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

from_names!(Vec<N>, &Vec<N>, &[N]);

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
