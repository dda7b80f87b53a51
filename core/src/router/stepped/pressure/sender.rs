//! A sender's attempts, and its ticket between them.

use core::task::{Poll, Waker};

use super::admission::{Applicant, Blocked, Subject};
use crate::arena::{MaybeId, Serial, Storage};
use crate::router::deferred::Deferred;
use crate::router::demand::Demand;
use crate::router::key::{SubscriptionKey, TicketKey};
use crate::router::sender::Sender;
use crate::router::stepped::records::listener::{Precedence, Role};
use crate::router::stepped::records::pressure::Need;
use crate::router::stepped::state::Stepped;
use crate::store::Room;
use crate::types::{Error, Instant, Position, Tagged};

impl<E: Tagged, S: Storage> Stepped<E, S> {
    /// Publishes the event, in the room of the sender's reservation if it has one, or has the
    /// sender wait. The subscription `except` neither gets the event nor holds it.
    pub(crate) fn send(
        &mut self,
        sender: &mut Sender,
        lent: &mut Option<E>,
        except: Option<SubscriptionKey>,
        waker: &Waker,
        deferred: &mut Deferred<E>,
    ) -> Result<Poll<Position>, Error> {
        self.check_scope(sender.scope)?;
        let Some(event) = lent.as_ref() else {
            return Ok(Poll::Pending);
        };
        let weight = self.check_event(event)?;
        let except = except.and_then(|key| self.find_subscription(key));
        if except.is_some() {
            // The cursor knows only its current event, so this one has to be that.
            self.check_delivered()?;
        }
        let reservation = sender.reservation.and_then(|key| self.find(key));
        let reserved = reservation.map_or(Room::NONE, |id| self.room_of(id));
        let need = Need { room: Room::for_event(weight).minus(reserved), is_event: true };
        let mut applicant = self.applicant(sender, need)?;
        applicant.exempt = [
            except.map_or(MaybeId::NONE, |(_, _, queue)| queue.some()),
            reservation.map_or(MaybeId::NONE, |id| self.promise_to(id)),
        ];
        if let Err(blocked) = self.find_room(Subject::Event(event), need, applicant, deferred) {
            return self.stand_in_line(sender, blocked, applicant, Some(waker));
        }

        self.hand_in_ticket(sender);
        if let Some(key) = sender.reservation.take() {
            _ = self.cancel(key);
        }
        if let Some(event) = lent.take() {
            self.accept(event, weight);
        }
        if let Some((id, ..)) = except {
            self.cursor.skipped = id.some();
        }
        Ok(Poll::Ready(self.position()))
    }

    /// A sender as admission sees it. One with no ticket comes after all who have one.
    pub(super) fn applicant(&self, sender: &Sender, need: Need) -> Result<Applicant, Error> {
        if S::PARTS.pressure && self.pressure.dismissed.first.is_some() {
            // They have been waiting for longer, and this sender may be among them.
            return Err(Error::Busy);
        }
        let precedence = match sender.reservation {
            Some(_) if need.room == Room::NONE => Precedence::Provided,
            Some(_) => Precedence::PartlyProvided,
            None => Precedence::Unprovided,
        };
        let (turn, awaits) = match sender.ticket.and_then(|key| self.find(key)) {
            Some(id) => (self.turn_of(id), self.ticket(id).queue),
            None => ((precedence, Serial(u64::MAX)), MaybeId::NONE),
        };
        Ok(Applicant { turn: Some(turn), awaits, ..Applicant::IMPATIENT })
    }

    /// Puts a sender to sleep in the line for what has blocked it, or fails if it cannot wait.
    pub(super) fn stand_in_line<T>(
        &mut self,
        sender: &mut Sender,
        blocked: Blocked,
        applicant: Applicant,
        waker: Option<&Waker>,
    ) -> Result<Poll<T>, Error> {
        let (true, Some(waker), Some((precedence, _))) = (S::PARTS.pressure, waker, applicant.turn)
        else {
            return Err(blocked.into());
        };
        let queue = match blocked {
            Blocked::ByQueue(queue) => queue.some(),
            Blocked::ByStore(..) => MaybeId::NONE,
            Blocked::Refused(error) => return Err(error),
        };
        let scope = self.check_scope(sender.scope)?;
        let alarm = self.next_alarm(&mut sender.patience, blocked, scope, waker)?;
        let id = match sender.ticket.and_then(|key| self.find(key)) {
            Some(id) => id,
            None => {
                let key = self.join(sender.scope, &Demand::for_sender(), Instant::NEVER)?;
                self.listeners[key.id].role =
                    Role::Ticket { precedence, prev: key.id, next: key.id, queue };
                sender.ticket = Some(TicketKey(key));
                key.id
            }
        };
        if let Some(reservation) = sender.reservation.and_then(|key| self.find(key)) {
            self.withdraw_promise(reservation);
        }
        self.reopen(id, alarm);
        self.join_line(id, queue);
        if let (Blocked::ByStore(need, _), true) =
            (blocked, self.pressure.store_line.first == id.some())
        {
            self.pressure.set_store_need(need);
        }
        sender.replaced = self.replace_waker(id, waker);
        Ok(Poll::Pending)
    }

    pub(super) fn hand_in_ticket(&mut self, sender: &mut Sender) {
        if let Some(key) = sender.ticket.take() {
            sender.replaced = self.cancel(key).ok().flatten();
        }
    }
}
