//! Checks the index's chains, counts and text.

use std::collections::BTreeSet;
use std::vec::Vec;

use super::anchor::{Site, Totals};
use super::entry::Flags;
use super::table::Index;
use crate::arena::{Blank, Id, MaybeId, Storage, list};
use crate::types::sizes::Count;

impl<S: Storage> Index<S> {
    /// The stored patterns, and those of them that are filed.
    pub(crate) fn audit(&mut self) -> (BTreeSet<Id>, Vec<Id>) {
        let (stored, mut chunks) = (self.entries.audit(), self.chunks.audit());
        for &id in &stored {
            let mut next = self.entries[id].text.next;
            for _ in 0..self.entries[id].chunks() {
                let chunk = next.get().expect("a pattern has all its chunks");
                assert!(chunks.remove(&chunk), "a chunk is free, or shared");
                next = self.chunks[chunk].next;
            }
            assert!(!next.is_some(), "a pattern has a chunk too many");
        }
        assert!(chunks.is_empty(), "leaked chunks");

        let chain = |head| list::audit(head, |id| self.entries[id].chain);
        let (mut filed, mut totals) = (chain(self.everywhere), Totals::BLANK);
        assert!(filed.iter().all(|&id| !self.entries[id].class.has_site()));
        for (index, &head) in self.buckets.as_ref().iter().enumerate() {
            let members = chain(MaybeId(head));
            let is_twin = |&id: &Id| self.entries[id].flags.has(Flags::TWIN_BEFORE);
            let mut crowd = 0;
            for run in members.chunk_by(|_, next| is_twin(next)) {
                let (first, last) = (run[0], run[run.len() - 1]);
                assert!(!is_twin(&first) && self.after_run(first) == self.entries[last].chain.next);
                let has_next = |id: Id| self.entries[id].flags.has(Flags::TWIN_AFTER);
                assert!(run.iter().all(|&id| has_next(id) == (id != last)), "a run of twins");
                assert!(first == last || self.far_ends.as_ref()[last.index()] == first.0);
                crowd += Count::from(self.entries[first].class != Site::Whole.class());
            }
            assert_eq!(crowd, self.crowds.as_ref()[index], "a crowd");
            for entry in members.iter().map(|&id| &self.entries[id]) {
                assert_eq!(self.bucket_index(entry.hash), index);
                totals.add(entry.class, 0);
            }
            filed.extend(members);
        }
        for kept in self.totals.as_ref() {
            assert_eq!((kept.in_use, kept.counts), (totals.in_use, totals.counts), "the totals");
        }
        assert!(
            self.probe.next.get().is_none_or(|id| filed.contains(&id)),
            "the probe is on an unfiled pattern"
        );
        (stored, filed)
    }
}
