//! A lock for data that lives beside a bus, of the kind that the target has.

#[cfg(feature = "std")]
pub(super) use super::lock::Lock as Guarded;

#[cfg(all(not(feature = "std"), feature = "critical-section"))]
pub(super) struct Guarded<T>(critical_section::Mutex<core::cell::RefCell<T>>);

#[cfg(all(not(feature = "std"), feature = "critical-section"))]
impl<T> Guarded<T> {
    pub(super) fn new(value: T) -> Self {
        Self(critical_section::Mutex::new(value.into()))
    }

    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        critical_section::with(|section| work(&mut self.0.borrow_ref_mut(section)))
    }
}

/// With neither feature there is nothing to lock with, so the data stays on one thread.
#[cfg(not(any(feature = "std", feature = "critical-section")))]
pub(super) struct Guarded<T>(core::cell::RefCell<T>);

#[cfg(not(any(feature = "std", feature = "critical-section")))]
impl<T> Guarded<T> {
    pub(super) fn new(value: T) -> Self {
        Self(value.into())
    }

    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.0.borrow_mut())
    }
}
