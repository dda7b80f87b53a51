//! The endpoints that are being served.

use core::any::TypeId;

use super::line::Line;
use crate::arena::{
    Blank, Chained, Chains, Filed, Filing, Id, MaybeId, Slots, Storage, ZeroOption,
};
use crate::router::mailbox::Mailbox;
use crate::types::sizes::Count;

/// What a server and its callers have to agree on.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub(crate) name: &'static str,
    pub(crate) hash: Count,
    pub(crate) types: TypeId,
}

/// It lives as long as its scope. It is filed by its name only for as long as it takes new calls.
pub(crate) struct EndpointSlot {
    pub(crate) signature: ZeroOption<Signature>,
    pub(crate) mailbox: ZeroOption<Mailbox>,
    filing: Filing,
    pub(crate) scope: Id,
    /// Its server's listener, until the server is dropped.
    pub(crate) server: MaybeId,
    /// The calls that have no slot yet, and those whose request is in theirs.
    pub(crate) waiting: Line,
    pub(crate) queued: Line,
    pub(crate) next: MaybeId,
}

impl Blank for EndpointSlot {
    const BLANK: Self = Self {
        signature: ZeroOption::None,
        mailbox: ZeroOption::None,
        filing: Filing::BLANK,
        scope: Id::BLANK,
        server: MaybeId::NONE,
        waiting: Line::EMPTY,
        queued: Line::EMPTY,
        next: MaybeId::NONE,
    };
}

impl Chained for EndpointSlot {
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.next
    }
}

impl Filed for EndpointSlot {
    #[inline]
    fn filing(&self) -> &Filing {
        &self.filing
    }

    fn filing_mut(&mut self) -> &mut Filing {
        &mut self.filing
    }
}

impl EndpointSlot {
    #[inline]
    pub(crate) fn mailbox(&mut self) -> &mut Mailbox {
        self.mailbox.get_mut().expect("an endpoint has its mailbox until it is retired")
    }
}

pub(crate) struct Endpoints<S: Storage> {
    pub(crate) slots: Slots<S::Endpoints<EndpointSlot>>,
    pub(crate) by_name: Chains<S::Endpoints<Count>>,
    /// Those whose scope has gone. Each keeps its slot until a step hands its mailbox over to be dropped.
    retired: MaybeId,
}

impl<S: Storage> Endpoints<S> {
    pub(crate) const EMPTY: Self =
        Self { slots: Slots::EMPTY, by_name: Chains::EMPTY, retired: MaybeId::NONE };

    #[inline]
    pub(crate) fn find(&self, wanted: &Signature) -> Option<Id> {
        let mut candidates = self.by_name.with_hash(self.slots.arena.as_ref(), wanted.hash);
        candidates.find(|&id| {
            let name = self.slots[id].signature.unwrap().name;
            core::ptr::eq(name, wanted.name) || name == wanted.name
        })
    }

    pub(crate) fn add(
        &mut self,
        signature: Signature,
        mailbox: Mailbox,
        scope: Id,
        server: Id,
    ) -> Id {
        let id = self.slots.insert(EndpointSlot {
            signature: ZeroOption::Some(signature),
            mailbox: ZeroOption::Some(mailbox),
            scope,
            server: server.some(),
            ..EndpointSlot::BLANK
        });
        self.by_name.file(self.slots.all_mut(), id, signature.hash);
        id
    }

    pub(crate) fn unfile(&mut self, id: Id) {
        self.by_name.unfile(self.slots.all_mut(), id);
    }

    #[cold]
    pub(crate) fn retire(&mut self, id: Id) {
        self.unfile(id);
        self.slots[id].next = core::mem::replace(&mut self.retired, id.some());
    }

    #[inline]
    pub(crate) fn has_retired(&self) -> bool {
        S::PARTS.endpoints && self.retired.is_some()
    }

    pub(crate) fn take_retired(&mut self) -> Option<Mailbox> {
        let id = self.retired.get()?;
        let slot = &mut self.slots[id];
        let mailbox = slot.mailbox.take();
        self.retired = slot.next;
        self.slots.remove(id);
        mailbox
    }
}
