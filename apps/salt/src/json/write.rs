//! Msgpack to JSON, straight from the bytes.

use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{BYTES, DATETIME, DATETIME_EXT, EXT, FLOAT, MAP};
use crate::Value;
use crate::token::Token;

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.token() {
            Token::Nil => out.serialize_unit(),
            Token::Bool(value) => out.serialize_bool(value),
            Token::Unsigned(number) => out.serialize_u64(number),
            Token::Signed(number) => out.serialize_i64(number),
            Token::Float(number) if number.is_finite() => out.serialize_f64(number),
            Token::Float(number) if number.is_nan() => spelled(out, FLOAT, "nan"),
            Token::Float(number) => spelled(out, FLOAT, if number > 0.0 { "inf" } else { "-inf" }),
            Token::Str(bytes) if let Ok(text) = str::from_utf8(bytes) => out.serialize_str(text),
            Token::Str(bytes) | Token::Bin(bytes) => spelled(out, BYTES, Hex(bytes)),
            Token::Ext(DATETIME_EXT, bytes) if let Ok(text) = str::from_utf8(bytes) => {
                spelled(out, DATETIME, text)
            }
            Token::Ext(kind, bytes) => spelled(out, EXT, (kind, Hex(bytes))),
            Token::Array(_) => out.collect_seq(self.items()),
            Token::Map(len) if is_plain_object(*self, len) => out.collect_map(self.entries()),
            Token::Map(_) => spelled(out, MAP, Pairs(*self)),
        }
    }
}

fn is_plain_object(map: Value<'_>, len: u32) -> bool {
    map.entries().all(|(key, _)| match key.as_str() {
        Some(BYTES | DATETIME | EXT | FLOAT | MAP) => len > 1,
        key => key.is_some(),
    })
}

fn spelled<S: Serializer>(out: S, key: &str, value: impl Serialize) -> Result<S::Ok, S::Error> {
    let mut object = out.serialize_map(Some(1))?;
    object.serialize_entry(key, &value)?;
    object.end()
}

struct Pairs<'a>(Value<'a>);

impl Serialize for Pairs<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.entries())
    }
}

/// Written in pieces, so that a large value needs no buffer of twice its size.
struct Hex<'a>(&'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chunks(4096).try_for_each(|piece| f.write_str(&hex::encode(piece)))
    }
}

impl Serialize for Hex<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
