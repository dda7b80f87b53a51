//! Words from a command line, read as `salt` reads them.

use serde::Serialize;

use crate::data::{Data, Value};
use crate::yaml::Yaml;

/// The key that makes a map among the arguments a map of keyword arguments.
pub(crate) const KEYWORDS_MARK: &str = "__kwarg__";

/// A job's arguments. They serialise as Salt's `arg` list.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Arguments(Yaml);

impl Arguments {
    /// Reads each word as YAML where Salt would: `3` is a number, `yes` is true, `[a, b]` is a
    /// list, and `a: b` is text. A word such as `name=value` is a keyword argument.
    pub fn parse<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut list, mut keywords) = (Vec::new(), Vec::new());
        for word in words {
            match split_keyword(word) {
                Some((name, value)) => set(&mut keywords, name, value),
                None => list.push(match read_word(word) {
                    // It looks like a job id.
                    Yaml::Int(number) if number.to_string().len() == 20 => {
                        Yaml::Text(number.to_string())
                    }
                    value => value,
                }),
            }
        }
        if !keywords.is_empty() {
            keywords.insert(0, (Yaml::Text(KEYWORDS_MARK.into()), Yaml::Bool(true)));
            list.push(Yaml::Map(keywords));
        }
        Self(Yaml::List(list))
    }

    /// Whether a minion takes this positional argument for keyword arguments, as it does the
    /// text `name=value`.
    pub fn is_keyword(argument: Value<'_>) -> bool {
        // Salt's transport makes text of bytes that are UTF-8.
        let text = argument.as_bytes().and_then(|bytes| str::from_utf8(bytes).ok());
        text.and_then(split_keyword).is_some()
            || argument.entries().any(|(key, _)| key.as_bytes() == Some(KEYWORDS_MARK.as_bytes()))
    }

    #[cfg(feature = "client")]
    pub(crate) fn into_items(self) -> Vec<Data> {
        self.0.one_or_many().iter().map(Data::from_serde).collect()
    }
}

impl Data {
    /// A map from names to words, each of which is read as in [`Arguments::parse`].
    pub fn from_words<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut entries = Vec::new();
        fields.into_iter().for_each(|(name, word)| set(&mut entries, name, word));
        Self::from_serde(&Yaml::Map(entries))
    }
}

/// The last of several values for a name wins.
fn set(entries: &mut Vec<(Yaml, Yaml)>, name: &str, word: &str) {
    let (name, value) = (Yaml::Text(name.into()), read_word(word));
    match entries.iter_mut().find(|entry| entry.0 == name) {
        Some(entry) => entry.1 = value,
        None => entries.push((name, value)),
    }
}

fn split_keyword(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    // Salt's regex lets one final newline go, and no other.
    let value = value.strip_suffix('\n').unwrap_or(value);
    let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|it| it.is_alphanumeric() || "_.-".contains(it));
    (is_name && !value.starts_with('=') && !value.contains('\n')).then_some((name, value))
}

fn read_word(word: &str) -> Yaml {
    let is_verbatim = matches!(word.trim(), "" | "---" | "..." | "|" | "!")
        || word.contains(['\t', '\r', '\n'])
        || word.contains('_') && word.trim().bytes().all(|it| it == b'_' || it.is_ascii_digit());
    let has_comment = word.contains('#');
    match Yaml::parse_frugally(word) {
        _ if word == "None" => return Yaml::Null,
        _ if is_verbatim => {}
        Ok(Yaml::Text(_) | Yaml::Null) if has_comment => {}
        Ok(Yaml::Map(_)) if !has_comment && !word.starts_with('{') => {}
        Ok(Yaml::List(_)) if !has_comment && !word.starts_with('[') => {}
        Ok(value) => return value,
        Err(_) => {}
    }
    Yaml::Text(word.into())
}
