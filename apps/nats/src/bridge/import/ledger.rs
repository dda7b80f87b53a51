//! Keeps a reader's place in one site's stream, and works out what it has missed.
//!
//! A site counts what it could not send, in each message. What the stream has dropped shows only
//! as slots that were not delivered, and so do the events that a filter leaves out. Such slots are
//! in doubt until the stream is seen to have them still.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::wire::Mark;

/// Further doubts are merged into the last.
const DOUBTS_MAX: usize = 64;

/// All that has to be kept across a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    /// The last slot that has been dealt with.
    pub(super) slot: u64,
    /// That of the last event, by which the stream can be told from one that has been rewritten.
    pub(super) event_slot: u64,
    /// When the newest message was stored, or else when the stream was made. It never goes back.
    pub(super) time_ns: u64,
    /// All zeroes before the first.
    #[serde(flatten)]
    pub(super) mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    /// The site has dropped or refused them.
    Unsent(u64),
    /// The stream no longer has them. If the count is unknown, it may have had none.
    Expired(Option<u64>),
    /// This site cannot take it.
    Refused,
    /// The site has lost count.
    Restarted,
    /// The stream is not the one that was being read.
    Replaced,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) place: Place,
    /// Those that have yet to be reported, oldest first.
    pub(super) losses: Vec<Loss>,
    /// The stream is known to have nothing before this.
    first_slot: u64,
    /// Slots, and the most events that they can have had.
    doubts: Vec<(Range<u64>, u64)>,
}

impl Place {
    pub(super) fn of_event(slot: u64, time_ns: u64, mark: Mark) -> Self {
        Self { slot, event_slot: slot, time_ns, mark }
    }

    /// The servers' clocks need not agree, so a later slot may have an earlier time.
    pub(super) fn after(self, earlier: Self) -> Self {
        Self { time_ns: self.time_ns.max(earlier.time_ns), ..self }
    }
}

impl Ledger {
    pub(super) fn at(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

    /// Moves past an event that began at `first_slot`, or past what is left of one. Returns false
    /// if it has been seen before.
    pub(super) fn take(&mut self, first_slot: u64, end: Place, is_whole: bool) -> bool {
        let (last, mark) = (self.place.mark, end.mark);
        let numbers = (last.epoch == mark.epoch).then(|| mark.number.saturating_sub(last.number));
        let missed = numbers.map_or(u64::MAX, |numbers| numbers.saturating_sub(is_whole.into()));
        self.skip(first_slot, missed);
        if numbers.is_some() && last.number > 0 && self.place.event_slot > 0 {
            // More events than slots: the stream has lost its end, before it was read.
            let slots = first_slot.saturating_sub(self.place.event_slot).saturating_sub(1);
            self.note_expired(missed.saturating_sub(slots));
        }
        self.hear(mark);
        let number = self.place.mark.number.max(mark.number);
        self.place = Place { mark: Mark { number, ..self.place.mark }, ..end.after(self.place) };
        numbers != Some(0)
    }

    /// Moves past a message that is no event.
    pub(super) fn step_over(&mut self, slot: u64) {
        self.skip(slot, u64::MAX);
        self.place.slot = slot;
    }

    /// Moves to `slot`, up to which nothing more is to be delivered.
    pub(super) fn pass(&mut self, slot: u64) {
        self.skip(slot.saturating_add(1), u64::MAX);
    }

    /// Takes in what the site has said of its own losses.
    pub(super) fn hear(&mut self, mark: Mark) {
        let last = &mut self.place.mark;
        if last.epoch != mark.epoch {
            self.losses.extend((last.epoch != 0).then_some(Loss::Restarted));
            *last = Mark { epoch: mark.epoch, number: 0, lost: 0 };
        }
        if mark.lost > last.lost {
            self.losses.push(Loss::Unsent(mark.lost - last.lost));
            last.lost = mark.lost;
        }
    }

    pub(super) fn has_doubts(&self) -> bool {
        !self.doubts.is_empty()
    }

    /// The stream has just been seen to begin at `first_slot`.
    pub(super) fn settle(&mut self, first_slot: u64) {
        self.first_slot = first_slot;
        let doubts = std::mem::take(&mut self.doubts);
        self.note_expired(doubts.iter().map(|(slots, events)| self.expired(slots, *events)).sum());
    }

    fn skip(&mut self, end: u64, events_max: u64) {
        let slots = self.place.slot.saturating_add(1)..end;
        if slots.is_empty() {
            return;
        }
        self.place.slot = end - 1;
        let events = events_max.min(slots.end - slots.start);
        let expired = self.expired(&slots, events);
        self.note_expired(expired);
        let (rest, events) = (slots.start.max(self.first_slot)..end, events - expired);
        match &mut self.doubts[..] {
            _ if rest.is_empty() || events == 0 => {}
            all @ [.., _] if all.len() == DOUBTS_MAX => {
                let (slots, earlier) = &mut all[DOUBTS_MAX - 1];
                (slots.end, *earlier) = (end, *earlier + events);
            }
            _ => self.doubts.push((rest, events)),
        }
    }

    fn expired(&self, slots: &Range<u64>, events_max: u64) -> u64 {
        events_max.min(slots.end.min(self.first_slot).saturating_sub(slots.start))
    }

    fn note_expired(&mut self, events: u64) {
        self.losses.extend((events > 0).then_some(Loss::Expired(Some(events))));
    }
}

#[cfg(test)]
mod tests {
    use super::Loss::{Expired, Restarted, Unsent};
    use super::*;

    fn take(ledger: &mut Ledger, slot: u64, [epoch, number, lost]: [u64; 3]) -> bool {
        ledger.take(slot, Place::of_event(slot, 0, Mark { epoch, number, lost }), true)
    }

    #[test]
    fn each_loss_of_a_site_is_reported_once() {
        let mut ledger = Ledger::default();
        assert!(take(&mut ledger, 1, [7, 1, 2]));
        ledger.hear(Mark { epoch: 7, number: 9, lost: 5 });
        assert!(take(&mut ledger, 2, [7, 2, 2]) && take(&mut ledger, 3, [7, 3, 5]));
        assert!(!take(&mut ledger, 4, [7, 3, 5]));
        assert!(take(&mut ledger, 5, [8, 1, 1]));
        assert_eq!(ledger.losses, [Unsent(2), Unsent(3), Restarted, Unsent(1)]);
    }

    #[test]
    fn slots_that_a_filter_has_left_out_are_no_loss() {
        let mut ledger = Ledger::default();
        (1..1000).for_each(|it| _ = take(&mut ledger, 3 * it, [7, 3 * it, 0]));
        ledger.pass(5000);
        assert_eq!(ledger.doubts.len(), DOUBTS_MAX);
        ledger.settle(1);
        ledger.settle(5001);
        assert_eq!(ledger.losses, []);
    }

    #[test]
    fn expired_slots_are_counted_whether_that_is_known_before_or_after() {
        let mut ledger = Ledger::default();
        ledger.settle(61);
        take(&mut ledger, 101, [7, 101, 0]);
        ledger.settle(500);
        assert_eq!(ledger.losses, [Expired(Some(60)), Expired(Some(40))]);
    }

    #[test]
    fn events_whose_slots_have_been_given_to_later_ones_are_counted() {
        let mut ledger = Ledger::default();
        take(&mut ledger, 1, [7, 1, 0]);
        take(&mut ledger, 4, [7, 9, 0]);
        assert_eq!(ledger.losses, [Expired(Some(5))]);
    }

    #[test]
    fn an_event_in_parts_counts_once() {
        let mut ledger = Ledger::default();
        take(&mut ledger, 1, [7, 1, 0]);
        ledger.settle(9);
        let mark = Mark { epoch: 7, number: 3, lost: 0 };
        ledger.take(9, Place::of_event(9, 0, mark), false);
        ledger.take(10, Place::of_event(10, 0, mark), false);
        assert!(take(&mut ledger, 11, [7, 4, 0]));
        assert_eq!(ledger.losses, [Expired(Some(2))]);
    }
}
