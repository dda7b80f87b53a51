//! Sorts a gather's replies against its roster. It knows nothing of time or of the bus.

use core::marker::PhantomData;
use core::num::NonZeroU32;

use super::options::{Reply, Standing};
use super::roster::{Enroll, Roster};
use crate::types::{Delivery, Error, Tagged};

pub(super) enum Sorted<E> {
    Reply(Reply<E>),
    /// Its sender may yet be added, so it has been set aside.
    Kept,
    /// It should have been set aside, and there was no room.
    Lost,
}

pub(super) struct Tally<E, R> {
    roster: R,
    prefix_len: usize,
    pub(super) is_sealed: bool,
    pub(super) members: usize,
    pub(super) answered: usize,
    pub(super) duplicates: u64,
    pub(super) strangers: u64,
    /// Room that is left for early replies, in events and bytes.
    early_room: (usize, usize),
    /// The first and last of the seats whose early reply now counts.
    ready: Option<(usize, usize)>,
    /// Seats below this have been searched for strangers.
    swept: usize,
    event: PhantomData<E>,
}

impl<E: Tagged, R: Roster<E>> Tally<E, R> {
    pub(super) fn new(
        roster: R,
        prefix_len: usize,
        is_sealed: bool,
        early_room: (usize, usize),
    ) -> Self {
        Self {
            members: (0..roster.seats()).filter(|&index| roster.seat(index).is_member).count(),
            swept: if is_sealed { usize::MAX } else { 0 },
            roster,
            prefix_len,
            is_sealed,
            answered: 0,
            duplicates: 0,
            strangers: 0,
            early_room,
            ready: None,
            event: PhantomData,
        }
    }

    pub(super) fn add<N>(&mut self, name: N) -> Result<bool, Error>
    where
        R: Enroll<E, N>,
    {
        let index = self.roster.seat_for(name, self.prefix_len)?;
        let seat = self.roster.seat_mut(index);
        if core::mem::replace(&mut seat.is_member, true) {
            return Ok(false);
        }
        self.members += 1;
        if seat.has_early {
            let (first, last) = self.ready.unwrap_or((index, index));
            if last != index {
                self.roster.seat_mut(last).next_ready = NonZeroU32::new(index as u32 + 1);
            }
            self.ready = Some((first, index));
        }
        Ok(true)
    }

    /// Counts a member's first reply, and hands any other back.
    #[inline]
    pub(super) fn count(&mut self, delivery: Delivery<E>) -> Result<Reply<E>, Delivery<E>> {
        let name = delivery.tag().get(self.prefix_len..).unwrap_or_default();
        match self.roster.find(name, self.prefix_len).map(|index| self.roster.seat_mut(index)) {
            Some(seat) if seat.is_member && !seat.has_answered && !seat.has_early => {
                seat.has_answered = true;
                Ok(self.reply(delivery, Standing::Counted))
            }
            _ => Err(delivery),
        }
    }

    /// Sorts a reply that has just been received. There are no early ones ready.
    #[inline]
    pub(super) fn sort(&mut self, delivery: Delivery<E>) -> Sorted<E> {
        let delivery = match self.count(delivery) {
            Ok(reply) => return Sorted::Reply(reply),
            Err(delivery) => delivery,
        };
        let name = delivery.tag().get(self.prefix_len..).unwrap_or_default();
        let standing = match self
            .roster
            .find(name, self.prefix_len)
            .map(|index| self.roster.seat_mut(index))
        {
            Some(seat) if seat.has_answered || seat.has_early => Standing::Duplicate,
            _ if self.is_sealed => Standing::Stranger,
            _ => {
                let (events, bytes) = self.early_room;
                let room = events.checked_sub(1).zip(bytes.checked_sub(delivery.weight()));
                let Some((room, index)) =
                    room.and_then(|room| Some((room, self.roster.spare_seat(name)?)))
                else {
                    return Sorted::Lost;
                };
                self.early_room = room;
                self.roster.seat_mut(index).has_early = true;
                *self.roster.early_mut(index) = Some(delivery);
                return Sorted::Kept;
            }
        };
        Sorted::Reply(self.reply(delivery, standing))
    }

    /// The next early reply whose sender has been added or, once sealed, never will be.
    #[inline]
    pub(super) fn next_early(&mut self) -> Option<Reply<E>> {
        if self.may_have_early() { self.take_early() } else { None }
    }

    #[inline]
    pub(super) fn may_have_early(&self) -> bool {
        self.ready.is_some() || (self.is_sealed && self.swept != usize::MAX)
    }

    #[cold]
    fn take_early(&mut self) -> Option<Reply<E>> {
        let (index, standing) = match self.ready {
            Some((first, last)) => {
                let seat = self.roster.seat_mut(first);
                seat.has_answered = true;
                self.ready = seat.next_ready.take().map(|next| (next.get() as usize - 1, last));
                (first, Standing::Counted)
            }
            None => {
                let is_kept = |&index: &usize| self.roster.seat(index).has_early;
                self.swept = (self.swept..self.roster.seats()).find(is_kept).unwrap_or(usize::MAX);
                (Some(self.swept).filter(|&index| index != usize::MAX)?, Standing::Stranger)
            }
        };
        self.roster.seat_mut(index).has_early = false;
        let delivery = self.roster.early_mut(index).take()?;
        self.early_room = (self.early_room.0 + 1, self.early_room.1 + delivery.weight());
        Some(self.reply(delivery, standing))
    }

    /// The members who have, or have not, been counted as answering.
    pub(super) fn names(&self, has_answered: bool) -> impl Iterator<Item = &str> + Clone {
        let is_wanted = move |&index: &usize| {
            let seat = self.roster.seat(index);
            seat.is_member && seat.has_answered == has_answered
        };
        (0..self.roster.seats()).filter(is_wanted).map(|index| self.roster.name(index))
    }

    fn reply(&mut self, delivery: Delivery<E>, standing: Standing) -> Reply<E> {
        match standing {
            Standing::Counted => self.answered += 1,
            Standing::Duplicate => self.duplicates += 1,
            Standing::Stranger => self.strangers += 1,
        }
        Reply { delivery, standing, prefix_len: self.prefix_len }
    }
}

#[cfg(test)]
mod tests {
    use super::super::roster::IntoRoster;
    use super::*;

    #[test]
    fn early_replies_are_looked_for_only_once_an_open_roster_is_sealed() {
        let tally = |is_sealed| {
            Tally::<&str, _>::new(IntoRoster::<&str>::into_roster(["a"]), 0, is_sealed, (1, 1))
        };
        let mut open = tally(false);
        assert!(!tally(true).may_have_early() && !open.may_have_early());
        open.is_sealed = true;
        assert!(open.may_have_early() && open.next_early().is_none() && !open.may_have_early());
    }
}
