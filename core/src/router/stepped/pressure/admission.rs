//! The one test that every publish, send and reservation has to pass.

use super::line::Turn;
use crate::arena::{Budget, Id, MaybeId, Storage};
use crate::router::deferred::Deferred;
use crate::router::outcome::State;
use crate::router::stepped::records::pressure::{Listing, Need};
use crate::router::stepped::state::Stepped;
use crate::store::Room;
use crate::types::{Error, Tagged};

/// What is known of the event that room is wanted for.
pub(super) enum Subject<'a, E> {
    Event(&'a E),
    Tag(&'a str),
    Unknown,
}

/// Who wants the room.
#[derive(Clone, Copy)]
pub(super) struct Applicant {
    /// `None` for one that will not wait. It may pass a line, but not take what is its first's.
    pub(super) turn: Option<Turn>,
    /// The queue that it stands in line for.
    pub(super) awaits: MaybeId,
    /// A queue that cannot hold it, since it will not get the event or has promised a place.
    pub(super) exempt: [MaybeId; 2],
}

impl Applicant {
    pub(super) const IMPATIENT: Self =
        Self { turn: None, awaits: MaybeId::NONE, exempt: [MaybeId::NONE; 2] };
}

/// Why there is no room.
#[derive(Clone, Copy)]
pub(super) enum Blocked {
    ByQueue(Id),
    /// With the error for one that will not wait.
    ByStore(Need, Error),
    /// Waiting would not help.
    Refused(Error),
}

impl From<Error> for Blocked {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Blocked> for Error {
    fn from(blocked: Blocked) -> Self {
        match blocked {
            Blocked::ByQueue(_) => Self::Held,
            Blocked::ByStore(_, error) | Blocked::Refused(error) => error,
        }
    }
}

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Whether anything but a full store could keep an event out.
    #[inline]
    pub(crate) fn has_back_pressure(&self) -> bool {
        S::PARTS.pressure
            && (self.meters.holding_entries.used | self.queues.protected | self.pressure.waiting)
                > 0
    }

    #[inline(never)]
    pub(crate) fn admit_at_once(
        &mut self,
        event: &E,
        room: Room,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Error> {
        let need = Need { room, is_event: true };
        Ok(self.find_room(Subject::Event(event), need, Applicant::IMPATIENT, deferred)?)
    }

    /// Makes sure that the applicant can have what it needs, if it takes it next.
    pub(super) fn find_room(
        &mut self,
        subject: Subject<'_, E>,
        need: Need,
        applicant: Applicant,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Blocked> {
        if S::PARTS.pressure && self.meters.holding_entries.used > 0 {
            // The queues come first, so that nothing is evicted for an event that is then held.
            self.pass_gates(subject, need, applicant, deferred)?;
        }
        self.enter_store(need, applicant.turn, deferred).map_err(|error| match error {
            Error::Held | Error::Full { .. } => Blocked::ByStore(need, error),
            error => Blocked::Refused(error),
        })
    }

    fn pass_gates(
        &mut self,
        subject: Subject<'_, E>,
        need: Need,
        applicant: Applicant,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Blocked> {
        if let Subject::Unknown = subject {
            return Ok(());
        }
        // Events on their way may yet fill a queue.
        self.check_delivered()?;
        // A sender stays in its line if it can, so that two slow readers do not pass it to and fro.
        let awaited = applicant
            .awaits
            .get()
            .filter(|&it| self.pressure.gates[it].listing == Listing::Contested);
        let mut queues = awaited.into_iter().chain(self.pressure.listed(self.pressure.contested));
        // The holding_patterns pool bounds this search in place of a budget.
        let found = queues.find_map(|queue| {
            let id = self.queues.backlogs[queue].owner();
            if !self.is_shut(queue, need, applicant) || !self.is_listening_at(id, self.now) {
                return None;
            }
            let interest = self.listeners[id].role.interest();
            let is_wanted = match subject {
                Subject::Event(event) => self.wants(interest, event, &mut Budget::new(0)),
                Subject::Tag(tag) => Ok(self.may_want(interest, tag)),
                Subject::Unknown => Ok(false),
            };
            (is_wanted != Ok(false)).then_some((queue, id, is_wanted.err()))
        });
        drop(queues);
        match found {
            None => Ok(()),
            Some((queue, _, None)) => Err(Blocked::ByQueue(queue)),
            Some((_, id, Some(filter_failure))) => {
                if deferred.has_room() {
                    self.end_and_wake(id, State::ended(filter_failure), deferred);
                }
                Err(Error::Busy.into())
            }
        }
    }

    fn is_shut(&self, queue: Id, need: Need, applicant: Applicant) -> bool {
        match (self.pressure.gates[queue].line.first.get(), applicant.turn) {
            _ if applicant.exempt.contains(&queue.some()) => false,
            (Some(first), Some(turn)) if self.turn_of(first) < turn => true,
            (Some(_), None) => self.is_full(queue, need.room),
            _ => self.is_full(queue, Room::NONE),
        }
    }

    fn enter_store(
        &mut self,
        need: Need,
        turn: Option<Turn>,
        deferred: &mut Deferred<E>,
    ) -> Result<(), Error> {
        let line = self.pressure.store_line;
        let mut kept = Room::NONE;
        match (line.first.get().filter(|_| S::PARTS.pressure), turn) {
            (None, _) => {}
            (Some(first), Some(turn)) => {
                if self.turn_of(first) < turn && need.room != Room::NONE {
                    return Err(Error::Held);
                }
            }
            // Room that a sender has been woken for is its own. A sender that is still asleep may
            // be waiting for room that never comes, and must not stop the bus meanwhile.
            (Some(_), None) => {
                if self.has_chores() {
                    return Err(Error::Busy);
                } else if self.first_asleep(line).is_none() {
                    kept = self.pressure.store_need().room;
                }
            }
        }
        let room = need.room.plus(kept);
        if let Some(pool) = self.store.lasting_shortage(room, self.limits()) {
            let fits_alone = self.store.lasting_shortage(need.room, self.limits()).is_none();
            self.check_delivered()?;
            return Err(match (self.has_cleanup(), fits_alone) {
                (true, _) => Error::Busy,
                (false, true) => Error::Held,
                (false, false) => self.full(pool),
            });
        }
        if S::PARTS.pressure && need.is_event {
            self.keep_entries_free(deferred)?;
        }
        self.make_room(room, deferred)
    }
}
