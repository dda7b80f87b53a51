//! How far a listener has come.

use core::task::Poll;

use crate::types::Ended;

/// Open, served or ended. It takes one byte, where [`Ended`] takes a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct State(u8);

impl State {
    const REASONS: [Ended; 14] = [
        Ended::TimedOut,
        Ended::ScopeTimedOut,
        Ended::Closed,
        Ended::Shutdown,
        Ended::DriverGone,
        Ended::Overflowed,
        Ended::FilterPanicked,
        Ended::Unheard,
        Ended::Unanswered,
        Ended::Drained,
        Ended::WrongTypes,
        Ended::PeerRestarted,
        Ended::PeerFull,
        Ended::TooLarge,
    ];
    pub(crate) const OPEN: Self = Self(u8::MAX);
    /// It has what it was waiting for.
    pub(crate) const SERVED: Self = Self(u8::MAX - 1);

    /// The reason's place in [`Self::REASONS`].
    #[inline]
    pub(crate) const fn ended(reason: Ended) -> Self {
        Self(match reason {
            Ended::TimedOut => 0,
            Ended::ScopeTimedOut => 1,
            Ended::Closed => 2,
            Ended::Shutdown => 3,
            Ended::DriverGone => 4,
            Ended::Overflowed => 5,
            Ended::FilterPanicked => 6,
            Ended::Unheard => 7,
            Ended::Unanswered => 8,
            Ended::Drained => 9,
            Ended::WrongTypes => 10,
            Ended::PeerRestarted => 11,
            Ended::PeerFull => 12,
            Ended::TooLarge => 13,
        })
    }

    /// Why it has ended, unless it is open or has been served.
    #[inline]
    pub(crate) fn reason(self) -> Option<Ended> {
        Self::REASONS.get(usize::from(self.0)).copied()
    }

    /// Whether a timer in this state has fired, or why it never will.
    #[inline]
    pub(crate) fn of_timer(self) -> Poll<Result<(), Ended>> {
        match self.reason() {
            None => Poll::Pending,
            Some(Ended::TimedOut) => Poll::Ready(Ok(())),
            Some(reason) => Poll::Ready(Err(reason)),
        }
    }
}
