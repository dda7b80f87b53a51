//! The real binary against what releases have promised. `tests/compat` has the fixtures and listings.

mod fields;
mod files;
#[path = "../rig/mod.rs"]
mod rig;
mod socket;
