//! Keeps a panic in one user's code from reaching whoever happens to run it.

/// Runs `user_code`. With `std`, a panic gives `None`, after the panic hook has reported it.
#[inline]
pub(crate) fn catch_panic<R>(user_code: impl FnOnce() -> R) -> Option<R> {
    #[cfg(feature = "std")]
    return std::panic::catch_unwind(core::panic::AssertUnwindSafe(user_code)).ok();
    #[cfg(not(feature = "std"))]
    Some(user_code())
}
