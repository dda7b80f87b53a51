//! Watches the memory of Salt's own processes.
//!
//! A `census` finds those of one master or minion. Each has its `growth`, and each role the
//! `evidence` of what it has grown with. The `watch` keeps both, and has no clock of its own.

pub mod census;
pub mod evidence;
mod growth;
pub mod watch;
