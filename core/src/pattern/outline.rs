//! The glob that a regex is indexed by: the text that all its matches have, with `*` for the rest.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;

use regex_syntax::hir::literal::{ExtractKind, Extractor};
use regex_syntax::hir::{Hir, HirKind, Look};

use super::glob::Escaped;
use crate::types::head_of;
use crate::types::sizes::PATTERN_LEN_MAX;

/// A glob that matches every tag that `hir` does.
pub(super) fn outline(hir: &Hir) -> String {
    let mut parts = Vec::new();
    flatten(hir, &mut parts);
    let is_start = |part: &&Hir| matches!(part.kind(), HirKind::Look(Look::Start));
    let is_end = |part: &&Hir| matches!(part.kind(), HirKind::Look(Look::End));

    let mut glob = String::new();
    if !parts.first().is_some_and(is_start) {
        push_star(&mut glob);
    }
    for part in &parts {
        match part.kind() {
            HirKind::Look(_) | HirKind::Empty => {}
            HirKind::Literal(literal) => match str::from_utf8(&literal.0) {
                Ok(text) => _ = write!(glob, "{}", Escaped(text)),
                Err(_) => push_star(&mut glob),
            },
            HirKind::Alternation(_) => {
                let (start, end) = shared_ends(part);
                _ = write!(glob, "{}", Escaped(&start));
                push_star(&mut glob);
                _ = write!(glob, "{}", Escaped(&end));
            }
            _ => push_star(&mut glob),
        }
    }
    if !parts.last().is_some_and(is_end) {
        push_star(&mut glob);
    }
    if glob.len() > PATTERN_LEN_MAX {
        let plain = glob.find(['*', '[']).unwrap_or(glob.len());
        glob.truncate(head_of(&glob[..plain], PATTERN_LEN_MAX - 1).len());
        glob.push('*');
    }
    glob
}

fn push_star(glob: &mut String) {
    if !glob.ends_with('*') {
        glob.push('*');
    }
}

fn flatten<'a>(hir: &'a Hir, parts: &mut Vec<&'a Hir>) {
    match hir.kind() {
        HirKind::Concat(items) => items.iter().for_each(|item| flatten(item, parts)),
        HirKind::Capture(group) => flatten(&group.sub, parts),
        _ => parts.push(hir),
    }
}

/// The text that all of the alternatives start with, and the text that they all end with.
fn shared_ends(alternatives: &Hir) -> (String, String) {
    let literals = |kind| Extractor::new().kind(kind).extract(alternatives);
    let (starts, ends) = (literals(ExtractKind::Prefix), literals(ExtractKind::Suffix));
    let end = ends.longest_common_suffix().unwrap_or_default();
    // In the shortest alternative, the two must not overlap.
    let room = alternatives.properties().minimum_len().unwrap_or(0).saturating_sub(end.len());
    let start = starts.longest_common_prefix().unwrap_or_default();
    // Either may have been cut in the middle of a character.
    let whole = |bytes: &[u8]| bytes.utf8_chunks().map(|chunk| chunk.valid()).collect();
    (whole(&start[..start.len().min(room)]), whole(end))
}
