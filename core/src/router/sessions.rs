//! The count of a router's sessions with its links' peers.

use super::front::{Router, either};
use crate::arena::Storage;
use crate::types::Tagged;

/// A bus with no epoch numbers its requests within this many bits until its first session.
pub(crate) const EARLY_SERIAL_BITS: usize = 16;

/// The count of sessions starts again after this, so that reply tags stay short.
const SESSIONS_MAX: u16 = 0xfff;

impl<E: Tagged, S: Storage> Router<E, S> {
    pub(crate) fn link_sessions(&self) -> u16 {
        self.link_sessions
    }

    /// Counts a session, and returns whether it has skipped serials.
    ///
    /// A bus with no epoch has the same reply tags after each boot. So at its first session, it skips
    /// ahead by the peer's count of sessions, which was lower for each boot before.
    pub(crate) fn count_link_session(&mut self, sessions_of_peer: u16) -> bool {
        let floor = u64::from(sessions_of_peer) << EARLY_SERIAL_BITS;
        let is_first_without_epoch = self.position().epoch == 0 && self.link_sessions == 0;
        let serial = either!(mut self, engine => &mut engine.serial);
        let skips = is_first_without_epoch && *serial < floor;
        if skips {
            *serial = floor;
        }
        self.link_sessions =
            if self.link_sessions < SESSIONS_MAX { self.link_sessions + 1 } else { 1 };
        skips
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::inline_storage!(
        struct Pools {}
    );

    fn router(epoch: u64, serial: u64) -> Router<&'static str, Pools> {
        let mut router = Router::new();
        router.seed(epoch, 0);
        (0..serial).for_each(|_| _ = router.next_serial());
        router
    }

    #[test]
    fn only_a_first_session_with_no_epoch_skips_serials_and_only_forwards() {
        let mut fresh = router(0, 5);
        assert!(fresh.count_link_session(2) && !fresh.count_link_session(3));
        assert_eq!(fresh.next_serial().map(u64::from), Ok(2 * 65_536 + 1));
        assert!(
            !router(1, 5).count_link_session(2) && !router(0, 2 * 65_536).count_link_session(2)
        );
    }

    #[test]
    fn the_count_of_sessions_goes_round_without_coming_back_to_zero() {
        let mut router = router(1, 0);
        let counts = core::iter::repeat_with(|| {
            router.count_link_session(0);
            router.link_sessions()
        });
        assert!(counts.take(4097).eq((1..=4095).chain(1..=2)));
    }
}
