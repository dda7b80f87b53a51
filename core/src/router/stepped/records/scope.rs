//! A scope, as the router keeps it.

use crate::arena::{Blank, Chained, MaybeId, Neighbours, Serial, ZeroOption};
use crate::types::{Instant, Label};

pub(crate) struct ScopeSlot {
    pub(crate) serial: Serial,
    /// The earliest of its own deadline and those around it. It caps its listeners' deadlines.
    pub(crate) deadline: Instant,
    pub(crate) label: ZeroOption<Label>,
    pub(crate) parent: MaybeId,
    pub(crate) children: MaybeId,
    /// Its place among its parent's children, which it keeps until it is freed.
    pub(crate) siblings: Neighbours,
    /// Its place among the closed scopes, once it is one.
    pub(crate) closing: Neighbours,
    pub(crate) listeners: MaybeId,
    /// The account of the nearest scope that has a quota, from this one outwards.
    pub(crate) account: MaybeId,
    /// The endpoint whose server and calls are in it.
    pub(crate) endpoint: MaybeId,
    pub(crate) depth: u8,
    pub(crate) is_closed: bool,
    pub(crate) is_draining: bool,
    /// It has no handle, and is freed along with the last thing in it.
    pub(crate) is_detached: bool,
}

impl Blank for ScopeSlot {
    const BLANK: Self = Self {
        serial: Serial::VACANT,
        deadline: Instant::ZERO,
        label: ZeroOption::None,
        parent: MaybeId::NONE,
        children: MaybeId::NONE,
        siblings: Neighbours::NONE,
        closing: Neighbours::NONE,
        listeners: MaybeId::NONE,
        account: MaybeId::NONE,
        endpoint: MaybeId::NONE,
        depth: 0,
        is_closed: false,
        is_draining: false,
        is_detached: false,
    };
}

impl ScopeSlot {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.listeners.is_some() && !self.children.is_some()
    }
}

impl Chained for ScopeSlot {
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.siblings.next
    }
}
