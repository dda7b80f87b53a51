//! Replies that go on for as long as there is something to say.

mod events;
mod heartbeat;
pub(crate) mod lines;
pub(crate) mod sse;
pub(crate) mod websocket;

pub(crate) use self::events::{patterns_or_all, starting_at};
pub(crate) use self::heartbeat::Heartbeat;
