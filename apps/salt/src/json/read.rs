//! JSON to msgpack, with no tree in between.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use rmp::encode::{self as write, ByteBuf};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::keys::{BYTES, DATETIME, DATETIME_EXT, EXT, FLOAT, MAP};
use crate::data::{DEPTH_MAX, Data, DataError, Event, Value};
use crate::msgpack::{self, Token};
use crate::origin::Origin;

/// A map that is spelled out as pairs takes three levels of JSON, and an ext two.
const JSON_DEPTH_MAX: usize = 3 * DEPTH_MAX + 2;

/// Why a line is not an event.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct JsonError {
    /// How far into the line the problem was noticed, in bytes.
    pub column: usize,
    problem: String,
    is_too_deep: bool,
}

impl JsonError {
    /// Whether it may be valid, and is only nested too deep.
    pub fn is_past_limit(&self) -> bool {
        self.is_too_deep
    }
}

/// Reads `{"tag": …, "data": …}`, and its `"site"` if that is a name. Other keys are ignored.
///
/// # Errors
/// If it is not JSON of that shape, the tag is empty, or the data is nested too deep.
pub fn parse_event(line: &[u8]) -> Result<Event, JsonError> {
    let line = &*super::numbers::respell(line, true);
    let (mut json, is_too_deep) = (serde_json::Deserializer::from_slice(line), Cell::new(false));
    json.disable_recursion_limit();
    let event =
        json.deserialize_map(Record(&is_too_deep)).and_then(|event| json.end().map(|()| event));
    event.map_err(|error| {
        let (message, place) =
            (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        let problem = message.strip_suffix(&place).unwrap_or(&message);
        let problem = match error.is_data() {
            true => problem.to_owned(),
            false => format!(
                r#"not JSON ({problem}); each line must be one whole {{"tag": …, "data": …}}"#
            ),
        };
        JsonError { column: error.column(), problem, is_too_deep: is_too_deep.get() }
    })
}

/// Reads an event's data by itself.
///
/// # Errors
/// If it is not one JSON value, or is nested too deep.
pub fn parse_data(text: &[u8]) -> Result<Data, JsonError> {
    parse(text, true)
}

/// Like [`parse_data`], but every object is a map. A spelling can make an ext or a key that
/// Salt's readers fail on, so this is for JSON from strangers.
///
/// # Errors
/// As for [`parse_data`].
pub fn parse_plain(text: &[u8]) -> Result<Data, JsonError> {
    parse(text, false)
}

fn parse(text: &[u8], has_spellings: bool) -> Result<Data, JsonError> {
    let (text, is_too_deep) = (&*super::numbers::respell(text, has_spellings), Cell::new(false));
    let (mut json, mut out) = (serde_json::Deserializer::from_slice(text), ByteBuf::new());
    json.disable_recursion_limit();
    let read = Transcoder {
        out: &mut out,
        depth_left: JSON_DEPTH_MAX,
        has_spellings,
        is_too_deep: &is_too_deep,
    }
    .deserialize(&mut json);
    let read = read.and_then(|()| json.end());
    let failure = |column, problem| JsonError { column, problem, is_too_deep: is_too_deep.get() };
    read.map_err(|error| failure(error.column(), error.to_string()))?;
    let data = Data::from_msgpack(out.into_vec());
    check(&data, &is_too_deep).map_err(|error| failure(0, error.to_string()))?;
    Ok(data)
}

fn check(data: &Data, is_too_deep: &Cell<bool>) -> Result<(), DataError> {
    data.value().map(drop).inspect_err(|error| is_too_deep.set(matches!(error, DataError::TooDeep)))
}

/// It has the flag of [`Transcoder::is_too_deep`].
struct Record<'a>(&'a Cell<bool>);

impl<'de> Visitor<'de> for Record<'_> {
    type Value = Event;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"one {"tag": …, "data": …} on each line"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Event, A::Error> {
        let (mut tag, mut data, mut origin) = (None::<String>, None, None);
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "tag" if tag.is_some() => return Err(de::Error::duplicate_field("tag")),
                "data" if data.is_some() => return Err(de::Error::duplicate_field("data")),
                "tag" => tag = Some(fields.next_value()?),
                "data" => {
                    let out = data.insert(ByteBuf::new());
                    fields.next_value_seed(Transcoder {
                        out,
                        depth_left: JSON_DEPTH_MAX,
                        has_spellings: true,
                        is_too_deep: self.0,
                    })?;
                }
                // Another program's lines may use the key for something else.
                "site" => origin = origin_at(fields.next_value()?),
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        let missing = |key| {
            de::Error::custom(format_args!(
                r#"no "{key}"; each line needs "tag" and "data", in lower case"#
            ))
        };
        let tag = tag.ok_or_else(|| missing("tag"))?;
        let data = Data::from_msgpack(data.ok_or_else(|| missing("data"))?.into_vec());
        if tag.is_empty() {
            return Err(de::Error::custom("the tag is empty"));
        }
        check(&data, self.0).map_err(de::Error::custom)?;
        Ok(Origin::event(origin, tag, data))
    }
}

/// Anything but a name is passed over, however large or deep it is.
fn origin_at(site: &RawValue) -> Option<Arc<Origin>> {
    let name: String = serde_json::from_str(site.get()).ok()?;
    (1..=64).contains(&name.len()).then(|| Origin::at(&name))
}

/// Appends one JSON value to `out`. Writing to a `ByteBuf` cannot fail.
struct Transcoder<'a> {
    out: &'a mut ByteBuf,
    depth_left: usize,
    has_spellings: bool,
    /// Set beside the error, since serde's own carry only text.
    is_too_deep: &'a Cell<bool>,
}

impl Transcoder<'_> {
    fn child<E: de::Error>(&mut self) -> Result<Transcoder<'_>, E> {
        self.is_too_deep.set(self.depth_left == 0);
        let depth_left =
            self.depth_left.checked_sub(1).ok_or_else(|| E::custom(DataError::TooDeep))?;
        Ok(Transcoder { out: self.out, depth_left, ..*self })
    }

    /// A length is known only at the end, so the header is put in front afterwards.
    fn insert_header(&mut self, start: usize, write_header: impl FnOnce(&mut ByteBuf)) {
        let end = self.out.as_slice().len();
        write_header(self.out);
        let written = &mut self.out.as_mut_vec()[start..];
        written.rotate_left(end - start);
    }
}

impl<'de> DeserializeSeed<'de> for Transcoder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Transcoder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        write::write_nil(self.out).map_err(E::custom)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        write::write_bool(self.out, value).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        write::write_uint(self.out, number).map(drop).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        write::write_sint(self.out, number).map(drop).map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        write::write_f64(self.out, number).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        write::write_str(self.out, text).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let (start, mut len) = (self.out.as_slice().len(), 0);
        while items.next_element_seed(self.child()?)?.is_some() {
            len += 1;
        }
        self.insert_header(start, |out| _ = write::write_array_len(out, len));
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        let (start, mut len) = (self.out.as_slice().len(), 0);
        while entries.next_key_seed(self.child()?)?.is_some() {
            entries.next_value_seed(self.child()?)?;
            len += 1;
        }
        self.insert_header(start, |out| _ = write::write_map_len(out, len));
        if len == 1
            && self.has_spellings
            && let Some(meant) = unspell(Value(&self.out.as_slice()[start..]))
        {
            self.out.as_mut_vec().splice(start.., meant.into_vec());
        }
        Ok(())
    }
}

/// The value that a one-key object spells. If it spells none, it is an ordinary map.
fn unspell(object: Value<'_>) -> Option<ByteBuf> {
    let (key, value) = object.entries().next()?;
    let mut out = ByteBuf::new();
    let mut ext = |kind, bytes: &[u8]| {
        write::write_ext_meta(&mut out, bytes.len().try_into().ok()?, kind).ok()?;
        out.as_mut_vec().extend_from_slice(bytes);
        Some(())
    };
    match key.as_str()? {
        DATETIME => ext(DATETIME_EXT, value.as_str()?.as_bytes())?,
        EXT => {
            let (kind, bytes) = pair(value)?;
            ext(kind.as_i64()?.try_into().ok()?, &hex::decode(bytes.as_str()?).ok()?)?;
        }
        BYTES => write::write_bin(&mut out, &hex::decode(value.as_str()?).ok()?).ok()?,
        FLOAT => {
            let number = value.as_str()?.parse().ok().filter(|number: &f64| !number.is_finite())?;
            write::write_f64(&mut out, number).ok()?;
        }
        MAP => {
            let Token::Array(len) = value.token() else {
                return None;
            };
            write::write_map_len(&mut out, len).ok()?;
            for item in value.items() {
                let (key, Value(mut rest)) = pair(item)?;
                msgpack::skip(&mut rest).ok()?;
                out.as_mut_vec().extend_from_slice(&key.0[..key.0.len() - rest.len()]);
            }
        }
        _ => return None,
    }
    Some(out)
}

fn pair(array: Value<'_>) -> Option<(Value<'_>, Value<'_>)> {
    let mut items = array.items();
    items.next().zip(items.next()).filter(|_| array.token() == Token::Array(2))
}
