//! How far an event, a published gap or a change to a scope has got on its way to the listeners.

use crate::arena::{Blank, Id, MaybeId, Serial};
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

/// A scope whose deadline has moved or that has begun to drain, and how far that has got inside it.
#[derive(Clone, Copy)]
pub(crate) struct Sweep {
    /// Its serial is vacant while there is no sweep.
    pub(crate) root: Visited,
    pub(crate) scope: Visited,
    /// The next of that scope's listeners.
    pub(crate) listener: MaybeId,
}

/// A scope that may be freed between two steps.
#[derive(Clone, Copy)]
pub(crate) struct Visited(pub(crate) Id, pub(crate) Serial);

impl Blank for Sweep {
    const BLANK: Self = {
        let nowhere = Visited(Id(0), Serial::VACANT);
        Self { root: nowhere, scope: nowhere, listener: MaybeId::NONE }
    };
}

/// A gap that is being put into one queue after another by a router `R`, or a [`Sweep`].
#[repr(Rust, packed(4))]
pub(crate) struct Spreading<R, E> {
    pub(crate) missed: Missed,
    /// The router's time when it began.
    pub(crate) at: Instant,
    /// The queues below this have yet to get it.
    pub(crate) queues_left: Count,
    /// Makes the next move, and is `None` while there is neither. Through this, only firmware that
    /// uses them links their code.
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
