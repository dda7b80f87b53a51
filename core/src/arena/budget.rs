//! The allowance of work for one step.

/// What is left of a step's allowance. One unit is about one slot touched.
pub(crate) struct Budget(isize);

impl Budget {
    #[inline]
    pub(crate) fn new(units: usize) -> Self {
        Self(units as isize)
    }

    #[inline]
    pub(crate) fn endless() -> Self {
        Self(isize::MAX)
    }

    #[inline]
    pub(crate) fn spend(&mut self, units: usize) {
        self.0 = self.0.wrapping_sub_unsigned(units);
    }

    #[inline]
    pub(crate) fn is_spent(&self) -> bool {
        self.0 <= 0
    }
}
