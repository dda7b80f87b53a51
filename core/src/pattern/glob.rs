//! Python's `fnmatchcase`, over the bytes of valid UTF-8.
//!
//! Only the latest `*` is ever retried. That suffices because `*` matches anything, and it
//! bounds the work by the product of the two lengths.

use core::fmt::{self, Write};

/// A stretch of plain text in a pattern.
#[derive(Clone, Copy)]
pub(crate) struct Literal<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) starts_tag: bool,
    pub(crate) ends_tag: bool,
}

/// Where the first byte is that may not stand for itself.
#[inline]
pub(super) fn find_special(glob: &[u8]) -> Option<usize> {
    #[cfg(feature = "alloc")]
    return memchr::memchr3(b'*', b'?', b'[', glob);
    #[cfg(not(feature = "alloc"))]
    glob.iter().position(|byte| matches!(byte, b'*' | b'?' | b'['))
}

pub(super) fn has_literal(glob: &[u8]) -> bool {
    let mut tokens = Tokens::new(glob);
    core::iter::from_fn(|| tokens.next()).any(|token| matches!(token, Token::Byte(_)))
}

/// Most tags differ within the plain text at the start, which takes no tokens to compare.
#[inline]
pub(super) fn matches(glob: &[u8], tag: &[u8]) -> bool {
    for (&wanted, &found) in glob.iter().zip(tag) {
        if matches!(wanted, b'*' | b'?' | b'[') {
            break;
        } else if wanted != found {
            return false;
        }
    }
    matches_tokens(glob, tag)
}

#[inline(never)]
fn matches_tokens(glob: &[u8], mut tag: &[u8]) -> bool {
    let mut tokens = Tokens::new(glob);
    let mut retry = None;
    loop {
        let rest = match tokens.next() {
            Some(Token::Star) if tokens.rest.is_empty() => return true,
            Some(Token::Star) => {
                retry = Some((tokens.rest, tag));
                continue;
            }
            Some(Token::Byte(byte)) => {
                tag.split_first().filter(|split| *split.0 == byte).map(|split| split.1)
            }
            Some(Token::Any) => split_char(tag).map(|split| split.1),
            Some(Token::Set(set)) => {
                split_char(tag).filter(|split| set_has(set, split.0)).map(|split| split.1)
            }
            None if tag.is_empty() => return true,
            None => None,
        };
        tag = match (rest, retry) {
            (Some(rest), _) => rest,
            (None, None) => return false,
            (None, Some((after_star, tried))) => {
                let Some((_, shorter)) = split_char(tried) else {
                    return false;
                };
                retry = Some((after_star, shorter));
                tokens.rest = after_star;
                shorter
            }
        };
    }
}

pub(super) fn literals<'a>(glob: &'a [u8], mut visit: impl FnMut(Literal<'a>)) {
    let mut tokens = Tokens::new(glob);
    let mut start = 0;
    loop {
        let end =
            find_special(tokens.rest).map_or(glob.len(), |at| glob.len() - tokens.rest.len() + at);
        tokens.rest = &glob[end..];
        let token = tokens.next();
        if matches!(token, Some(Token::Byte(_))) {
            continue;
        }
        if start < end {
            visit(Literal {
                bytes: &glob[start..end],
                starts_tag: start == 0,
                ends_tag: token.is_none(),
            });
        }
        if token.is_none() {
            return;
        }
        start = glob.len() - tokens.rest.len();
    }
}

enum Token<'a> {
    Byte(u8),
    Any,
    Star,
    /// What stands between the brackets.
    Set(&'a [u8]),
}

struct Tokens<'a> {
    rest: &'a [u8],
    /// No set closes within this many bytes of the end. Saves searching again for each `[`.
    unclosed_len: usize,
}

impl<'a> Tokens<'a> {
    fn new(glob: &'a [u8]) -> Self {
        Self { rest: glob, unclosed_len: 0 }
    }

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        let (&byte, rest) = self.rest.split_first()?;
        self.rest = rest;
        Some(match byte {
            b'*' => Token::Star,
            b'?' => Token::Any,
            b'[' => self.set().map_or(Token::Byte(byte), Token::Set),
            _ => Token::Byte(byte),
        })
    }

    fn set(&mut self) -> Option<&'a [u8]> {
        if self.rest.len() <= self.unclosed_len {
            return None;
        }
        // The first member cannot close the set, even if it is a `]`.
        let members = usize::from(self.rest.first() == Some(&b'!')) + 1;
        let Some(offset) = self.rest.iter().skip(members).position(|&byte| byte == b']') else {
            self.unclosed_len = self.rest.len();
            return None;
        };
        let set = &self.rest[..members + offset];
        self.rest = &self.rest[set.len() + 1..];
        Some(set)
    }
}

fn set_has(set: &[u8], wanted: u32) -> bool {
    let (mut negated, mut rest) = match set {
        [b'!', rest @ ..] => (true, rest),
        _ => (false, set),
    };
    let mut is_first = !negated;
    let mut found = false;
    while let Some((low, after)) = split_char(rest) {
        let range = after.strip_prefix(b"-").and_then(split_char);
        let high;
        (high, rest) = range.unwrap_or((low, after));
        if low > high {
            continue;
        }
        if is_first && low == u32::from(b'!') {
            // Python drops reversed ranges before it looks for the `!`, so `[c-a!b]` is `[!b]`,
            // and `[c-a!-z]` is `[!-z]`.
            negated = true;
            found = range.is_some() && (wanted == u32::from(b'-') || wanted == high);
        } else {
            found |= (low..=high).contains(&wanted);
        }
        is_first = false;
    }
    found != negated
}

/// Splits off a character. Its bytes, read as one number, sort as its code point does.
#[inline]
fn split_char(text: &[u8]) -> Option<(u32, &[u8])> {
    let (&first, mut rest) = text.split_first()?;
    let mut key = u32::from(first);
    while let [next @ 0x80..=0xbf, after @ ..] = rest {
        key = key << 8 | u32::from(*next);
        rest = after;
    }
    Some((key, rest))
}

/// Text that prints as a glob that matches only that text.
pub(super) struct Escaped<'a>(pub(super) &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '*' | '?' | '[' => write!(f, "[{character}]"),
            _ => f.write_char(character),
        })
    }
}
