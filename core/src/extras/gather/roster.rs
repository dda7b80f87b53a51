//! Rosters: who should answer a gather, and who has. They are the caller's memory.

use core::fmt;

use crate::types::{Delivery, Error, Quantity, Tagged};

/// The members of a gather: a [`SliceRoster`] or, with `alloc`, a `HashRoster`. It is sealed.
pub trait Roster<E>: sealed::Table<E> {}

impl<E, T: sealed::Table<E>> Roster<E> for T {}

/// What a roster can be made from.
///
/// | value | roster | members can be added |
/// | --- | --- | --- |
/// | `[&str; N]` | [`SliceRoster`] | no |
/// | `&mut [Member]` | [`SliceRoster`] | as far as it has [vacant](Member::VACANT) places |
/// | a `Vec`, slice or set of strings, or a `HashRoster` | `HashRoster` | yes |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a roster",
    note = "collect the names: `names.into_iter().collect::<HashRoster<_>>()`"
)]
pub trait IntoRoster<E> {
    /// The roster that it becomes.
    type Roster: Roster<E>;

    /// Makes the roster. A name that is given twice counts once.
    fn into_roster(self) -> Self::Roster;
}

/// A roster that can take in a member by a name of type `N`.
pub trait Enroll<E, N>: Roster<E> {
    #[doc(hidden)]
    fn seat_for(&mut self, name: N, prefix_len: usize) -> Result<usize, Error>;
}

pub(super) mod sealed {
    use crate::types::Delivery;

    /// What is known of one sender.
    #[derive(Debug)]
    pub struct Seat {
        pub(crate) is_member: bool,
        pub(crate) has_answered: bool,
        /// It has a reply that came before it was a member.
        pub(crate) has_early: bool,
        /// The next seat whose early reply is ready to be yielded, counted from 1.
        pub(crate) next_ready: Option<core::num::NonZeroU32>,
    }

    impl Seat {
        pub(crate) const fn new(is_member: bool) -> Self {
            Self { is_member, has_answered: false, has_early: false, next_ready: None }
        }
    }

    /// Seats are numbered from 0 and never move. A sender's name is its tag from `prefix_len` on.
    pub trait Table<E> {
        fn seats(&self) -> usize;
        fn seat<'s>(&'s self, index: usize) -> &'s Seat
        where
            E: 's;
        fn seat_mut<'s>(&'s mut self, index: usize) -> &'s mut Seat
        where
            E: 's;
        /// Where a seat's early reply is kept.
        fn early_mut(&mut self, index: usize) -> &mut Option<Delivery<E>>;
        /// The name of a member.
        fn name(&self, index: usize) -> &str;
        fn find(&self, name: &str, prefix_len: usize) -> Option<usize>;
        /// Finds room for a sender who is not known, whose reply the caller then puts there.
        fn spare_seat(&mut self, name: &str) -> Option<usize>;
    }
}

use sealed::{Seat, Table};

/// A place in a [`SliceRoster`].
pub struct Member<'a, E> {
    name: &'a str,
    seat: Seat,
    early: Option<Delivery<E>>,
}

impl<'a, E> Member<'a, E> {
    /// A place for a member who is added later, and for that member's early reply.
    pub const VACANT: Self = Self { name: "", seat: Seat::new(false), early: None };

    /// A member who is known from the start.
    pub const fn new(name: &'a str) -> Self {
        Self { name, seat: Seat::new(true), early: None }
    }

    fn is_vacant(&self) -> bool {
        !self.seat.is_member && !self.seat.has_early
    }
}

impl<E> fmt::Debug for Member<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Member").field(&self.name).finish()
    }
}

/// A roster that needs no heap. Each reply searches it, so it suits up to a few hundred.
#[derive(Debug)]
pub struct SliceRoster<'a, M> {
    members: M,
    names: core::marker::PhantomData<&'a str>,
}

impl<'a, M> SliceRoster<'a, M> {
    fn new<E>(mut members: M) -> Self
    where
        M: AsMut<[Member<'a, E>]>,
    {
        let places = members.as_mut();
        for index in 0..places.len() {
            let Member { name, ref seat, .. } = places[index];
            let is_repeat = places[..index]
                .iter()
                .any(|earlier| earlier.seat.is_member && earlier.name == name);
            // A slice may have served an earlier gather.
            places[index].seat = Seat::new(seat.is_member && !is_repeat);
            places[index].early = None;
        }
        let names = core::marker::PhantomData;
        Self { members, names }
    }
}

impl<'a, E: Tagged, const N: usize> IntoRoster<E> for [&'a str; N] {
    type Roster = SliceRoster<'a, [Member<'a, E>; N]>;

    fn into_roster(self) -> Self::Roster {
        SliceRoster::new(self.map(Member::new))
    }
}

impl<'a, E: Tagged> IntoRoster<E> for &mut [Member<'a, E>] {
    type Roster = SliceRoster<'a, Self>;

    fn into_roster(self) -> Self::Roster {
        SliceRoster::new(self)
    }
}

impl<'a, E: Tagged, M: AsRef<[Member<'a, E>]> + AsMut<[Member<'a, E>]>> Table<E>
    for SliceRoster<'a, M>
{
    fn seats(&self) -> usize {
        self.members.as_ref().len()
    }

    fn seat<'s>(&'s self, index: usize) -> &'s Seat
    where
        E: 's,
    {
        &self.members.as_ref()[index].seat
    }

    fn seat_mut<'s>(&'s mut self, index: usize) -> &'s mut Seat
    where
        E: 's,
    {
        &mut self.members.as_mut()[index].seat
    }

    fn early_mut(&mut self, index: usize) -> &mut Option<Delivery<E>> {
        &mut self.members.as_mut()[index].early
    }

    fn name(&self, index: usize) -> &str {
        self.members.as_ref()[index].name
    }

    fn find(&self, name: &str, prefix_len: usize) -> Option<usize> {
        let is_from = |reply: &Delivery<E>| reply.tag().get(prefix_len..) == Some(name);
        self.members.as_ref().iter().position(|place| match &place.early {
            Some(reply) => is_from(reply),
            None => place.seat.is_member && place.name == name,
        })
    }

    fn spare_seat(&mut self, _name: &str) -> Option<usize> {
        self.members.as_ref().iter().position(Member::is_vacant)
    }
}

impl<'a, E: Tagged, M: AsRef<[Member<'a, E>]> + AsMut<[Member<'a, E>]>> Enroll<E, &'a str>
    for SliceRoster<'a, M>
{
    fn seat_for(&mut self, name: &'a str, prefix_len: usize) -> Result<usize, Error> {
        let (what, max) = (Quantity::Roster, self.seats());
        let index = self.find(name, prefix_len).or_else(|| self.spare_seat(name));
        let index = index.ok_or(Error::TooLarge { what, size: max + 1, max })?;
        self.members.as_mut()[index].name = name;
        Ok(index)
    }
}
