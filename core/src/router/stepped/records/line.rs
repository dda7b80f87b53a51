//! A line of tickets or waiters: a ring through their listeners, in the order of their turns.

use super::listener::{Listener, Role};
use crate::arena::{Id, MaybeId};

#[derive(Clone, Copy)]
pub(crate) struct Line {
    pub(crate) first: MaybeId,
}

impl Line {
    pub(crate) const EMPTY: Self = Self { first: MaybeId::NONE };

    /// Puts a ring at the back. A listener that is in no line is a ring by itself.
    #[inline]
    pub(crate) fn append(&mut self, listeners: &mut [Listener], ring: Id) {
        match self.first.get() {
            Some(first) => splice(listeners, first, ring),
            None => self.first = ring.some(),
        }
    }

    /// Takes `id` out of its ring. The line changes only if that was its first.
    #[inline]
    pub(crate) fn remove(&mut self, listeners: &mut [Listener], id: Id) {
        let [prev, next] = neighbours(listeners, id).map(|it| core::mem::replace(it, id));
        if next != id {
            connect(listeners, prev, next);
        }
        if self.first == id.some() {
            self.first = if next == id { MaybeId::NONE } else { next.some() };
        }
    }
}

/// Puts the ring that starts with `first` just before `behind`.
pub(crate) fn splice(listeners: &mut [Listener], behind: Id, first: Id) {
    let [ahead, last] = [behind, first].map(|id| *neighbours(listeners, id)[0]);
    connect(listeners, ahead, first);
    connect(listeners, last, behind);
}

fn connect(listeners: &mut [Listener], ahead: Id, behind: Id) {
    *neighbours(listeners, ahead)[1] = behind;
    *neighbours(listeners, behind)[0] = ahead;
}

#[inline]
fn neighbours(listeners: &mut [Listener], id: Id) -> [&mut Id; 2] {
    match &mut listeners[id.index()].role {
        Role::Ticket { prev, next, .. } | Role::Waiter { prev, next, .. } => [prev, next],
        _ => panic!("only tickets and waiters stand in a line"),
    }
}
