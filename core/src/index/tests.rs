//! Where patterns are filed, and what a probe pays. Outcomes are the same wherever they are, so
//! the router's tests cannot see this.

use std::string::String;
use std::vec::Vec;

use super::anchor::{Class, Site};
use super::entry::Owner;
use super::table::Index;
use super::text::extra_chunks;
use crate::arena::{Blank, Budget, Id, MaybeId};
use crate::pattern::Pattern;

crate::inline_storage!(
    struct Roomy {
        waits: 1000,
    }
);

const OWNER: Owner = Owner { listener: Id::BLANK, queue: MaybeId::NONE };

fn file(index: &mut Index<Roomy>, pattern: Pattern<'_>) -> Class {
    let id = index.insert(pattern, OWNER, MaybeId::NONE, MaybeId::NONE, |_| true);
    index.entries[id].class
}

/// The matches that a probe finds, and the units that it spends.
fn probe(index: &mut Index<Roomy>, tag: &str) -> (usize, usize) {
    let (budget, mut matches) = (&mut Budget::new(100_000), 0);
    index.start_probe();
    while !index.finish_probe() {
        matches += usize::from(index.next_match(tag.as_bytes(), budget).is_some());
    }
    let left = core::iter::from_fn(|| (!budget.is_spent()).then(|| budget.spend(1))).count();
    (matches, 100_000 - left)
}

#[test]
fn a_pattern_by_itself_takes_its_longest_anchor_but_a_run_comes_last() {
    for (glob, class) in [
        ("job/7", Site::Whole.class()),
        ("job/*", Site::Prefix(4).class()),
        ("*/web", Site::Suffix(4).class()),
        ("j*/web", Site::Suffix(4).class()),
        ("job/*b", Site::Prefix(4).class()),
        ("jo*eb", Site::Prefix(2).class()),
        ("j*long_middle*", Site::Prefix(1).class()),
        ("j/ab/*", Site::Prefix(5).class()),
        ("*/r/*", Site::Segment.class()),
        ("*ret*", Site::Run(3).class()),
        ("*", Class::EVERYWHERE),
        ("[ab]?", Class::EVERYWHERE),
    ] {
        assert_eq!(file(&mut { Index::EMPTY }, Pattern::glob(glob)), class, "{glob}");
    }
}

/// Globs that differ, but have the same literal text as `glob`.
fn variants(glob: &str) -> impl Iterator<Item = String> {
    (1..).map(|stars| glob.replacen('*', &"*".repeat(stars + 1), 1))
}

#[test]
fn a_crowd_sends_patterns_to_their_other_anchors() {
    let classes = |glob, count| {
        let mut index = Index::<Roomy>::EMPTY;
        // The hash has a random part, and these anchors must not share a bucket.
        let bucket = |index: &Index<Roomy>, site, text| {
            index.bucket_index(index.hash(Site::class(site), text))
        };
        while [Site::Suffix(1), Site::Run(1)]
            .map(|site| bucket(&index, site, b"b"))
            .contains(&bucket(&index, Site::Prefix(3), b"job"))
        {
            index.seed += 1;
        }
        Vec::from_iter(
            variants(glob).take(count).map(|glob| file(&mut index, Pattern::glob(&glob))),
        )
    };
    let (prefix, suffix) = (Site::Prefix(3).class(), Site::Suffix(1).class());
    assert_eq!(classes("job*b", 4), [prefix, suffix, prefix, suffix]);
    assert_eq!(classes("job*b*", 10)[7..], [prefix, prefix, Site::Run(1).class()]);
    // A part of a whole affix would be met in every tag that the affix is.
    assert_eq!(classes("/a/b*c", 20).iter().filter(|&&it| it == Site::Segment.class()).count(), 0);
}

#[test]
fn a_short_chain_of_another_anchor_is_no_crowd_but_a_long_one_is() {
    let mut index = Index::EMPTY;
    let hash = index.hash(Site::Prefix(4).class(), b"job/");
    let mut neighbours = [hash.wrapping_add(1), hash.wrapping_sub(1)].into_iter();
    let other = neighbours.find(|&it| index.bucket_index(it) == index.bucket_index(hash)).unwrap();
    let crowds = Vec::from_iter(variants("job/*").take(8).map(|glob| {
        file(&mut index, Pattern::glob(&glob));
        (index.crowd(hash), index.crowd(other))
    }));
    assert_eq!([crowds[0], crowds[5], crowds[6], crowds[7]], [(1, 0), (6, 0), (7, 7), (8, 8)]);
}

#[test]
fn equal_patterns_are_no_crowd_and_are_verified_once() {
    let mut index = Index::EMPTY;
    (0..500).for_each(|_| _ = file(&mut index, Pattern::glob("job/?")));
    assert_eq!(index.crowd(index.hash(Site::Prefix(4).class(), b"job/")), 1);
    assert_eq!([probe(&mut index, "job/12"), probe(&mut index, "job/1")], [(0, 2), (500, 501)]);
}

#[test]
fn a_globs_plain_ends_are_compared_before_anything_is_paid_for_the_rest() {
    let mut index = Index::EMPTY;
    file(&mut index, Pattern::glob("head/*[0-9][0-9][0-9]*/tail"));
    let middle = "7".repeat(2048);
    assert_eq!(probe(&mut index, &std::format!("head/{middle}/tail")), (1, 2 + 17 * 2));
    assert_eq!(probe(&mut index, &std::format!("head/{middle}/nail")), (0, 2));
}

#[test]
fn an_anchor_that_a_tag_repeats_is_followed_once() {
    for (glob, tag) in [("*/a/*", "/a/b/a/a/"), ("*aa*", "aaaaaa")] {
        let mut index = Index::EMPTY;
        file(&mut index, Pattern::glob(glob));
        assert_eq!(probe(&mut index, tag).0, 1, "{glob}");
    }
}

#[test]
fn a_run_is_looked_for_once_at_each_place_that_it_fits() {
    let mut index = Index::EMPTY;
    file(&mut index, Pattern::glob("*ab*"));
    assert_eq!(probe(&mut index, "xxxxxx"), (0, 5));
}

#[test]
fn a_tag_with_another_byte_at_an_anchors_edge_is_not_hashed() {
    let mut index = Index::EMPTY;
    file(&mut index, Pattern::prefix("job/"));
    let before = (probe(&mut index, "jobs"), index.probe.hash);
    assert_eq!(before, ((0, 1), 0));
    assert!(probe(&mut index, "cob/").0 == 0 && index.probe.hash != 0);
}

#[test]
fn only_text_beyond_the_first_chunk_takes_more() {
    let len = crate::types::sizes::CHUNK_LEN;
    assert_eq!([0, len, len + 1, 2 * len, 2 * len + 1].map(extra_chunks), [0, 0, 1, 1, 2]);
}

/// The matches that a glance finds, and the units that it spends.
fn glance(index: &Index<Roomy>, tag: &str) -> (usize, usize) {
    let (budget, mut matches) = (&mut Budget::new(1000), 0);
    assert!(index.glance(tag.as_bytes(), budget, |_| {
        matches += 1;
        true
    }));
    let left = core::iter::from_fn(|| (!budget.is_spent()).then(|| budget.spend(1))).count();
    (matches, 1000 - left)
}

#[test]
fn a_glance_pays_nothing_for_a_pattern_that_is_alone_under_its_whole_text() {
    for (glob, other) in [("job/7", "job/8"), ("job/*", "cob/7"), ("*/7", "job.7")] {
        let mut index = Index::EMPTY;
        file(&mut index, Pattern::glob(glob));
        assert_eq!([glance(&index, "job/7"), glance(&index, other)], [(1, 0), (0, 0)], "{glob}");
    }
}

#[test]
fn nor_for_a_glob_whose_last_byte_is_not_the_tags() {
    let mut index = Index::EMPTY;
    file(&mut index, Pattern::glob("job/*/r"));
    let costs = ["job/7/r", "job/7/x", "job/7.r"].map(|tag| glance(&index, tag));
    assert_eq!(costs, [(1, 1), (0, 0), (0, 1)]);
}

#[test]
fn a_glance_looks_inside_a_tag_only_for_patterns_that_are_filed_there() {
    let mut index = Index::EMPTY;
    file(&mut index, Pattern::glob("*ab*"));
    assert_eq!([glance(&index, "xxxxxx"), glance(&index, "xxabxx")], [(0, 5), (1, 6)]);
    assert!(!index.glance(b"xxxxxx", &mut Budget::new(3), |_| true));
}

#[test]
fn a_probe_verifies_no_pattern_that_only_shares_a_bucket() {
    let mut index = Index::EMPTY;
    let id = index.insert(Pattern::glob("a*[x]*"), OWNER, MaybeId::NONE, MaybeId::NONE, |_| true);
    let tag = std::format!("a{}x", "-".repeat(2048));
    assert!(probe(&mut index, &tag).1 > 9);
    index.entries[id].hash ^= 1;
    assert_eq!([probe(&mut index, &tag), glance(&index, &tag)], [(0, 2), (0, 0)]);
}

#[test]
fn a_hash_depends_on_the_key_the_site_and_the_text() {
    let mut hashes = Vec::new();
    for seed in [0, 1, 1 << 32, 3 << 32 | 1] {
        let index = Index::<Roomy> { seed, ..Index::EMPTY };
        for (class, text) in [(1, &b"a"[..]), (2, b"a"), (1, b"b"), (1, b"a\0")] {
            hashes.push(index.hash(Class(class), text));
        }
        hashes.extend([Pattern::prefix("a"), Pattern::suffix("a")].map(|it| index.fingerprint(it)));
    }
    hashes.sort_unstable();
    hashes.dedup();
    // A device's key has 32 bits, so two of these keys are the same there.
    assert!(hashes.len() >= 18 && (hashes.len() == 24 || !cfg!(feature = "alloc")));
}

#[test]
fn a_crowd_of_whole_prefixes_is_no_crowd_to_try_one_by_one() {
    let mut index = Index::<Roomy>::EMPTY;
    let mut is_unanchored = |pattern| {
        let id = index.insert(pattern, OWNER, MaybeId::NONE, MaybeId::NONE, |_| false);
        index.entries[id].is_unanchored()
    };
    assert!(!(0..40).any(|_| is_unanchored(Pattern::prefix("job/"))));
    assert!(is_unanchored(Pattern::glob("job/?")));
}

#[test]
fn the_patterns_equal_to_one_that_is_refused_can_be_passed_over() {
    let mut index = Index::EMPTY;
    (0..9).for_each(|_| _ = file(&mut index, Pattern::glob("job/?")));
    assert!(!index.is_probing());
    index.start_probe();
    assert!(index.next_match(b"job/1", &mut Budget::endless()).is_some());
    index.pass_over_twins();
    assert!(index.next_match(b"job/1", &mut Budget::endless()).is_none());
}

#[test]
fn a_topic_is_filed_under_its_plain_levels() {
    let class = file(&mut { Index::EMPTY }, Pattern::topic("home/+/#").unwrap());
    assert_eq!(class, Site::Prefix(5).class());
}
