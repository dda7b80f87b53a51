//! Regular expressions as patterns: a glob outline for the index, and an automaton to verify.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use core::fmt;
use std::sync::{Mutex, PoisonError};

use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use regex_automata::nfa::thompson::{self, State, WhichCaptures};
use regex_syntax::ast;
use regex_syntax::hir::Hir;

use super::error::PatternError;
use super::outline::outline;
use crate::types::Weigh;
use crate::types::sizes::PATTERN_LEN_MAX;

/// Room for about a hundred Unicode `\w`. It also bounds the time that one match can take.
const AUTOMATON_BYTES_MAX: usize = 2 << 20;

/// A regular expression over tags, read as Salt reads it.
///
/// Salt puts `^` in front and nothing behind, so `job/\d+` matches `job/12/ret`, and `a|b`
/// finds `b` anywhere. The syntax is that of the `regex` crate. Matching takes time linear in
/// the tag and does not allocate. Clones share one automaton.
///
/// ```
/// # use tagbus_core::Regex;
/// let returns = Regex::new(r"salt/job/\d+/ret/")?;
/// assert!(returns.is_match("salt/job/42/ret/web-1"));
/// # Ok::<(), tagbus_core::RegexError>(())
/// ```
#[derive(Clone)]
pub struct Regex(Arc<Compiled>);

struct Compiled {
    source: Box<str>,
    outline: Box<str>,
    automaton: PikeVM,
    scratch: Mutex<Cache>,
}

impl Regex {
    /// Compiles `source`.
    ///
    /// # Errors
    /// If it is malformed, too large, or needs backtracking (lookaround, backreferences).
    pub fn new(source: &str) -> Result<Self, RegexError> {
        if source.len() > PATTERN_LEN_MAX {
            return Err(RegexError::TooLarge);
        }
        // Alone first, so that `*a` is an error and not a repeated `^`.
        parse(source)?;
        let hir = parse(&format!("^{source}"))?;
        let automaton = compile(&hir)?;
        Ok(Self(Arc::new(Compiled {
            source: source.into(),
            outline: outline(&hir).into(),
            scratch: Mutex::new(full_grown_scratch(&automaton)?),
            automaton,
        })))
    }

    /// Spells `text` so that a regex takes it literally.
    pub fn escape(text: &str) -> String {
        regex_syntax::escape(text)
    }

    /// The text that it was compiled from.
    pub fn as_str(&self) -> &str {
        &self.0.source
    }

    /// Whether `tag` matches.
    pub fn is_match(&self, tag: &str) -> bool {
        let mut scratch = self.0.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.automaton.is_match(&mut scratch, tag)
    }

    /// The most that matching `tag` costs, in units of budget.
    pub(crate) fn cost(&self, tag: &str) -> usize {
        self.0.automaton.get_nfa().states().len().saturating_mul(tag.len()) / 256
    }

    pub(super) fn outline(&self) -> &str {
        &self.0.outline
    }
}

impl Weigh for Regex {
    fn heap_bytes(&self) -> usize {
        let Compiled { source, outline, automaton, scratch } = &*self.0;
        let scratch = scratch.lock().unwrap_or_else(PoisonError::into_inner).memory_usage();
        size_of::<Compiled>()
            + source.len()
            + outline.len()
            + automaton.get_nfa().memory_usage()
            + scratch
    }
}

impl PartialEq for Regex {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Regex {}

impl fmt::Debug for Regex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Regex").field(&self.as_str()).finish()
    }
}

fn parse(source: &str) -> Result<Hir, RegexError> {
    regex_syntax::parse(source).map_err(|error| {
        let (problem, offset) = match &error {
            regex_syntax::Error::Parse(error) => {
                let offset = error.span().start.offset;
                let is_named_reference =
                    source.get(..offset).is_some_and(|head| head.ends_with("(?"))
                        && source[offset..].starts_with("P=");
                match error.kind() {
                    ast::ErrorKind::UnsupportedLookAround => return RegexError::Lookaround,
                    ast::ErrorKind::UnsupportedBackreference => return RegexError::Backreference,
                    _ if is_named_reference => return RegexError::Backreference,
                    kind => (kind.to_string(), offset),
                }
            }
            regex_syntax::Error::Translate(error) => {
                (error.kind().to_string(), error.span().start.offset)
            }
            other => (other.to_string(), 0),
        };
        RegexError::Syntax { problem, offset }
    })
}

fn compile(hir: &Hir) -> Result<PikeVM, RegexError> {
    let config = thompson::Config::new()
        .nfa_size_limit(Some(AUTOMATON_BYTES_MAX))
        .which_captures(WhichCaptures::None);
    thompson::Compiler::new()
        .configure(config)
        .build_from_hir(hir)
        .and_then(PikeVM::new_from_nfa)
        .map_err(|_| RegexError::TooLarge)
}

/// Scratch space that no search will have to enlarge.
///
/// A search stacks up untried branches in a vector that starts empty. Searching once with an
/// automaton that opens that many branches at once grows it ahead of time.
fn full_grown_scratch(automaton: &PikeVM) -> Result<Cache, RegexError> {
    let branches = automaton.get_nfa().states().iter().map(|state| match state {
        State::Union { alternates } => alternates.len(),
        State::BinaryUnion { .. } => 1,
        _ => 0,
    });
    let build = || {
        let mut builder = thompson::Builder::new();
        builder.start_pattern().ok()?;
        let end = builder.add_match().ok()?;
        let start = builder.add_union(alloc::vec![end; branches.sum::<usize>() + 3]).ok()?;
        builder.finish_pattern(start).ok()?;
        PikeVM::new_from_nfa(builder.build(start, start).ok()?).ok()
    };
    let wide = build().ok_or(RegexError::TooLarge)?;
    let mut scratch = wide.create_cache();
    wide.is_match(&mut scratch, "");
    scratch.reset(automaton);
    Ok(scratch)
}

/// Why a [`Regex`] was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegexError {
    /// It has a lookahead or lookbehind.
    Lookaround,
    /// It has a backreference.
    Backreference,
    /// It is longer than [`Pattern::LEN_MAX`](crate::Pattern::LEN_MAX), or its automaton needs more than 2 MiB.
    TooLarge,
    /// It is malformed.
    Syntax {
        /// What is wrong.
        problem: String,
        /// Where, in bytes.
        offset: usize,
    },
    /// A call that takes the text of any kind of pattern was given a malformed topic pattern.
    Topic(PatternError),
}

impl fmt::Display for RegexError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unsupported =
            "cannot be matched in linear time; match more widely and filter the events";
        match self {
            Self::Lookaround => write!(f, "lookaround (lookahead or lookbehind) {unsupported}"),
            Self::Backreference => write!(f, "a backreference {unsupported}"),
            Self::TooLarge => write!(
                f,
                "the regex is too large (over {} bytes, or {} MiB compiled); shorten it, or repeat ASCII classes such as [a-z] in place of \\w",
                PATTERN_LEN_MAX,
                AUTOMATON_BYTES_MAX >> 20
            ),
            Self::Syntax { problem, offset } => write!(f, "bad regex at byte {offset}: {problem}"),
            Self::Topic(error) => error.fmt(f),
        }
    }
}

impl core::error::Error for RegexError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_search_enlarges_the_scratch() {
        for (source, tag) in
            [("(a|bb|c|dd|e|ff|g|hh|i|jj|k|ll)+z", "abbz"), ("a??b??c??d??e??f??g??h??z", "z")]
        {
            let regex = Regex::new(source).unwrap();
            let before = regex.heap_bytes();
            assert!(regex.is_match(tag) && regex.heap_bytes() == before, "{source}");
        }
    }

    #[test]
    fn its_weight_and_its_cost_follow_from_its_automaton() {
        let regex = Regex::new("ab+").unwrap();
        let (automaton, scratch) =
            (regex.0.automaton.get_nfa(), regex.0.scratch.lock().unwrap().memory_usage());
        let fixed = size_of::<Compiled>() + "ab+".len() + "a*".len();
        assert_eq!(regex.heap_bytes() - fixed, automaton.memory_usage() + scratch);
        assert_eq!(regex.cost(&"a".repeat(512)), 2 * automaton.states().len());
    }

    #[test]
    fn an_outline_that_would_be_too_long_becomes_a_prefix() {
        let outline = |len| String::from(Regex::new(&"a".repeat(len)).unwrap().outline());
        let longest = "a".repeat(PATTERN_LEN_MAX - 1) + "*";
        assert_eq!([PATTERN_LEN_MAX - 1, PATTERN_LEN_MAX].map(outline), [&*longest; 2]);
        let stars = Regex::new(&format!(r"{}\*$", "a".repeat(PATTERN_LEN_MAX - 3))).unwrap();
        assert!(stars.outline().ends_with("[*]"), "one that just fits is whole");
    }
}
