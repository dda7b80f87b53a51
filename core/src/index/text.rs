//! The text of patterns: a first chunk in the pattern's own slot, and a chain for any more.
//!
//! Any free chunk serves any pattern, so the arena cannot fragment.

use crate::arena::{Arena, Blank, Chained, MaybeId, Slots};
use crate::types::Words;
use crate::types::sizes::{CHUNK_LEN, PATTERN_LEN_MAX};

/// The chunks that a text of `len` bytes takes beyond its first.
#[inline]
pub(crate) fn extra_chunks(len: usize) -> usize {
    if len <= CHUNK_LEN { 0 } else { (len - 1) / CHUNK_LEN }
}

pub(super) type Scratch = heapless::Vec<[u8; CHUNK_LEN], { PATTERN_LEN_MAX.div_ceil(CHUNK_LEN) }>;

pub(crate) struct Chunk {
    bytes: [u8; CHUNK_LEN],
    pub(super) next: MaybeId,
}

impl Blank for Chunk {
    const BLANK: Self = Self { bytes: [0; CHUNK_LEN], next: MaybeId::NONE };
}

impl Chained for Chunk {
    #[inline]
    fn next_mut(&mut self) -> &mut MaybeId {
        &mut self.next
    }
}

impl Chunk {
    /// The text that starts here, if it also ends here.
    #[inline]
    pub(super) fn whole(&self, len: usize) -> Option<&[u8]> {
        self.bytes.get(..len)
    }
}

impl<A: Arena<Item = Chunk>> Slots<A> {
    #[inline]
    pub(super) fn store(&mut self, first: &mut Chunk, text: &[u8]) {
        let (start, rest) = text.split_at(text.len().min(CHUNK_LEN));
        Words::copy(start, &mut first.bytes[..start.len()]);
        first.next = if rest.is_empty() { MaybeId::NONE } else { self.store_chain(rest) };
    }

    fn store_chain(&mut self, text: &[u8]) -> MaybeId {
        let (mut first, mut last) = (MaybeId::NONE, MaybeId::NONE);
        for piece in text.chunks(CHUNK_LEN) {
            let (id, chunk) = self.occupy();
            chunk.bytes[..piece.len()].copy_from_slice(piece);
            chunk.next = MaybeId::NONE;
            *self.at_mut(last).map_or(&mut first, |last| &mut last.next) = id.some();
            last = id.some();
        }
        first
    }

    /// Frees the chain behind a first chunk. Returns its length.
    #[inline]
    pub(super) fn free(&mut self, first: &Chunk) -> usize {
        let (mut next, mut len) = (first.next, 0);
        while let Some(id) = next.get() {
            next = self[id].next;
            self.remove(id);
            len += 1;
        }
        len
    }

    /// A text in one piece. A long one is laid out in `scratch`.
    #[inline]
    pub(super) fn read<'a>(
        &self,
        first: &'a Chunk,
        len: usize,
        scratch: &'a mut Scratch,
    ) -> &'a [u8] {
        match first.whole(len) {
            Some(text) => text,
            // Storage with no chunks has no longer text, and is spared the code.
            None if self.arena.as_ref().is_empty() => &[],
            None => self.lay_out(first, len, scratch),
        }
    }

    /// Lends a text to `read`, laid out in one piece. Not inlined, so that only its callers
    /// pay for that stack.
    #[inline(never)]
    pub(super) fn load(
        &self,
        first: &Chunk,
        len: usize,
        read: &mut dyn FnMut(&[u8]) -> bool,
    ) -> bool {
        read(self.lay_out(first, len, &mut Scratch::new()))
    }

    #[inline]
    fn lay_out<'a>(&self, first: &Chunk, len: usize, scratch: &'a mut Scratch) -> &'a [u8] {
        scratch.clear();
        let mut next = Some(first);
        while let Some(chunk) = next {
            // No stored pattern is longer than the scratch.
            _ = scratch.push(chunk.bytes);
            next = self.at(chunk.next);
        }
        &scratch.as_flattened()[..len]
    }
}
