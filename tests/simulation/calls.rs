//! Accounts for typed calls, on one bus and over the link. A request is its call's number.
//!
//! A server gets a request at most once, and never one that its caller was told it is safe to try again.

use tagbus_core::{CallError, Ended, Endpoint, Error, Instant};

/// Each bus serves one of these, and forwards the other's calls.
pub const ENDPOINTS: [Endpoint<u32, u32>; 2] = [Endpoint::new("on/a"), Endpoint::new("on/b")];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Sent,
    Taken,
    Answered,
    NeverToRun,
}

pub struct Calls {
    fates: Vec<Fate>,
    pub answered: u64,
}

impl Calls {
    pub fn with_capacity(calls: usize) -> Self {
        Self { fates: Vec::with_capacity(calls), answered: 0 }
    }

    pub fn start(&mut self) -> u32 {
        self.fates.push(Fate::Sent);
        self.fates.len() as u32 - 1
    }

    pub fn take(&mut self, number: u32) {
        self.change(number, Fate::Sent, Fate::Taken);
    }

    /// Returns the reply.
    pub fn answer(&mut self, number: u32) -> u32 {
        self.change(number, Fate::Taken, Fate::Answered);
        !number
    }

    /// `has_stopped` is whether the caller's bus has been shut down.
    pub fn finish(
        &mut self,
        number: u32,
        outcome: Result<u32, CallError<u32>>,
        (deadline, now): (Instant, Instant),
        has_stopped: bool,
    ) {
        let CallError { error, request, .. } = match outcome {
            Ok(reply) => {
                self.answered += 1;
                return assert_eq!((reply, self.fates[number as usize]), (!number, Fate::Answered));
            }
            Err(failure) => failure,
        };
        let has_not_run = match error {
            Error::Full { .. } | Error::Ended(Ended::Unheard | Ended::PeerFull) => true,
            Error::Ended(Ended::TimedOut) if deadline <= now => false,
            Error::Ended(Ended::Shutdown) if has_stopped => false,
            Error::Ended(Ended::Unanswered | Ended::PeerRestarted) => false,
            _ => panic!("call {number} has failed for no cause: {error}"),
        };
        assert!(request.is_none_or(|request| request == number));
        if has_not_run || request.is_some() {
            self.change(number, Fate::Sent, Fate::NeverToRun);
        }
    }

    fn change(&mut self, number: u32, from: Fate, to: Fate) {
        assert_eq!(std::mem::replace(&mut self.fates[number as usize], to), from, "call {number}");
    }
}
