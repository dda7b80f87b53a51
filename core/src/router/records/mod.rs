//! The records that a router is made of. They are plain data, and know nothing of the router.

pub(super) mod account;
pub(super) mod cursor;
pub(super) mod lazy_clock;
pub(super) mod listener;
pub(super) mod pressure;
pub(super) mod scope;
