//! The engine for small inline storage: plain arrays that each call goes through at once.
//!
//! The arrays' lengths bound the work of a call, so nothing has to pause and resume. A call leaves only
//! user code for later steps: wakers to wake, and events to drop. Events and queues are in the same
//! `store` as the stepped engine's, so gaps and overflow follow the same rules.

#[cfg(feature = "_audit")]
mod audit;
mod listeners;
mod publish;
mod reservation;
mod scopes;
mod state;
mod subscription;
mod usage;
mod wait;

pub(super) use self::state::Flat;
