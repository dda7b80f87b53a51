//! Limits failed logins, by address and by user at that address.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tagbus_service::lock;
use tagbus_service::window::Window;
use tokio::sync::Semaphore;
use tracing::warn;

use crate::lanes::Lanes;
use crate::refusal::Refusal;

const WINDOW: Duration = Duration::from_secs(60);
const COUNTS_MAX: usize = 65_536;

/// Many users may be behind one address, so it may fail this many times as often as one of them.
const USERS_PER_ADDRESS: u32 = 10;

/// The address that a request came from.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub(crate) IpAddr);

type Key = (IpAddr, Option<u64>);

pub(crate) struct Attempts {
    counts: Mutex<HashMap<Key, Window>>,
    /// Apart from those of jobs, so that a flood of bad passwords cannot hold them up.
    lanes: Lanes,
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
        Self {
            counts: Mutex::default(),
            lanes: Lanes(Semaphore::new(4)),
            failures_max,
            hasher: RandomState::new(),
        }
    }

    pub(crate) fn sweep(&self) {
        lock(&self.counts).retain(|_, window| window.time_left(WINDOW, Instant::now()).is_some());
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
            Some(failures) => failures
                .time_left(WINDOW, Instant::now())
                .filter(|_| failures.count() >= limit as usize),
            None => (counts.len() >= COUNTS_MAX).then_some(WINDOW),
        });
        let Some(seconds) = wait.max().map(|wait| wait.as_secs() + 1) else { return Ok(()) };
        let reason = format!("too many failed logins from this address; try again in {seconds}s");
        Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason).retry_after(seconds))
    }

    /// Only a few are under way at once, so a crowd of them cannot get far past the limit.
    pub(crate) async fn attempt<T>(
        &self,
        peer: IpAddr,
        user: &str,
        login: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let keys = self.keys(peer, user);
        self.check(keys)?;
        let _lane = self.lanes.enter().await?;
        self.check(keys)?;
        let mut attempt = Attempt { attempts: self, keys, is_acquitted: false };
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
            counts.entry(key).or_default().add(1, WINDOW, Instant::now());
        }
    }
}
