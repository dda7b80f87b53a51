//! Limits failed logins, by address and by user at that address.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tagbus_service::lock;
use tracing::warn;

use crate::app::App;
use crate::refusal::Refusal;

const WINDOW: Duration = Duration::from_secs(60);
const COUNTS_MAX: usize = 65_536;

/// Many users may be behind one address, so it may fail this many times as often as one of them.
const USERS_PER_ADDRESS: u32 = 10;

type Key = (IpAddr, Option<u64>);

pub(crate) struct Attempts {
    /// When each window began, and its failures.
    counts: Mutex<HashMap<Key, (Instant, u32)>>,
    failures_max: u32,
    hasher: RandomState,
}

/// A failure, unless it is acquitted. The master is slow to say no, so a client that leaves
/// before the answer has learnt it.
struct Attempt<'a> {
    attempts: &'a Attempts,
    keys: [Key; 2],
    is_acquitted: bool,
}

impl Attempts {
    pub(crate) fn new(failures_max: u32) -> Self {
        Self { counts: Mutex::default(), failures_max, hasher: RandomState::new() }
    }

    pub(crate) fn sweep(&self) {
        lock(&self.counts).retain(|_, (start, _)| start.elapsed() < WINDOW);
    }

    fn keys(&self, peer: IpAddr, user: &str) -> [Key; 2] {
        let address = match peer.to_canonical() {
            // One host has a whole network of these.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        [(address, Some(self.hasher.hash_one(user.to_lowercase()))), (address, None)]
    }

    fn check(&self, keys: [Key; 2]) -> Result<(), Refusal> {
        let counts = lock(&self.counts);
        let limits = [self.failures_max, self.failures_max * USERS_PER_ADDRESS];
        let wait = keys.iter().zip(limits).filter_map(|(key, limit)| match counts.get(key) {
            Some((start, failures)) => {
                WINDOW.checked_sub(start.elapsed()).filter(|_| *failures >= limit)
            }
            None => (counts.len() >= COUNTS_MAX).then_some(WINDOW),
        });
        let Some(seconds) = wait.max().map(|wait| wait.as_secs() + 1) else { return Ok(()) };
        let reason = format!("too many failed logins from this address; try again in {seconds}s");
        Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason).retry_after(seconds))
    }
}

impl App {
    /// Only a few are under way at once, so a crowd of them cannot get far past the limit.
    pub(super) async fn attempt<T>(
        &self,
        peer: IpAddr,
        user: &str,
        login: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let (attempts, keys) = (&self.attempts, self.attempts.keys(peer, user));
        attempts.check(keys)?;
        let _lane = self.password_lanes.enter().await?;
        attempts.check(keys)?;
        let mut attempt = Attempt { attempts, keys, is_acquitted: false };
        let outcome = login.await;
        attempt.is_acquitted = !outcome.as_ref().is_err_and(Refusal::is_unauthorized);
        drop(attempt);
        outcome
    }
}

impl Drop for Attempt<'_> {
    /// The user is not logged, since a password is often typed in that place.
    fn drop(&mut self) {
        if self.is_acquitted {
            return;
        }
        warn!(peer = %self.keys[1].0, "a login has failed");
        let mut counts = lock(&self.attempts.counts);
        for key in self.keys {
            let (start, failures) = counts.entry(key).or_insert((Instant::now(), 0));
            if start.elapsed() >= WINDOW {
                (*start, *failures) = (Instant::now(), 0);
            }
            *failures += 1;
        }
    }
}
