//! Writes YAML that reads back the same in version 1.1, which is Python's, and in 1.2.

use std::io::{self, Write};

use serde::Serialize;

use crate::data::{Data, Value};
use crate::msgpack::Token;

/// A longer key has to be marked as one.
const KEY_LEN_MAX: usize = 1000;

/// Writes a value in block style. Binary data and dates are in the [JSON spelling](crate::json).
/// Indentation can make it a hundred times as long as JSON.
///
/// # Errors
/// Those of `out`.
///
/// # Panics
/// If the value's `Serialize` fails.
pub fn to_writer(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_block(Value(Data::from_serde(value).as_msgpack()), 0, out)
}

/// The first line has been indented already.
fn write_block(value: Value<'_>, indent: usize, out: &mut impl Write) -> io::Result<()> {
    if !is_block(value) {
        return write_flow(value, out).and_then(|()| writeln!(out));
    }
    let margin = |place| if place > 0 { indent } else { 0 };
    for (place, item) in value.items().enumerate() {
        write!(out, "{:1$}- ", "", margin(place))?;
        write_block(item, indent + 2, out)?;
    }
    for (place, (key, value)) in value.entries().enumerate() {
        let is_long = write_flow(key, &mut &mut [0; KEY_LEN_MAX][..]).is_err();
        write!(out, "{:2$}{}", "", if is_long { "? " } else { "" }, margin(place))?;
        write_flow(key, out)?;
        if is_long {
            write!(out, "\n{:indent$}", "")?;
        }
        if is_block(value) { write!(out, ":\n{:indent$}  ", "") } else { write!(out, ": ") }?;
        write_block(value, indent + 2, out)?;
    }
    Ok(())
}

fn is_block(value: Value<'_>) -> bool {
    let is_scalar = |key: Value<'_>| match key.token() {
        Token::Str(_) => key.as_str().is_some(),
        Token::Bin(_) | Token::Ext(..) | Token::Array(_) | Token::Map(_) => false,
        _ => true,
    };
    value.token().children() > 0 && value.entries().all(|(key, _)| is_scalar(key))
}

fn write_flow(value: Value<'_>, out: &mut impl Write) -> io::Result<()> {
    match value.token() {
        Token::Float(number) if number.is_nan() => write!(out, ".nan"),
        Token::Float(number) if number.is_infinite() => {
            write!(out, "{}.inf", if number > 0.0 { "" } else { "-" })
        }
        Token::Float(number) => {
            // Version 1.1 wants a point, and a sign on the exponent.
            let text = format!("{number:?}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, ""));
            write!(out, "{digits}{}", if digits.contains('.') { "" } else { ".0" })?;
            exponent.parse().map_or(Ok(()), |exponent: i32| write!(out, "e{exponent:+}"))
        }
        _ if let Some(text) = value.as_str().filter(|text| is_plain(text)) => write!(out, "{text}"),
        _ => Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Flow))?),
    }
}

/// JSON is YAML too, but for a few characters.
struct Flow;

impl serde_json::ser::Formatter for Flow {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.chars().try_for_each(|character| match character {
            '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                write!(out, "\\u{:04x}", u32::from(character))
            }
            _ => out.write_all(character.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}

fn is_plain(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -./_".contains(&byte))
        && !text.ends_with(' ')
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}
