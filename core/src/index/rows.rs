//! A few patterns in a plain table, which each tag is tried against from top to bottom.
//!
//! Listeners with the same short pattern share its row, so it is tried once for them all.

use super::text::{Chunk, Scratch, extra_chunks};
use crate::arena::{Arena, Blank, Id, Meter, SlotSet, Slots, Storage};
use crate::pattern::{Kind, Pattern, Searches};
use crate::types::sizes::TextLen;

pub(crate) struct Row {
    /// The listeners that have the pattern. There are none while the row is vacant.
    owners: SlotSet,
    kind: Kind,
    len: TextLen,
    text: Chunk,
}

impl Blank for Row {
    const BLANK: Self =
        Self { owners: SlotSet::EMPTY, kind: Kind::Exact, len: 0, text: Chunk::BLANK };
}

pub(crate) struct Rows<S: Storage> {
    /// A row counts once for each of its owners.
    pub(crate) meter: Meter,
    searches: Searches,
    rows: S::Patterns<Row>,
    pub(crate) chunks: Slots<S::Chunks<Chunk>>,
}

impl<S: Storage> Rows<S> {
    pub(crate) const EMPTY: Self = Self {
        meter: Meter::ZERO,
        searches: Searches::NONE,
        rows: Arena::EMPTY,
        chunks: Slots::EMPTY,
    };

    /// The caller has checked the pattern's length, and that there is room.
    pub(crate) fn insert(&mut self, pattern: Pattern<'_>, owner: Id) {
        let (text, mut vacant) = (pattern.text.as_bytes(), None);
        self.searches.keep(pattern.kind, pattern.search);
        self.meter.add(1);
        for row in self.rows.as_mut() {
            if row.owners.is_empty() {
                vacant = Some(row);
            } else if row.kind == pattern.kind
                && !row.owners.has(owner)
                && row.text.whole(row.len.into()) == Some(text)
            {
                return row.owners |= SlotSet::of(owner);
            }
        }
        if let Some(row) = vacant {
            (row.owners, row.kind, row.len) =
                (SlotSet::of(owner), pattern.kind, text.len() as TextLen);
            self.chunks.store(&mut row.text, text);
        }
    }

    /// Those of `listeners` that have a pattern that matches `tag`.
    pub(crate) fn matching(&self, tag: &str, listeners: SlotSet) -> SlotSet {
        let mut found = SlotSet::EMPTY;
        for row in self.rows.as_ref() {
            if !(row.owners & listeners).is_empty() && self.matches(row, tag.as_bytes()) {
                found |= row.owners;
            }
        }
        found & listeners
    }

    #[inline]
    fn matches(&self, row: &Row, tag: &[u8]) -> bool {
        let search = |text: &[u8], tag: &[u8]| self.searches.run(row.kind, text, tag, true);
        row.kind.matches(
            self.chunks.read(&row.text, row.len.into(), &mut Scratch::new()),
            tag,
            search,
        )
    }

    pub(crate) fn remove_all_of(&mut self, listeners: SlotSet) {
        (0..self.rows.as_ref().len()).for_each(|row| self.remove_from(row, listeners));
    }

    /// Removes every copy of a listener's pattern.
    pub(crate) fn remove(&mut self, pattern: Pattern<'_>, owner: Id) {
        while let Some(row) = self.find(pattern, owner) {
            self.remove_from(row, SlotSet::of(owner));
        }
    }

    #[inline]
    fn remove_from(&mut self, row: usize, listeners: SlotSet) {
        let row = &mut self.rows.as_mut()[row];
        for _ in row.owners & listeners {
            self.meter.used -= 1;
            // A row that has further chunks has one owner.
            self.chunks.free(&row.text);
        }
        row.owners = row.owners - listeners;
    }

    pub(crate) fn find(&self, pattern: Pattern<'_>, owner: Id) -> Option<usize> {
        // No row has a regex, since that would take a filter's slot.
        let wanted = Some(pattern.text.as_bytes()).filter(|_| pattern.as_regex().is_none())?;
        self.rows.as_ref().iter().position(|row| {
            row.owners.has(owner)
                && row.kind == pattern.kind
                && self.chunks.read(&row.text, row.len.into(), &mut Scratch::new()) == wanted
        })
    }

    /// How many patterns and how many further chunks these listeners have.
    pub(crate) fn share_of(&self, listeners: SlotSet) -> (usize, usize) {
        self.rows.as_ref().iter().fold((0, 0), |(patterns, chunks), row| {
            let owners = (row.owners & listeners).count();
            (patterns + owners, chunks + owners * extra_chunks(row.len.into()))
        })
    }
}
