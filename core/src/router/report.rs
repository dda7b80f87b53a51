//! What a router says of its own use.

use super::key::ScopeId;
use crate::arena::Meter;
use crate::types::sizes::Count;
use crate::types::{Instant, Label, Limits, Pool, QueueStats};

/// How much of a [`Pool`](crate::Pool) is in use. It will gain no field, since devices send it as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Gauge {
    /// In use now.
    pub used: usize,
    /// The most that has ever been in use.
    pub peak: usize,
    /// The most that can be.
    pub capacity: usize,
}

impl Gauge {
    #[inline]
    pub(super) fn of_slots(pool: Pool, meter: Meter, limits: &Limits) -> Self {
        let [used, peak] = [meter.used as usize, meter.peak as usize];
        let unit = pool.slot_size();
        Self::of(pool, Meter { used: used * unit, peak: peak * unit }, limits)
    }

    #[inline]
    pub(super) fn of(pool: Pool, Meter { used, peak }: Meter<usize>, limits: &Limits) -> Self {
        Self { used, peak, capacity: limits.capacity(pool) }
    }
}

#[cfg(feature = "link")]
impl postcard_schema::Schema for Gauge {
    const SCHEMA: &'static postcard_schema::schema::NamedType = {
        use postcard_schema::schema::{DataModelType, NamedType, NamedValue};

        // That crate has no schema for `usize`, so this cannot be derived.
        const SIZE: &NamedType = &NamedType { name: "usize", ty: &DataModelType::Usize };
        const FIELDS: &[&NamedValue] = &[
            &NamedValue { name: "used", ty: SIZE },
            &NamedValue { name: "peak", ty: SIZE },
            &NamedValue { name: "capacity", ty: SIZE },
        ];
        &NamedType { name: "Gauge", ty: &DataModelType::Struct(FIELDS) }
    };
}

/// One scope or listener, as a walk over the router finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Occupant {
    /// The scope itself, or the one that owns the listener.
    pub scope: ScopeId,
    /// That scope's label.
    pub label: Label,
    /// What it is.
    pub kind: OccupantKind,
    /// Its share of [`Pool::Patterns`](crate::Pool::Patterns).
    pub patterns: usize,
    /// Its share of [`Pool::PatternBytes`](crate::Pool::PatternBytes).
    pub pattern_bytes: usize,
}

/// What an [`Occupant`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum OccupantKind {
    /// An open scope.
    Scope,
    /// Anything that takes a slot of [`Pool::Waits`](crate::Pool::Waits).
    #[non_exhaustive]
    Wait {
        /// When it began.
        since: Instant,
        /// The weight of the event that it has been given, if it has one.
        event_bytes: Option<usize>,
    },
    /// A subscription or a gather.
    Subscription(QueueStats),
    /// A timer.
    Timer,
}

/// How far a walk with [`Router::next_occupant`](crate::raw::Router::next_occupant) has come. A new walk starts from the default.
#[derive(Clone, Debug, Default)]
pub struct OccupantCursor {
    pub(super) scopes: Count,
    pub(super) listeners: Count,
    pub(super) is_finished: bool,
}

impl OccupantCursor {
    /// Whether the walk has seen every slot.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }
}
