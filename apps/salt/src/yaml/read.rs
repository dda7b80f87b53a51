//! Reads YAML into a tree of bounded depth and size.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Serialize, Serializer};
use tagbus_core::{Pattern, Regex};
use yaml_rust2::parser::{Event, Parser, Tag};
use yaml_rust2::scanner::TScalarStyle;

const DEPTH_MAX: usize = 100;
pub(super) const TOO_DEEP: &str = "it is nested deeper than the limit of 100";
pub(super) const TOO_LARGE: &str = "aliases make it too large";

/// What anchors and aliases may copy in all, in nodes and bytes of text.
const COPIED_MAX: usize = 4 << 20;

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
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::parse_within(text, COPIED_MAX)
    }

    /// For text from a stranger, whose aliases may copy only a few times its length.
    pub(crate) fn parse_frugally(text: &str) -> Result<Self, String> {
        Self::parse_within(text, COPIED_MAX.min(8 * text.len() + 64))
    }

    fn parse_within(text: &str, copies_left: usize) -> Result<Self, String> {
        let mut loader = Loader {
            parser: Parser::new_from_str(text),
            anchors: HashMap::new(),
            copies_left,
            line: 1,
        };
        let mut document = None;
        loop {
            match loader.next()? {
                Event::StreamEnd => return Ok(document.unwrap_or(Self::Null)),
                Event::StreamStart | Event::DocumentStart | Event::DocumentEnd => {}
                _ if document.is_some() => return Err(loader.problem("a second document starts")),
                event => document = Some(loader.node(event, DEPTH_MAX)?),
            }
        }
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
    parser: Parser<std::str::Chars<'a>>,
    anchors: HashMap<usize, Yaml>,
    copies_left: usize,
    line: usize,
}

impl Loader<'_> {
    fn next(&mut self) -> Result<Event, String> {
        let next = self.parser.next_token();
        let (event, mark) = next.map_err(|error| {
            let problem =
                if error.info() == "recursion limit exceeded" { TOO_DEEP } else { error.info() };
            format!("line {}: {problem}", error.marker().line())
        })?;
        self.line = mark.line();
        Ok(event)
    }

    fn problem(&self, problem: &str) -> String {
        format!("line {}: {problem}", self.line)
    }

    fn node(&mut self, event: Event, depth_left: usize) -> Result<Yaml, String> {
        let too_deep = |loader: &Self| loader.problem(TOO_DEEP);
        let inner = depth_left.checked_sub(1).ok_or_else(|| too_deep(self))?;
        let (node, anchor) = match event {
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned();
                let node = node.ok_or_else(|| self.problem("an alias is inside its own anchor"))?;
                if node.depth() > inner {
                    return Err(too_deep(self));
                }
                return self.count_copy(&node).map(|()| node);
            }
            Event::Scalar(text, style, anchor, tag) => {
                let node = scalar(text, style, tag.as_ref());
                (
                    node.ok_or_else(|| self.problem("a value has a type that is not supported"))?,
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) => (self.list(inner)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(inner)?, anchor),
            _ => return Err(self.problem("a value is missing")),
        };
        if anchor > 0 {
            self.count_copy(&node)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn count_copy(&mut self, node: &Yaml) -> Result<(), String> {
        let left = self.copies_left.checked_sub(node.size());
        self.copies_left = left.ok_or_else(|| self.problem(TOO_LARGE))?;
        Ok(())
    }

    fn list(&mut self, depth_left: usize) -> Result<Yaml, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Yaml::List(items)),
                event => items.push(self.node(event, depth_left)?),
            }
        }
    }

    fn map(&mut self, depth_left: usize) -> Result<Yaml, String> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        let mut keys = std::collections::HashSet::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                event => self.node(event, depth_left)?,
            };
            if matches!(key, Yaml::List(_) | Yaml::Map(_)) {
                return Err(self.problem("a key is a list or a map"));
            } else if !keys.insert(format!("{key:?}")) {
                return Err(self.problem("a key is given twice"));
            }
            match self.next().and_then(|event| self.node(event, depth_left))? {
                Yaml::Map(more) if matches!(&key, Yaml::Text(key) if key == "<<") => merged = more,
                value => entries.push((key, value)),
            }
        }
        merged.retain(|(key, _)| !keys.contains(&format!("{key:?}")));
        merged.append(&mut entries);
        Ok(Yaml::Map(merged))
    }
}

fn scalar(text: String, style: TScalarStyle, tag: Option<&Tag>) -> Option<Yaml> {
    match tag.map(|tag| tag.suffix.as_str()) {
        None if style == TScalarStyle::Plain => Some(resolve(&text).unwrap_or(Yaml::Text(text))),
        None | Some("str") => Some(Yaml::Text(text)),
        Some(_) => None,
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
