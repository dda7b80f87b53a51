//! Msgpack to JSON, straight from the bytes.

use std::fmt;

use serde::ser::{Error, Serialize, SerializeMap, Serializer};

use super::keys::{BYTES, DATETIME, DATETIME_EXT, EXT, FLOAT, MAP};
use crate::data::{Data, Value};
use crate::msgpack::Token;

/// A value as the clients of Salt's HTTP API expect it: a key that is a number, a boolean or
/// null becomes text, as in Python. All else is in the [usual spelling](crate::json).
#[derive(Clone, Copy, Debug)]
pub struct Plain<'a>(pub Value<'a>);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let is_scalar = |key: Value<'_>| match key.token() {
            Token::Nil | Token::Bool(_) | Token::Unsigned(_) | Token::Signed(_) => true,
            Token::Float(number) => number.is_finite(),
            _ => key.as_str().is_some(),
        };
        match self.0.token() {
            _ if !out.is_human_readable() => self.0.serialize(out),
            Token::Array(_) => out.collect_seq(self.0.items().map(Plain)),
            Token::Map(_) if self.0.entries().all(|(key, _)| is_scalar(key)) => {
                out.collect_map(self.0.entries().map(|(key, value)| (Key(key), Plain(value))))
            }
            _ => self.0.serialize(out),
        }
    }
}

struct Key<'a>(Value<'a>);

impl Serialize for Key<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.as_str() {
            Some(text) => out.serialize_str(text),
            None => out.collect_str(&format_args!("{:?}", self.0)),
        }
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.value().map_err(S::Error::custom)?.serialize(out)
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let is_binary = !out.is_human_readable();
        match self.token() {
            Token::Nil => out.serialize_unit(),
            Token::Bool(value) => out.serialize_bool(value),
            Token::Unsigned(number) => out.serialize_u64(number),
            Token::Signed(number) => out.serialize_i64(number),
            Token::Float(number) if number.is_finite() || is_binary => out.serialize_f64(number),
            Token::Float(number) if number.is_nan() => spelled(out, FLOAT, "nan"),
            Token::Float(number) => spelled(out, FLOAT, if number > 0.0 { "inf" } else { "-inf" }),
            Token::Str(bytes) if let Ok(text) = str::from_utf8(bytes) => out.serialize_str(text),
            Token::Str(bytes) | Token::Bin(bytes) if is_binary => out.serialize_bytes(bytes),
            Token::Str(bytes) | Token::Bin(bytes) => spelled(out, BYTES, Hex(bytes)),
            Token::Ext(kind, bytes) if is_binary => out
                .serialize_newtype_struct(rmp_serde::MSGPACK_EXT_STRUCT_NAME, &(kind, Bin(bytes))),
            Token::Ext(DATETIME_EXT, bytes) if let Ok(text) = str::from_utf8(bytes) => {
                spelled(out, DATETIME, text)
            }
            Token::Ext(kind, bytes) => spelled(out, EXT, (kind, Hex(bytes))),
            Token::Array(_) => out.collect_seq(self.items()),
            Token::Map(len) if is_binary || is_plain_object(*self, len) => {
                out.collect_map(self.entries())
            }
            Token::Map(_) => spelled(out, MAP, Pairs(*self)),
        }
    }
}

struct Bin<'a>(&'a [u8]);

impl Serialize for Bin<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self.0)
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
