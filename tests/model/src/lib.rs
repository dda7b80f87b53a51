//! A naive router, and a driver that holds the real one to it.
//!
//! [`check`] reads any bytes as a choice of limits and a script of operations. The script may also
//! be one for a bus: for its senders that wait for room, its calls, its requests by key, or its workers.

mod calls;
mod choices;
mod delivery;
mod driver;
mod naive;
mod operation;
#[cfg(test)]
mod paused;
mod pools;
mod requests;
mod scopes;
mod scripted;
mod senders;
mod workers;

// For the lock of `CallSlots`.
use critical_section as _;
use tagbus_core::inline_storage;
use tagbus_core::raw::{InlineStorage, Router};

use crate::choices::Choices;
use crate::driver::Driver;
use crate::naive::Note;

inline_storage! {
    struct Searched { scopes: 3, waits: 2, subscriptions: 3, timers: 1, events: 3, queue_entries: 4, step_budget: 1 }
}

inline_storage! {
    struct Flat { scopes: 4, waits: 4, subscriptions: 3, timers: 2, patterns: 8, events: 4, event_bytes: 30, queue_entries: 6 }
}

inline_storage! {
    struct LargestFlat { scopes: 24, waits: 12, subscriptions: 8, timers: 4, patterns: 24, events: 24, queue_entries: 24 }
}

inline_storage! {
    struct FlatWithoutQueues { waits: 6, subscriptions: 0, pattern_bytes: 0, events: 2, queue_entries: 0 }
}

inline_storage! {
    struct SearchedWithAll {
        waits: 6, quotas: 2, filters: 2, holding_patterns: 3, events: 6, event_bytes: 40, history_events: 3, retained: 2, step_budget: 1,
    }
}

inline_storage! {
    struct Indexed {
        scopes: 6, waits: 30, subscriptions: 9, quotas: 3, filters: 4, holding_patterns: 4, events: 10, event_bytes: 60,
        history_events: 8, history_bytes: 30, retained: 4, step_budget: 1,
    }
}

/// Runs a script on both routers, and panics at the first difference or inconsistency.
pub fn check(script: &[u8]) {
    fn inline<S: InlineStorage>(is_indexed: bool, choices: Choices<'_>) {
        Driver::new(Router::<_, S>::new(), is_indexed).run(choices);
    }
    fn flat<S: InlineStorage>(choices: Choices<'_>) {
        assert!(Router::<Note, S>::new().model_is_flat());
        inline::<S>(false, choices);
    }
    let mut choices = Choices::new(script);
    match choices.below(16) {
        11 => flat::<Flat>(choices),
        12 if choices.one_in(4) => flat::<FlatWithoutQueues>(choices),
        12 => flat::<Flat>(choices),
        13 => flat::<LargestFlat>(choices),
        0 => inline::<Searched>(false, choices),
        1 => inline::<SearchedWithAll>(false, choices),
        2 | 3 => senders::check(choices),
        10 => requests::check(choices),
        4 => workers::check(choices),
        5 => calls::check(choices),
        #[cfg(feature = "heap")]
        kind @ (7..=9 | 14..) => {
            choices.is_narrow = kind >= 14;
            Driver::new(Router::with_limits(choices.limits()).unwrap(), true).run(choices);
        }
        _ => inline::<Indexed>(true, choices),
    }
}
