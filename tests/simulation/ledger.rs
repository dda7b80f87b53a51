//! What the two buses share.

use fastrand::Rng;

use crate::calls::Calls;
use crate::crossing::Crossing;
use crate::end::End;
use crate::wire::Wire;

/// Each array is by side, which for a crossing or a wire is the sender's.
pub struct Ledger {
    pub rng: Rng,
    /// One is away while it is being polled.
    pub ends: [Option<Box<dyn End>>; 2],
    pub crossings: [Crossing; 2],
    pub wires: [Wire; 2],
    pub calls: Calls,
    pub messages: u32,
    pub boots: u64,
}

impl Ledger {
    pub fn end(&mut self, side: usize) -> &mut dyn End {
        self.ends[side].as_deref_mut().unwrap()
    }
}
