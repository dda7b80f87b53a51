//! Keeps the stack from growing with the amount of work.
//!
//! A waker or a payload's drop may call the bus, and that call may run more wakers and drops.
//! Past a fixed depth a call takes on no work, and leaves it to the calls around it.

use crate::types::sizes::REENTRY_MAX;

#[cfg(feature = "std")]
std::thread_local! {
    static DEPTH: core::cell::Cell<usize> = const { core::cell::Cell::new(0) };
}

/// Runs wakers and drops, one level deeper. With `std`, `user_code` must not unwind.
#[inline]
pub(crate) fn descend(user_code: impl FnOnce()) {
    #[cfg(feature = "std")]
    DEPTH.set(DEPTH.get() + 1);
    user_code();
    #[cfg(feature = "std")]
    DEPTH.set(DEPTH.get() - 1);
}

/// The calls that have left the lock and will come back to it.
///
/// Without threads to tell apart, these are all on one stack, and their number is its depth.
pub(crate) struct Reentry(u8);

impl Reentry {
    pub(crate) const NONE: Self = Self(0);

    pub(crate) fn leave(&mut self) {
        self.0 = self.0.wrapping_add(1);
    }

    pub(crate) fn come_back(&mut self) {
        self.0 = self.0.wrapping_sub(1);
    }

    pub(crate) fn is_too_deep(&self) -> bool {
        #[cfg(feature = "std")]
        return DEPTH.get() >= REENTRY_MAX.into();
        #[cfg(not(feature = "std"))]
        return self.0 >= REENTRY_MAX;
    }
}
