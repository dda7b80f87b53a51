//! Chains that wait for an event which will not say where it has come from.
//!
//! The master chooses the id of a runner or a wheel function, and may announce it before it replies.
//! What such a function fires has no id at all.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tagbus_service::lock;

use super::Chain;

/// Past this many, an event may begin a chain of its own.
const EXPECTED_MAX: usize = 20_000;

/// A tag or a function, and a number that tells those with the same apart.
pub(crate) type Ticket = (String, u64);

#[derive(Default)]
pub(crate) struct Expected(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    /// Each with the time at which it gives up.
    chains: BTreeMap<Ticket, (Chain, Duration)>,
    serial: u64,
}

impl Expected {
    pub(crate) fn add(&self, sign: String, chain: &Chain, until: Duration) -> Ticket {
        let Waiting { chains, serial } = &mut *lock(&self.0);
        *serial += 1;
        if chains.len() < EXPECTED_MAX {
            chains.insert((sign.clone(), *serial), (chain.clone(), until));
        }
        (sign, *serial)
    }

    pub(crate) fn shorten(&self, ticket: &Ticket, until: Duration) {
        lock(&self.0).chains.entry(ticket.clone()).and_modify(|entry| entry.1 = until);
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).chains.is_empty()
    }

    /// The chain that has waited longest for this.
    pub(crate) fn take(&self, sign: &str, now: Duration) -> Option<Chain> {
        let chains = &mut lock(&self.0).chains;
        let waiting = (sign.to_owned(), 0)..=(sign.to_owned(), u64::MAX);
        chains
            .extract_if(waiting, |_, _| true)
            .find_map(|(_, (chain, until))| (until > now).then_some(chain))
    }

    pub(crate) fn sweep(&self, now: Duration) {
        lock(&self.0).chains.retain(|_, entry| entry.1 > now);
    }
}
