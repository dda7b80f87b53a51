//! Finds the patterns that match a tag, at a cost that follows the matches.
//!
//! Each pattern is filed in one chained hash table under the least crowded of its anchors.
//! A probe hashes the pieces of a tag that could be anchors and verifies what it finds.
//! Equal patterns stand together in their chain, so a tag that fails one passes over them all.
//!
//! There is one probe, and it can pause. Unfiling a pattern moves the probe past it, so a
//! pattern that is filed for the whole of a probe is found whatever else comes and goes.
//!
//! A flat router has too few patterns for any of that, and keeps them in `rows`.

mod anchor;
#[cfg(feature = "_audit")]
mod audit;
mod entry;
mod filing;
mod glance;
mod lookup;
mod probe;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod twins;

pub(crate) use self::entry::Owner;
pub(crate) use self::rows::Rows;
pub(crate) use self::table::Index;
pub(crate) use self::text::extra_chunks;
