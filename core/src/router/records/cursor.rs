//! How far an event, or a published gap, has got on its way to the listeners.

use crate::arena::MaybeId;
use crate::router::deferred::Deferred;
use crate::store::Missed;
use crate::types::Instant;
use crate::types::sizes::Count;

/// What the fan-out knows of its current event, beside the index's probe.
pub(crate) struct Cursor {
    /// A listener that the event has matched, and that is to get it once there is room.
    pub(crate) offered_to: MaybeId,
    /// A subscription that is not to get it.
    pub(crate) skipped: MaybeId,
    /// A wait that is to end if nobody gets it. The first delivery clears this.
    pub(crate) asker: MaybeId,
}

impl Cursor {
    pub(crate) const IDLE: Self =
        Self { offered_to: MaybeId::NONE, skipped: MaybeId::NONE, asker: MaybeId::NONE };
}

/// A gap that is being put into one queue after another, by a router `R`.
#[repr(Rust, packed(4))]
pub(crate) struct Spreading<R, E> {
    pub(crate) missed: Missed,
    /// The router's time when the gap was accepted.
    pub(crate) at: Instant,
    /// The queues below this have yet to get it.
    pub(crate) queues_left: Count,
    /// Goes on with the next queue, and is `None` while there is no gap. Through this, only
    /// firmware that publishes gaps links the code for them.
    pub(crate) resume: Option<Resume<R, E>>,
}

type Resume<R, E> = fn(&mut R, &mut Deferred<E>) -> usize;

impl<R, E> Spreading<R, E> {
    pub(crate) const IDLE: Self =
        Self { missed: Missed::NOTHING, at: Instant::ZERO, queues_left: 0, resume: None };

    #[inline]
    pub(crate) fn is_under_way(&self) -> bool {
        { self.resume }.is_some()
    }
}
