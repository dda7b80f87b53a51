//! Checks the index's chains, counts and text.

use std::collections::BTreeSet;
use std::vec::Vec;

use super::Index;
use super::anchor::{Census, Site};
use crate::list;
use crate::slots::{Id, Link};
use crate::storage::{Blank, Storage};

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
        let (mut filed, mut census) = (chain(self.everywhere), Census::BLANK);
        assert!(filed.iter().all(|&id| !self.entries[id].class.has_site()));
        for (index, &head) in self.buckets.as_ref().iter().enumerate() {
            let members = chain(Link(head));
            let partial =
                members.iter().filter(|&&id| self.entries[id].class != Site::Whole.class());
            assert_eq!(partial.count(), self.crowds.as_ref()[index] as usize, "a crowd");
            for entry in members.iter().map(|&id| &self.entries[id]) {
                assert_eq!(self.bucket_index(entry.hash), index);
                census.add(entry.class, 0);
            }
            filed.extend(members);
        }
        for kept in self.census.as_ref() {
            assert_eq!((kept.in_use, kept.counts), (census.in_use, census.counts), "the census");
        }
        assert!(
            self.probe.next.get().is_none_or(|id| filed.contains(&id)),
            "the probe is on an unfiled pattern"
        );
        (stored, filed)
    }
}
