//! Each feature of the library, on a clock that the test controls.

mod audience;
mod backlogs;
mod batches;
mod bystanders;
mod byte_quotas;
mod calls;
mod corners;
mod draining;
mod ecosystem;
mod edges;
mod embassy;
mod flat;
mod futures;
mod gaps;
mod gathers;
mod groups;
mod history;
mod hostile;
mod last_values;
mod lazy_clock;
mod loops;
mod messages;
mod patterns;
mod payloads;
mod requests;
mod scopes;
mod senders;
mod shared_logs;
mod state_machine;
mod store;
mod subscriptions;
mod timers;
mod topics;
mod unscoped;
mod waits;
mod weights;

use tagbus_std::{Instant, Limits, RecvError, Tagged, simulated};

/// An event with a number, and whatever weight the test likes.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Note {
    tag: String,
    number: u64,
    weight: usize,
}

impl Tagged for Note {
    fn tag(&self) -> &str {
        &self.tag
    }

    fn weight(&self) -> usize {
        self.weight
    }
}

type Bus = simulated::Bus<Note>;
type Scope = simulated::Scope<Note>;
type Subscription = simulated::Subscription<Note>;

fn start(limits: Limits) -> (Bus, Scope) {
    let bus = Bus::new(limits);
    let scope = bus.scope("test").unwrap();
    (bus, scope)
}

fn note(tag: &str, number: u64) -> Note {
    Note { tag: tag.into(), number, weight: 1 }
}

fn heavy(tag: &str, number: u64, weight: usize) -> Note {
    Note { weight, ..note(tag, number) }
}

fn publish(bus: &Bus, tag: &str, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        bus.publish(note(tag, number)).unwrap();
    }
}

fn at(ticks: u64) -> Instant {
    Instant::from_ticks(ticks)
}

fn run_to(bus: &Bus, ticks: u64) {
    bus.host().advance_to(at(ticks));
}

/// All that can be read now, such as `"Lost(2) 3 4 Shutdown"`.
fn drain(subscription: &mut Subscription) -> String {
    let mut seen = Vec::new();
    loop {
        match subscription.try_recv() {
            Ok(Some(note)) => seen.push(note.number.to_string()),
            Err(RecvError::Gap(gap)) => seen.push(format!("{gap:?}")),
            Ok(None) => return seen.join(" "),
            Err(RecvError::Ended(reason)) => {
                seen.push(format!("{reason:?}"));
                return seen.join(" ");
            }
        }
    }
}
