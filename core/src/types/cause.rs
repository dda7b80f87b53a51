//! What a reaction knows of the event that began its chain.

use super::event::tagged::Tagged;
use super::position::Position;

/// Where a reaction comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Cause {
    /// The event that began the chain, which was no reaction itself.
    pub root: Position,
    /// 1 for a reaction to the root, 2 for a reaction to that, and so on. The root's own is 0.
    pub depth: u32,
}

/// An event that can carry a [`Cause`].
pub trait Caused: Tagged {
    /// Its cause, if it is a reaction.
    fn cause(&self) -> Option<Cause>;

    /// Marks it as a reaction.
    fn set_cause(&mut self, cause: Cause);
}
