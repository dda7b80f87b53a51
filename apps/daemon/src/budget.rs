//! How the byte budget is divided.
//!
//! An arena's memory stays resident once it has been used, so the two that grow with the backlog
//! have fixed shares. The rest is the store's, for events and for frames that are still arriving.

use tagbus_tokio::Limits;

use crate::config::Config;

/// What a stored event costs beyond its weight: its slot, its place in history, and the
/// allocator's headers.
const EVENT_OVERHEAD: usize = 112;
const ENTRY_BYTES: usize = 16;

/// For clients' regexes. Each reader of Salt's socket may take one filter more.
const FILTERS_SPARE: usize = 1 << 16;

const READ_LEN_MAX: usize = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    pub(crate) events: usize,
    entries: usize,
    pub(crate) store: usize,
    /// The one buffer that all writers are read into.
    pub(crate) read_len: usize,
    /// What unfinished frames may take together. One more may take up to a whole frame.
    pub(crate) partial: usize,
    /// What stalled readers may keep of events that they are in the middle of, and yet leave
    /// room for any writer to finish.
    pub(crate) stalled: usize,
    /// The events, and their bytes, that may wait for the rules. The rest is left for what those fire.
    pub(crate) for_rules: (usize, usize),
}

impl Shares {
    pub(crate) fn of(config: &Config) -> Self {
        let budget = config.budget;
        let (events, entries) = (budget / 1024, budget / 256);
        let read_len = READ_LEN_MAX.min(budget / 64);
        let store = budget - events * EVENT_OVERHEAD - entries * ENTRY_BYTES - 2 * read_len;
        let partial = budget / 8;
        let stalled = (store - partial - config.frame_len_max() - 2 * read_len).min(budget / 5);
        Self {
            events,
            entries,
            store,
            read_len,
            partial,
            stalled,
            for_rules: (events / 2, budget / 5),
        }
    }

    pub(crate) fn limits(&self, config: &Config) -> Limits {
        // The last four are the rules, the jobs, the bridge to NATS and the unfinished frames.
        let owners = config.max_clients + config.links.len() + 4;
        let history = config.history_bytes();
        Limits::default()
            .filters(FILTERS_SPARE + owners)
            .scopes(owners)
            .quotas(1)
            .subscriptions(owners + config.links.len())
            // Each reservation takes an event's slot too, unless it shares a reader's event.
            .waits(owners + self.events)
            .timers(0)
            .events(self.events)
            .event_bytes(self.store)
            .queue_entries(self.entries.max(2 * owners + self.for_rules.0))
            .history_events(if history == 0 { 0 } else { self.events })
            .history_bytes(history)
            .tag_len(u16::MAX)
    }
}
