//! Writes YAML that reads back the same in version 1.1, which is Python's, and in 1.2.

use std::fmt::Write;

use crate::msgpack::Token;
use crate::{Data, Value};

/// A longer key has to be marked as one.
const KEY_LEN_MAX: usize = 1000;

/// Writes a value in block style. Binary data and dates are in the [JSON spelling](crate::json).
/// Indentation can make it a hundred times as long as JSON, so it gives up past `len_max` bytes.
///
/// # Panics
/// If the value's `Serialize` fails.
pub fn to_string(value: &impl serde::Serialize, len_max: usize) -> Option<String> {
    let mut out = String::new();
    write_block(Value(Data::from_serde(value).as_msgpack()), 0, len_max, &mut out).map(|()| out)
}

/// The first line has been indented already.
fn write_block(value: Value<'_>, indent: usize, len_max: usize, out: &mut String) -> Option<()> {
    if !is_block(value) {
        write_flow(value, out);
        out.push('\n');
        return (out.len() <= len_max).then_some(());
    }
    let start_line = |place, indent, out: &mut String| {
        out.extend(std::iter::repeat_n(' ', if place > 0 { indent } else { 0 }));
    };
    for (place, item) in value.items().enumerate() {
        start_line(place, indent, out);
        out.push_str("- ");
        write_block(item, indent + 2, len_max, out)?;
    }
    for (place, (key, value)) in value.entries().enumerate() {
        start_line(place, indent, out);
        let start = out.len();
        write_flow(key, out);
        if out.len() - start > KEY_LEN_MAX {
            out.insert_str(start, "? ");
            out.push('\n');
            start_line(1, indent, out);
        }
        out.push_str(if is_block(value) { ":\n" } else { ": " });
        start_line(is_block(value).into(), indent + 2, out);
        write_block(value, indent + 2, len_max, out)?;
    }
    Some(())
}

fn is_block(value: Value<'_>) -> bool {
    let is_scalar = |key: Value<'_>| match key.token() {
        Token::Str(_) => key.as_str().is_some(),
        Token::Bin(_) | Token::Ext(..) | Token::Array(_) | Token::Map(_) => false,
        _ => true,
    };
    value.token().children() > 0 && value.entries().all(|(key, _)| is_scalar(key))
}

fn write_flow(value: Value<'_>, out: &mut String) {
    match value.token() {
        Token::Float(number) if number.is_nan() => out.push_str(".nan"),
        Token::Float(number) if number.is_infinite() => {
            out.push_str(if number > 0.0 { ".inf" } else { "-.inf" });
        }
        Token::Float(number) => {
            // Version 1.1 wants a point, and a sign on the exponent.
            let text = format!("{number:?}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, ""));
            out.extend([digits, if digits.contains('.') { "" } else { ".0" }]);
            if !exponent.is_empty() {
                out.extend([if exponent.starts_with('-') { "e" } else { "e+" }, exponent]);
            }
        }
        _ if let Some(text) = value.as_str().filter(|text| is_plain(text)) => out.push_str(text),
        // JSON is YAML too, but for these characters.
        _ => format!("{value:?}").chars().for_each(|character| match character {
            '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                _ = write!(out, "\\u{:04x}", u32::from(character));
            }
            _ => out.push(character),
        }),
    }
}

fn is_plain(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -./_".contains(&byte))
        && !text.ends_with(' ')
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}
