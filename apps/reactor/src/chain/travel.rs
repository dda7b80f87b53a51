//! Chains that go from site to site.
//!
//! A chain's path travels with its events, so its depth holds everywhere. Its total is counted at
//! each site, under its root, which has to be remembered while the chain is away.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tagbus_service::lock;

use super::{Chain, Path, Root};

/// At least this many of the roots that came or went last are remembered, and at most twice that.
const ROOTS_REMEMBERED: usize = 5000;

/// A longer path travels with only its last rules.
const RULES_MAX: usize = 64;

/// With its site. No real one is longer.
const NAME_LEN_MAX: usize = 200;

pub(crate) struct Travels {
    /// `@` and this site's name.
    suffix: String,
    /// The recent roots, and the older.
    roots: Mutex<[HashMap<u64, Arc<Root>>; 2]>,
}

/// A cause, as other sites get it.
#[derive(Serialize, Deserialize)]
struct Written {
    id: String,
    root: String,
    depth: u32,
    rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cycle: Option<(usize, usize)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    barred: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    aside: bool,
}

impl Travels {
    pub(crate) fn new(site: &str) -> Self {
        Self { suffix: format!("@{site}"), roots: Mutex::default() }
    }

    pub(crate) fn write(&self, chain: &Chain) -> String {
        let Path { root, depth, rules, cycle, is_aside, .. } = &*chain.0;
        self.remember(root.id, || root.clone());
        let qualify = |names: &[Arc<str>]| {
            let with_site = |name: &Arc<str>| match name.contains('@') {
                true => name.to_string(),
                false => [name, &*self.suffix].concat(),
            };
            last_of(names).iter().map(with_site).collect()
        };
        let written = Written {
            id: format!("{:x}", root.id),
            root: root.tag.clone(),
            depth: *depth,
            rules: qualify(rules),
            cycle: cycle.as_ref().filter(|_| rules.len() <= RULES_MAX).map(|it| (it.start, it.end)),
            barred: qualify(&root.barred),
            aside: *is_aside,
        };
        serde_json::to_string(&written).expect("it has only text and numbers")
    }

    /// The chain of an event from another site. It has a total of its own until there is a cycle,
    /// since it may be one of any number of returns.
    pub(crate) fn read(&self, text: &str, limits: [u32; 2]) -> Option<Chain> {
        let Written { id, root, depth, rules, cycle, barred, aside } =
            serde_json::from_str(text).ok()?;
        if rules.iter().chain(&barred).any(|name| name.len() > NAME_LEN_MAX) {
            return None;
        }
        let unqualify = |names: &[String]| -> Vec<Arc<str>> {
            let local = |name: &String| name.strip_suffix(&self.suffix).unwrap_or(name).into();
            last_of(names).iter().map(local).collect()
        };
        let (id, rules) = (u64::from_str_radix(&id, 16).ok()?, unqualify(&rules));
        let root = self.remember(id, || Root::new(id, &root, limits, unqualify(&barred)));
        let cycle = cycle.map(|(start, end)| start..end);
        let cycle = cycle.filter(|cycle: &Range<usize>| rules.get(cycle.clone()).is_some());
        // A cycle that goes round elsewhere makes bystanders of this site's other rules.
        let elsewhere =
            rules[cycle.clone().unwrap_or_default()].iter().filter(|it| it.contains('@'));
        let mut state = lock(&root.state);
        if state.returning.len() < RULES_MAX {
            state.returning.extend(elsewhere.cloned());
        }
        drop(state);
        Some(Chain(Path { depth, rules, cycle, is_aside: aside, ..Path::at(root) }.into()).branch())
    }

    fn remember(&self, id: u64, make: impl FnOnce() -> Arc<Root>) -> Arc<Root> {
        let [recent, older] = &mut *lock(&self.roots);
        if recent.len() == ROOTS_REMEMBERED {
            std::mem::swap(recent, older);
            recent.clear();
        }
        recent.entry(id).or_insert_with(|| older.remove(&id).unwrap_or_else(make)).clone()
    }
}

fn last_of<T>(names: &[T]) -> &[T] {
    &names[names.len().saturating_sub(RULES_MAX)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: [u32; 2] = [8, 100];

    #[test]
    fn a_cause_is_spelt_with_its_sites() {
        let (east, west) = (Travels::new("east"), Travels::new("west"));
        let text = r#"{"id":"2a","root":"ping","depth":1,"rules":["there@east"]}"#;
        let at_west = west.read(text, LIMITS).unwrap().follow(&"back".into()).ok().unwrap();
        let text = west.write(&at_west);
        assert_eq!(
            text,
            r#"{"id":"2a","root":"ping","depth":2,"rules":["there@east","back@west"]}"#
        );
        assert_eq!(east.read(&text, LIMITS).unwrap().0.rules, ["there".into(), "back@west".into()]);
    }

    #[test]
    fn a_cause_that_makes_no_sense_harms_nothing() {
        let site = Travels::new("east");
        assert!(site.read("{}", LIMITS).is_none());
        let text = r#"{"id":"1","root":"","depth":4294967295,"rules":["a@east"],"cycle":[3,2]}"#;
        let stop = site.read(text, LIMITS).unwrap().follow(&"b".into()).err().unwrap().unwrap();
        assert_eq!((stop.limit, stop.rules.len()), ("max_depth", 2));
    }

    #[test]
    fn a_root_that_keeps_coming_outlives_any_number_of_others() {
        let site = Travels::new("east");
        let looping = Chain::begin("loop", LIMITS);
        let text = site.write(&looping);
        for _ in 0..10 {
            (0..ROOTS_REMEMBERED - 1).for_each(|_| _ = site.write(&Chain::begin("other", LIMITS)));
            assert!(Arc::ptr_eq(&site.read(&text, LIMITS).unwrap().0.root, &looping.0.root));
        }
        assert!(lock(&site.roots).iter().all(|roots| roots.len() <= ROOTS_REMEMBERED));
    }
}
