//! Accounts for the events that go one way over the link.
//!
//! Each arrives at most once and in order. Those that are passed over are reported before the next
//! arrives: by their exact number, unless there was a restart or a gap with no count.
//! The gap at the start of a session covers all that is published until the link is up.

use std::collections::VecDeque;

use tagbus_core::Gap;
use tagbus_core::link::Notice;

struct Departure {
    id: u32,
    boot: u64,
    is_before_up: bool,
}

#[derive(Default)]
pub struct Crossing {
    /// The events that the sender's bus has accepted.
    under_way: VecDeque<Departure>,
    is_sender_up: bool,
    /// The sender's link has come up since its boot, and has heard of the receiver's last.
    has_sender_been_up: bool,
    is_sender_behind: bool,
    /// The receiver has been told of a gap with no count since its boot.
    is_warned: bool,
    /// The sender's boot at the last arrival, if the receiver has had one since its own.
    last_boot: Option<u64>,
    reported: u64,
    has_uncounted: bool,
    has_restarted: bool,
    pub arrived: u64,
    pub counted_as_lost: u64,
}

impl Crossing {
    pub fn with_capacity(events: usize) -> Self {
        Self { under_way: VecDeque::with_capacity(events), ..Self::default() }
    }

    pub fn depart(&mut self, id: u32, boot: u64) {
        let is_before_up = !self.has_sender_been_up || self.is_sender_behind && !self.is_sender_up;
        self.under_way.push_back(Departure { id, boot, is_before_up });
    }

    pub fn tell_sender(&mut self, notice: Notice) {
        match notice {
            Notice::Up => (self.is_sender_up, self.has_sender_been_up) = (true, true),
            Notice::Down => self.is_sender_up = false,
            Notice::Gap(Gap::Restarted) => self.has_sender_been_up = self.is_sender_up,
            _ => {}
        }
    }

    pub fn restart_sender(&mut self) {
        (self.is_sender_up, self.has_sender_been_up, self.is_sender_behind) = (false, false, false);
    }

    pub fn report(&mut self, gap: Gap) {
        self.is_warned |= gap.count().is_none();
        match gap {
            Gap::Lost(events) => self.reported += events,
            Gap::Restarted => self.has_restarted = true,
            _ => self.has_uncounted = true,
        }
    }

    pub fn arrive(&mut self, id: u32) {
        let place = self.under_way.iter().position(|it| it.id == id);
        let place = place.unwrap_or_else(|| panic!("event {id} is a repeat, or out of order"));
        let boot = self.under_way[place].boot;
        let passed_over = self.under_way.range(..place).filter(|it| it.boot == boot);
        let most = passed_over.clone().count() as u64;
        let least = passed_over.filter(|it| !(it.is_before_up && self.is_warned)).count() as u64;
        self.under_way.drain(..=place);
        let is_same_sender = self.last_boot.replace(boot).is_none_or(|last| last == boot);
        assert!(is_same_sender || self.has_restarted, "the sender has restarted in silence");
        if !(self.has_uncounted || self.has_restarted) {
            let reported = self.reported;
            assert!((least..=most).contains(&reported), "{reported} of {most} before event {id}");
            self.counted_as_lost += self.reported;
        }
        // An event has got through, so the sender knows this boot of the receiver.
        self.is_sender_behind = false;
        self.arrived += 1;
        self.forget_reports();
    }

    pub fn restart_receiver(&mut self) {
        (self.last_boot, self.is_warned, self.is_sender_behind) = (None, false, true);
        self.forget_reports();
    }

    pub fn is_empty(&self) -> bool {
        self.under_way.is_empty()
    }

    fn forget_reports(&mut self) {
        (self.reported, self.has_uncounted, self.has_restarted) = (0, false, false);
    }
}
