//! A sorted list of minions, without an allocation for each.

use serde::{Serialize, Serializer};

/// A sorted list of minions.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Names {
    text: String,
    ends: Vec<usize>,
}

impl Names {
    pub(super) fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let mut names = Vec::from_iter(names);
        names.sort_unstable();
        let mut text = String::with_capacity(names.iter().map(|name| name.len()).sum());
        let push = |name| {
            text.push_str(name);
            text.len()
        };
        let ends = names.into_iter().map(push).collect();
        Self { text, ends }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The names, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.text[std::mem::replace(&mut start, end)..end])
    }
}

impl Serialize for Names {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl std::fmt::Debug for Names {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
