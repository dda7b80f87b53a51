//! The latest returns, within a budget. Successes give way first.

use std::collections::BTreeMap;

use tagbus_salt::Event;
use tagbus_tokio::Tagged;

/// For its key and its place in a map.
const OVERHEAD: usize = 128;

/// The number of a job, and a minion.
type Key = (u64, String);

pub(super) struct Returns {
    /// Successes, and failures.
    kept: [BTreeMap<Key, Event>; 2],
    weight: usize,
    weight_max: usize,
}

impl Returns {
    pub(super) fn new(weight_max: usize) -> Self {
        Self { kept: Default::default(), weight: 0, weight_max }
    }

    /// As for a job's verdict, a minion's first return counts.
    pub(super) fn keep(&mut self, job: u64, minion: &str, event: &Event, has_failed: bool) {
        if weight_of(event) > self.weight_max || self.get(job, minion).is_some() {
            return;
        }
        self.weight += weight_of(event);
        self.kept[usize::from(has_failed)].insert((job, minion.into()), event.clone());
        while self.weight > self.weight_max
            && let Some((_, oldest)) = self.kept.iter_mut().find_map(BTreeMap::pop_first)
        {
            self.weight -= weight_of(&oldest);
        }
    }

    pub(super) fn get(&self, job: u64, minion: &str) -> Option<&Event> {
        let key = (job, minion.to_owned());
        self.kept.iter().find_map(|kept| kept.get(&key))
    }

    pub(super) fn forget(&mut self, job: u64) {
        for kept in &mut self.kept {
            let gone = kept.extract_if((job, String::new())..(job + 1, String::new()), |_, _| true);
            self.weight -= gone.map(|(_, event)| weight_of(&event)).sum::<usize>();
        }
    }
}

fn weight_of(event: &Event) -> usize {
    event.weight() + OVERHEAD
}
