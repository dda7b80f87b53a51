//! What a bus has done in its whole life.

/// Totals since a bus began, which never go down. They come from [`Bus::counters`](crate::Bus::counters).
#[cfg(feature = "alloc")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Counters {
    /// Events that were accepted.
    pub published: u64,
    /// Events that a wait, a subscription or a gather has handed over. One with two readers counts twice.
    pub delivered: u64,
    /// Events that a subscription or a gather has lost, counted likewise.
    pub lost: u64,
    /// Waits, requests, calls, subscriptions and gathers that a deadline has ended.
    pub timed_out: u64,
}

/// One of those totals. Without `alloc` it takes neither room nor code.
#[derive(Clone, Copy)]
pub(crate) struct Total(#[cfg(feature = "alloc")] pub(crate) u64);

impl Total {
    pub(crate) const ZERO: Self = Self(
        #[cfg(feature = "alloc")]
        0,
    );

    #[inline]
    #[cfg_attr(not(feature = "alloc"), expect(unused_variables))]
    pub(crate) fn add(&mut self, amount: u64) {
        #[cfg(feature = "alloc")]
        {
            self.0 = self.0.wrapping_add(amount);
        }
    }
}
