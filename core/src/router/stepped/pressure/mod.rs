//! Back-pressure: what happens when there is no room for an event.
//!
//! It is all decided at admission, so the fan-out never has to stop for a reader. An event needs
//! room in two kinds of place: in each holding queue that wants it (`gates`), and in the store
//! (`eviction`). A `sender` that lacks either takes a ticket and stands in that place's `line`.
//! A `reservation` is room that was admitted ahead of its event.
//!
//! - Only the first in a line is woken. It stays first until it has what it came for or gives up,
//!   and later senders stand behind it.
//! - No code that frees room in the store has to remember the line. Whether its first sender can
//!   go on is a question about the store, and every call ends by asking it.
//! - A sender waits for one thing at a time, and keeps no place in one queue while it waits for
//!   another. Otherwise one stalled reader would stop the events of all the others.

mod admission;
mod deadlock;
mod eviction;
mod gates;
mod line;
mod quota;
mod reservation;
mod sender;
