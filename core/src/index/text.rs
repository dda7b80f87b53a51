//! The text of patterns, in chains of equal chunks.
//!
//! Any free chunk serves any pattern, so the arena cannot fragment.

use crate::slots::{Chained, Link, Slots};
use crate::storage::{Arena, Blank};
use crate::width::PATTERN_LEN_MAX;

pub(crate) const CHUNK_LEN: usize = 16;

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
pub(super) type Scratch = heapless::Vec<[u8; CHUNK_LEN], { PATTERN_LEN_MAX / CHUNK_LEN }>;

const _: () = assert!(PATTERN_LEN_MAX.is_multiple_of(CHUNK_LEN));

/// The last, partial chunk of `text`. It is filled out with the bytes before it where there
/// are enough, which keeps every copy and comparison a fixed size.
#[inline]
fn last_chunk(text: &[u8]) -> [u8; CHUNK_LEN] {
    text.last_chunk().copied().unwrap_or_else(|| {
        let mut chunk = [0; CHUNK_LEN];
        chunk[CHUNK_LEN - text.len()..].copy_from_slice(text);
        chunk
    })
}

impl<A: Arena<Item = Chunk>> Slots<A> {
    #[inline]
    pub(super) fn store(&mut self, text: &[u8]) -> Link {
        let (whole, partial) = text.as_chunks();
        let mut next = Link::NONE;
        if !partial.is_empty() {
            let bytes = last_chunk(text);
            next = self.insert(Chunk { bytes, next }).link();
        }
        for &bytes in whole.iter().rev() {
            next = self.insert(Chunk { bytes, next }).link();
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
        let mut whole = text.as_chunks().0.iter();
        while let Some(id) = next.get() {
            let chunk = &self[id];
            if chunk.bytes != whole.next().copied().unwrap_or_else(|| last_chunk(text)) {
                return false;
            }
            next = chunk.next;
        }
        true
    }

    pub(super) fn load<'a>(
        &self,
        mut next: Link,
        len: usize,
        scratch: &'a mut Scratch,
    ) -> &'a [u8] {
        while let Some(id) = next.get() {
            // No stored pattern is longer than the scratch.
            _ = scratch.push(self[id].bytes);
            next = self[id].next;
        }
        if let Some(last) = scratch.last_mut() {
            last.copy_within(len.next_multiple_of(CHUNK_LEN) - len.., 0);
        }
        &scratch.as_flattened()[..len]
    }
}
