//! The bus, and its pools.

use tagbus_core::{Bus, Embassy, InlineEvent, StaticBus, inline_storage};

pub type Event = InlineEvent<28, 68>;

inline_storage! {
    pub struct Pools { scopes: 8, waits: 14, endpoints: 2, patterns: 8, holding_patterns: 1, events: 12 }
}

pub static STATE: StaticBus<Event, Pools, Embassy> = StaticBus::new();
pub const BUS: Bus<&StaticBus<Event, Pools, Embassy>> = STATE.bus();

/// Every payload here fits an event, and the store has room for all that cannot be evicted.
pub fn publish(tag: &str, payload: &impl serde::Serialize) {
    if let Ok(event) = Event::encode(tag, payload) {
        _ = BUS.publish(event);
    }
}
