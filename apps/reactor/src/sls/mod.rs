//! A master's reactor files, unchanged.
//!
//! Salt's own code renders them, in a worker, and hands back the actions that it would have
//! started. The daemon then runs those as it does a rule's.

pub(crate) mod answer;
pub(crate) mod entry;
pub(crate) mod handover;
