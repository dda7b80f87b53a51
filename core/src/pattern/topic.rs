//! MQTT 5's topic filters (section 4.7 of that standard), over the bytes of valid UTF-8.
//!
//! Every function but `check` is for a filter that has passed it, in which a wildcard is a whole
//! level and `#` is the last.

use super::error::PatternError;
use super::glob::Literal;

/// Returns whether the filter has a wildcard.
pub(super) const fn check(filter: &[u8]) -> Result<bool, PatternError> {
    if filter.is_empty() {
        return Err(PatternError::EmptyTopic);
    }
    let (mut offset, mut has_wildcard) = (0, false);
    while offset < filter.len() {
        if matches!(filter[offset], b'+' | b'#') {
            let starts_level = offset == 0 || filter[offset - 1] == b'/';
            let is_last = offset + 1 == filter.len();
            let ends_level = is_last || (filter[offset] == b'+' && filter[offset + 1] == b'/');
            if !(starts_level && ends_level) {
                return Err(PatternError::MisplacedWildcard { offset });
            }
            has_wildcard = true;
        }
        offset += 1;
    }
    Ok(has_wildcard)
}

/// `is_start` is false if text that both begin with has been cut off.
pub(super) fn matches(mut filter: &[u8], mut tag: &[u8], is_start: bool) -> bool {
    if let (true, [b'+' | b'#', ..], [b'$', ..]) = (is_start, filter, tag) {
        return false;
    }
    loop {
        match (filter, tag) {
            ([b'#', ..], _) | ([] | [b'/', b'#'], []) => return true,
            ([b'+', rest @ ..], _) => {
                let level_len = tag.iter().position(|&byte| byte == b'/').unwrap_or(tag.len());
                (filter, tag) = (rest, &tag[level_len..]);
            }
            ([wanted, rest @ ..], [found, after @ ..]) if wanted == found => {
                (filter, tag) = (rest, after);
            }
            _ => return false,
        }
    }
}

pub(super) fn literals<'a>(filter: &'a [u8], mut visit: impl FnMut(Literal<'a>)) {
    // `a/#` also matches `a`, which lacks that slash.
    let before_rest = filter.strip_suffix(b"/#").or(filter.strip_suffix(b"#"));
    let mut pieces = before_rest.unwrap_or(filter).split(|&byte| byte == b'+').peekable();
    let mut starts_tag = true;
    while let Some(bytes) = pieces.next() {
        if !bytes.is_empty() {
            let ends_tag = before_rest.is_none() && pieces.peek().is_none();
            visit(Literal { bytes, starts_tag, ends_tag });
        }
        starts_tag = false;
    }
}

/// Whether it has no literal text, and yet rejects more than the tags that start with `$`.
pub(super) fn is_unanchored(filter: &[u8]) -> bool {
    matches!(filter, b"+" | b"+/#" | b"/#")
}

/// What each wildcard stands for, in a tag that matches.
pub(super) fn captures<'t>(filter: &str, tag: &'t str) -> impl Iterator<Item = &'t str> {
    let mut unread = tag;
    filter.split('/').filter_map(move |level| {
        let (value, rest) = unread.split_once('/').unwrap_or((unread, ""));
        let all = core::mem::replace(&mut unread, rest);
        match level {
            "+" => Some(value),
            "#" => Some(all),
            _ => None,
        }
    })
}
