//! What waits for a reaction: for a quiet spell, then for its turn under the rate.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use crate::rate::{Passes, Rate};

/// An empty queue keeps room for this many.
const KEPT_MAX: usize = 16;

pub(super) struct Backlog<T> {
    /// In the order of their last events, and so of their due times.
    settling: BTreeMap<u64, (Duration, String, T)>,
    places: HashMap<String, u64>,
    arrivals: u64,
    ready: VecDeque<T>,
    passes: Passes,
}

impl<T> Backlog<T> {
    pub(super) fn new() -> Self {
        let (settling, places, arrivals, ready, passes) = Default::default();
        Self { settling, places, arrivals, ready, passes }
    }

    pub(super) fn len(&self) -> usize {
        self.settling.len() + self.ready.len()
    }

    pub(super) fn push(&mut self, item: T) {
        self.ready.push_back(item);
    }

    pub(super) fn is_settling(&self, key: &str) -> bool {
        self.places.contains_key(key)
    }

    /// Holds `item` until `due`, in place of the last with this key. Returns whether there was one.
    pub(super) fn settle(&mut self, key: String, due: Duration, item: T) -> bool {
        self.arrivals += 1;
        let earlier = self.places.insert(key.clone(), self.arrivals);
        self.settling.insert(self.arrivals, (due, key, item));
        earlier.and_then(|place| self.settling.remove(&place)).is_some()
    }

    /// Makes ready those whose quiet spell is over.
    pub(super) fn advance(&mut self, now: Duration) {
        while let Some(first) = self.settling.first_entry().filter(|it| it.get().0 <= now) {
            let (_, key, item) = first.remove();
            self.places.remove(&key);
            self.ready.push_back(item);
        }
    }

    /// Takes the next that is ready, if `rate` allows. It counts only once it has `passed`.
    pub(super) fn pop(&mut self, rate: Option<Rate>, now: Duration) -> Option<T> {
        if self.len() == 0 {
            self.ready.shrink_to(KEPT_MAX);
            self.places.shrink_to(KEPT_MAX);
        }
        self.ready.pop_front_if(|_| rate.is_none_or(|rate| self.passes.next(rate) <= now))
    }

    pub(super) fn passed(&mut self, rate: Option<Rate>, now: Duration) {
        if let Some(rate) = rate {
            self.passes.note(rate, now);
        }
    }

    /// The next time after `now` at which waiting changes anything.
    pub(super) fn next_due(&self, rate: Option<Rate>, now: Duration) -> Option<Duration> {
        let turn = rate.filter(|_| !self.ready.is_empty()).map(|rate| self.passes.next(rate));
        let settled = self.settling.values().next().map(|first| first.0);
        turn.filter(|&turn| turn > now).into_iter().chain(settled).min()
    }

    /// Empties it, oldest first, and says of each whether it was ready. The passes still count.
    pub(super) fn take_all(&mut self) -> impl Iterator<Item = (T, bool)> + use<T> {
        self.places = HashMap::new();
        let settling = std::mem::take(&mut self.settling).into_values().map(|it| (it.2, false));
        std::mem::take(&mut self.ready).into_iter().map(|item| (item, true)).chain(settling)
    }
}
