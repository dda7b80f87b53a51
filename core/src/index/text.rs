//! The text of patterns, in chains of equal chunks.
//!
//! Any free chunk serves any pattern, so the arena cannot fragment.

use crate::slots::{Chained, Link, Slots};
use crate::storage::{Arena, Blank};
use crate::width::{CHUNK_LEN, PATTERN_LEN_MAX};

pub(crate) struct Chunk {
    bytes: [u8; CHUNK_LEN],
    next: Link,
}

impl Blank for Chunk {
    const BLANK: Self = Self { bytes: [0; CHUNK_LEN], next: Link::NONE };
}

impl Chained for Chunk {
    #[inline]
    fn next_mut(&mut self) -> &mut Link {
        &mut self.next
    }
}

/// Room to lay a pattern out in one piece.
pub(super) type Scratch = heapless::Vec<[u8; CHUNK_LEN], { PATTERN_LEN_MAX.div_ceil(CHUNK_LEN) }>;

impl<A: Arena<Item = Chunk>> Slots<A> {
    #[inline]
    pub(super) fn store(&mut self, text: &[u8]) -> Link {
        let mut next = Link::NONE;
        let mut rest = text;
        // From the end, so that each chunk knows the one after it.
        while !rest.is_empty() {
            let start =
                if rest.len() <= CHUNK_LEN { 0 } else { (rest.len() - 1) / CHUNK_LEN * CHUNK_LEN };
            let (id, chunk) = self.claim();
            chunk.bytes[..rest.len() - start].copy_from_slice(&rest[start..]);
            chunk.next = core::mem::replace(&mut next, id.link());
            rest = &rest[..start];
        }
        next
    }

    #[inline]
    pub(super) fn free(&mut self, mut next: Link) {
        while let Some(id) = next.get() {
            next = self[id].next;
            self.remove(id);
        }
    }

    /// Compares a chain with text of the length that was stored in it.
    #[inline]
    pub(super) fn equals(&self, mut next: Link, text: &[u8]) -> bool {
        text.chunks(CHUNK_LEN).all(|piece| {
            next.get().is_some_and(|id| {
                next = self[id].next;
                self[id].bytes.starts_with(piece)
            })
        })
    }

    /// The text in one piece, which takes a copy only if it has several chunks.
    #[inline]
    pub(super) fn load<'a>(
        &'a self,
        mut next: Link,
        len: usize,
        scratch: &'a mut Scratch,
    ) -> &'a [u8] {
        if let Some(text) = next.get().and_then(|id| self[id].bytes.get(..len)) {
            return text;
        }
        while let Some(id) = next.get() {
            // No stored pattern is longer than the scratch.
            _ = scratch.push(self[id].bytes);
            next = self[id].next;
        }
        &scratch.as_flattened()[..len]
    }
}
