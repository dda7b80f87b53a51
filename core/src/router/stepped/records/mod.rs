//! The records that a stepped router is made of. They are plain data, and know nothing of the router.

pub(super) mod account;
pub(super) mod cursor;
pub(crate) mod endpoint;
pub(super) mod lazy_clock;
pub(super) mod line;
pub(super) mod listener;
pub(super) mod pressure;
pub(super) mod scope;
pub(super) mod watchers;
