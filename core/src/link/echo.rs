//! Telling a link's own frames from its peer's.
//!
//! Two devices with no random numbers may have the same id, so a hello also has a nonce. If they have
//! the same nonce too, each takes the other for an echo, and picks a new one by when it heard that.

use core::hash::{Hash, Hasher};

use super::frame::{Abilities, Hello, Nonce, Side};
use crate::types::Instant;

pub(super) fn hash_of(value: impl Hash) -> u32 {
    let mut hasher = hash32::FnvHasher::default();
    value.hash(&mut hasher);
    hasher.finish() as u32
}

#[derive(Default)]
pub(super) struct Identity {
    /// The present nonce, and the one before, whose echoes may still be on their way.
    nonces: Option<[Nonce; 2]>,
    next: Option<Nonce>,
    /// Since the last heartbeat, an end with no peer has said hello with our nonce.
    has_heard_a_start: bool,
}

impl Identity {
    /// The nonce for a hello. The first call makes it from `entropy`.
    pub(super) fn nonce(&mut self, entropy: impl Hash) -> Nonce {
        self.nonces.get_or_insert_with(|| [hash_of(entropy).to_le_bytes(); 2])[0]
    }

    pub(super) fn side(&self, peer: Option<Abilities>) -> Side {
        let number = |nonce| u32::from_le_bytes(nonce);
        self.nonces.zip(peer).is_none_or(|([ours, _], peer)| number(ours) > number(peer.nonce))
    }

    /// Whether a hello is our own.
    pub(super) fn is_own(
        &mut self,
        hello: Hello,
        nonce: Nonce,
        now: impl FnOnce() -> Instant,
    ) -> bool {
        let Some([present, earlier]) = self.nonces else { return false };
        if nonce == present {
            self.next = Some(hash_of((nonce, now().ticks())).to_le_bytes());
            self.has_heard_a_start |= hello.echo == 0;
        }
        // Under the earlier nonce we had no peer, so a hello that has one is a twin's.
        nonce == present || (nonce == earlier && hello.echo == 0)
    }

    /// Any echoes of the earlier nonce have come by now.
    pub(super) fn handle_confirmation(&mut self) {
        self.nonces = self.nonces.map(|[present, _]| [present; 2]);
    }

    /// With no peer, it takes a new nonce if it has heard its own. Returns whether a hello is due, so
    /// that a twin that has restarted with our nonce does the same.
    pub(super) fn handle_beat(&mut self, has_peer: bool) -> bool {
        if let (Some(next), Some(nonces), false) = (self.next.take(), &mut self.nonces, has_peer) {
            *nonces = [next, nonces[0]];
        }
        core::mem::take(&mut self.has_heard_a_start)
    }
}
