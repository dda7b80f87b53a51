//! Events from the peer, and the gaps between them, on their way onto the bus.
//!
//! Its free places are the peer's credit, so input can always be read at once: a subscription
//! that holds publishers stops the peer's events, and never its heartbeats.

use core::pin::Pin;
use core::task::{Context, Poll};

use heapless::Deque;

use super::types::{Notice, Stats};
use crate::bus::{Host, Scope, Sending, Subscription};
use crate::types::{Error, Gap, Pool, Refused};

#[derive(Default)]
struct Missing {
    /// If there was a restart, what was lost before it.
    before_restart: Option<u64>,
    lost: u64,
    has_uncounted: bool,
}

impl Missing {
    fn report(&mut self, stats: &mut Stats, notify: &mut dyn FnMut(Notice)) {
        let Self { before_restart, lost, has_uncounted } = core::mem::take(self);
        if let Some(lost) = before_restart {
            report_lost(lost, stats, notify);
            notify(Notice::Gap(Gap::Restarted));
        }
        report_lost(lost, stats, notify);
        if has_uncounted {
            notify(Notice::Gap(Gap::Uncounted));
        }
    }
}

struct Arrival<E> {
    missing_before: Missing,
    /// It is gone while it is being sent.
    event: Option<E>,
    is_retained: bool,
}

fn report_lost(events: u64, stats: &mut Stats, notify: &mut dyn FnMut(Notice)) {
    if events > 0 {
        stats.lost = stats.lost.saturating_add(events);
        notify(Notice::Gap(Gap::Lost(events)));
    }
}

pub(super) struct Inbox<H: Host, const WINDOW: usize> {
    events: Deque<Arrival<H::Event>, WINDOW>,
    sending: Option<Sending<H>>,
    /// What is missing after the last of them.
    trailing: Missing,
}

impl<H: Host, const WINDOW: usize> Inbox<H, WINDOW> {
    pub(super) fn new() -> Self {
        Self { events: Deque::new(), sending: None, trailing: Missing::default() }
    }

    pub(super) fn room(&self) -> u16 {
        (WINDOW - self.events.len()) as u16
    }

    pub(super) fn note_lost(&mut self, events: u64) {
        self.trailing.lost = self.trailing.lost.saturating_add(events);
    }

    pub(super) fn note_uncounted(&mut self) {
        self.trailing.has_uncounted = true;
    }

    pub(super) fn note_restart(&mut self) {
        let Missing { before_restart, lost, .. } = core::mem::take(&mut self.trailing);
        self.trailing.before_restart = Some(lost.saturating_add(before_restart.unwrap_or(0)));
    }

    /// `None` is an event that could not be built.
    pub(super) fn push(&mut self, event: Option<H::Event>, is_retained: bool) {
        if event.is_none() || self.events.is_full() {
            return self.note_lost(1);
        }
        let missing_before = core::mem::take(&mut self.trailing);
        _ = self.events.push_back(Arrival { missing_before, event, is_retained });
    }

    /// Publishes and reports all that it can.
    pub(super) fn drain(
        &mut self,
        scope: &Scope<H>,
        outbox: &Subscription<H>,
        cx: &mut Context<'_>,
        stats: &mut Stats,
        notify: &mut dyn FnMut(Notice),
    ) {
        while let Some(Arrival { missing_before, event, is_retained }) = self.events.front_mut() {
            missing_before.report(stats, notify);
            // A held link still reads its input and beats, so it can wait for as long as it takes.
            let sending = event.take().map(|event| scope.send(event).deadline(None));
            let sending = sending.map(|it| if *is_retained { it.retained() } else { it });
            // The outbox may have been replaced while the event was held.
            self.sending = sending.or(self.sending.take()).map(|sending| sending.except(outbox));
            let Some(sending) = &mut self.sending else {
                break;
            };
            let Poll::Ready(result) = Pin::new(sending).poll(cx) else {
                return;
            };
            self.sending = None;
            match result {
                Ok(_) => stats.received += 1,
                // With no room to keep it, those who listen now can still have it.
                Err(Refused {
                    error: Error::Full { pool: Pool::Retained, .. },
                    event: refused,
                }) => {
                    (*event, *is_retained) = (Some(refused), false);
                    continue;
                }
                Err(_) => report_lost(1, stats, notify),
            }
            self.events.pop_front();
        }
        self.trailing.report(stats, notify);
    }
}
