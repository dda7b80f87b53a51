//! Reads YAML into a tree of bounded depth and size.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};
use serde::{Serialize, Serializer};
use tagbus_core::{Pattern, Regex};

const DEPTH_MAX: usize = 100;

/// Each takes another reading of the text.
const SPACES_ADDED_MAX: usize = 100;

/// What anchors and aliases may copy in all, in nodes and bytes of text.
const COPIED_MAX: usize = 4 << 20;

/// Why a text cannot be read, and on which line.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct YamlError {
    line: usize,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("{0}")]
    Syntax(String),
    /// At this offset, YAML 1.2 wants a space that Salt does without.
    #[error("a space is missing")]
    NoSpace(usize),
    #[error("a value has a type that is not supported")]
    Unsupported,
    #[error("it is nested deeper than the limit of {DEPTH_MAX}")]
    TooDeep,
    #[error("aliases make it too large")]
    TooLarge,
}

impl YamlError {
    /// Whether it may be valid, and is only nested too deep or made too large by its aliases.
    pub fn is_past_limit(&self) -> bool {
        matches!(self.problem, Problem::TooDeep | Problem::TooLarge)
    }

    /// Whether Salt would refuse it too.
    pub(crate) fn is_invalid(&self) -> bool {
        matches!(self.problem, Problem::Invalid(_) | Problem::Syntax(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Yaml {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    List(Vec<Self>),
    Map(Vec<(Self, Self)>),
}

impl Yaml {
    /// Reads one document. An error says where, and what is wrong.
    pub(crate) fn parse(text: &str) -> Result<Self, YamlError> {
        let mut text = Cow::from(text);
        for _ in 0..SPACES_ADDED_MAX {
            match Self::parse_within(&text, COPIED_MAX) {
                Err(YamlError { problem: Problem::NoSpace(at), .. })
                    if text.is_char_boundary(at) =>
                {
                    text.to_mut().insert(at, ' ')
                }
                outcome => return outcome,
            }
        }
        Self::parse_within(&text, COPIED_MAX)
    }

    /// For text from a stranger, whose aliases may copy only a few times its length.
    pub(crate) fn parse_frugally(text: &str) -> Result<Self, YamlError> {
        Self::parse_within(text, COPIED_MAX.min(8 * text.len() + 64))
    }

    fn parse_within(text: &str, copies_left: usize) -> Result<Self, YamlError> {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
        };
        let parser = Parser::new_from_str_with_options(text, options);
        let mut loader = Loader { parser, anchors: HashMap::new(), copies_left, line: 1 };
        loader.document().map_err(|problem| YamlError { line: loader.line, problem })
    }

    /// A scalar as text.
    pub(crate) fn to_text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Int(number) => Some(number.to_string()),
            Self::Float(number) => Some(number.to_string()),
            _ => None,
        }
    }

    pub(crate) fn is_truthy(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Bool(value) => *value,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(entries) => !entries.is_empty(),
        }
    }

    /// The items of a list, or any other value by itself.
    pub(crate) fn one_or_many(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Takes in a later file's value: maps merge, lists gain what they lack, and others give way.
    pub(crate) fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Map(entries), Self::Map(later)) => {
                for (key, value) in later {
                    match entries.iter_mut().find(|entry| entry.0 == key) {
                        Some(entry) => entry.1.merge(value),
                        None => entries.push((key, value)),
                    }
                }
            }
            (Self::List(items), Self::List(mut later)) => {
                later.retain(|item| !items.contains(item));
                items.append(&mut later);
            }
            (earlier, later) => *earlier = later,
        }
    }

    fn size(&self) -> usize {
        1 + match self {
            Self::Text(text) => text.len(),
            Self::List(items) => items.iter().map(Self::size).sum(),
            Self::Map(entries) => {
                entries.iter().map(|(key, value)| key.size() + value.size()).sum()
            }
            _ => 0,
        }
    }

    fn depth(&self) -> usize {
        let deepest = match self {
            Self::List(items) => items.iter().map(Self::depth).max(),
            Self::Map(entries) => entries.iter().map(|(_, value)| value.depth()).max(),
            _ => return 0,
        };
        1 + deepest.unwrap_or(0)
    }
}

impl Serialize for Yaml {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(value),
            Self::Int(number) if let Ok(number) = number.try_into() => out.serialize_u64(number),
            Self::Int(number) if let Ok(number) = number.try_into() => out.serialize_i64(number),
            // Salt sends what msgpack cannot hold as text.
            Self::Int(number) => out.collect_str(&number),
            Self::Float(number) => out.serialize_f64(number),
            Self::Text(ref text) => out.serialize_str(text),
            Self::List(ref items) => out.collect_seq(items),
            Self::Map(ref entries) => {
                out.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Yaml>,
    copies_left: usize,
    line: usize,
}

impl<'a> Loader<'a> {
    fn next(&mut self) -> Result<Event<'a>, Problem> {
        let next = self.parser.next().ok_or(Problem::Invalid("a value is missing"))?;
        self.line =
            next.as_ref().map_or_else(|error| error.marker().line(), |(_, span)| span.start.line());
        next.map(|(event, _)| event).map_err(|error| {
            match (error.kind(), error.marker().byte_offset()) {
                (ErrorKind::RecursionLimitExceeded, _) => Problem::TooDeep,
                (ErrorKind::CommentNotSeparated, Some(offset)) => Problem::NoSpace(offset),
                _ => Problem::Syntax(error.info()),
            }
        })
    }

    fn document(&mut self) -> Result<Yaml, Problem> {
        let mut document = None;
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(document.unwrap_or(Yaml::Null)),
                Event::StreamStart { .. }
                | Event::DocumentStart { .. }
                | Event::DocumentEnd { .. } => {}
                _ if document.is_some() => {
                    return Err(Problem::Invalid("a second document starts"));
                }
                event => document = Some(self.node(event, DEPTH_MAX)?),
            }
        }
    }

    fn node(&mut self, event: Event<'a>, depth_left: usize) -> Result<Yaml, Problem> {
        let inner = depth_left.checked_sub(1).ok_or(Problem::TooDeep)?;
        let (node, anchor) = match event {
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                let node = node.ok_or(Problem::Invalid("an alias is inside its own anchor"))?;
                if node.depth() > inner {
                    return Err(Problem::TooDeep);
                }
                return self.count_copy(&node).map(|()| node);
            }
            Event::Scalar { anchor_id, tag, value, style, .. } => {
                (scalar(value.into(), style, tag.as_deref())?, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => (self.list(inner)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.map(inner)?, anchor_id),
            _ => return Err(Problem::Invalid("a value is missing")),
        };
        if anchor > 0 {
            self.count_copy(&node)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn count_copy(&mut self, node: &Yaml) -> Result<(), Problem> {
        self.copies_left = self.copies_left.checked_sub(node.size()).ok_or(Problem::TooLarge)?;
        Ok(())
    }

    fn list(&mut self, depth_left: usize) -> Result<Yaml, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Yaml::List(items)),
                event => items.push(self.node(event, depth_left)?),
            }
        }
    }

    fn map(&mut self, depth_left: usize) -> Result<Yaml, Problem> {
        const TWICE: Problem = Problem::Invalid("a key is given twice");
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let event = self.next()?;
            let is_merge = matches!(&event, Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if value == "<<");
            let key = match event {
                Event::MappingEnd { .. } => break,
                event => self.node(event, depth_left)?,
            };
            if matches!(key, Yaml::List(_) | Yaml::Map(_)) {
                return Err(Problem::Invalid("a key is a list or a map"));
            } else if !is_merge && !keys.insert(format!("{key:?}")) {
                return Err(TWICE);
            }
            match self.next().and_then(|event| self.node(event, depth_left))? {
                Yaml::List(maps) if is_merge => {
                    maps.into_iter().rev().try_for_each(|map| merge_into(&mut merged, map))?
                }
                map if is_merge => merge_into(&mut merged, map)?,
                value => entries.push((key, value)),
            }
        }
        // A map's own keys win. Unlike other readers, Salt refuses a key that two merged maps have.
        merged.retain(|(key, _)| !keys.contains(&format!("{key:?}")));
        if !merged.iter().all(|(key, _)| keys.insert(format!("{key:?}"))) {
            return Err(TWICE);
        }
        merged.append(&mut entries);
        Ok(Yaml::Map(merged))
    }
}

fn merge_into(entries: &mut Vec<(Yaml, Yaml)>, map: Yaml) -> Result<(), Problem> {
    let Yaml::Map(mut more) = map else {
        return Err(Problem::Invalid("only maps can be merged with <<"));
    };
    entries.append(&mut more);
    Ok(())
}

fn scalar(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Result<Yaml, Problem> {
    match tag.map(|tag| tag.is_yaml_core_schema().then(|| tag.suffix())) {
        None if matches!(style, ScalarStyle::Plain { .. }) => {
            Ok(resolve(&text).unwrap_or(Yaml::Text(text)))
        }
        None | Some(Some("str")) => Ok(Yaml::Text(text)),
        Some(Some("int" | "float" | "bool" | "null")) => resolve(&text).ok_or(Problem::Unsupported),
        Some(None) if tag.is_some_and(|tag| tag.handle() == "!") => {
            Err(Problem::Invalid("a value has a tag that Salt does not know"))
        }
        Some(_) => Err(Problem::Unsupported),
    }
}

/// What unquoted text means, if it is not just text.
fn resolve(text: &str) -> Option<Yaml> {
    static NUMBERS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let whole = r"[-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)$";
        let fraction = concat!(
            r"(([-+]?[0-9][0-9_]*\.|\.[0-9])[0-9_]*([eE][-+][0-9]+)?",
            r"|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$"
        );
        [whole, fraction].map(|regex| Regex::new(regex).expect("it is a valid regex"))
    });
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Some(Yaml::Null),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            return Some(Yaml::Bool(true));
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            return Some(Yaml::Bool(false));
        }
        _ if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            return None;
        }
        _ => {}
    }
    let digits = text.trim_start_matches(['+', '-']).replace('_', "").to_ascii_lowercase();
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    if Pattern::regex(&NUMBERS[0]).matches(text) {
        let magnitude = match digits.split_at_checked(2) {
            Some(("0b", bits)) => i128::from_str_radix(bits, 2).ok()?,
            Some(("0x", hex)) => i128::from_str_radix(hex, 16).ok()?,
            // Salt drops leading zeros, but not from behind a sign.
            _ if digits.starts_with('0') && !text.starts_with('0') => {
                i128::from_str_radix(&digits, 8).ok()?
            }
            _ => digits.split(':').try_fold(0i128, |sum, part| {
                sum.checked_mul(60)?.checked_add(part.parse().ok()?)
            })?,
        };
        return Some(Yaml::Int(magnitude * i128::from(sign)));
    } else if !Pattern::regex(&NUMBERS[1]).matches(text) {
        return None;
    }
    let magnitude = match digits.as_str() {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        _ => digits
            .split(':')
            .try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?,
    };
    Some(Yaml::Float(magnitude * f64::from(sign)))
}
