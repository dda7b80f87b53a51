//! An event as clients see it.

use std::io;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::ser::Formatter;
use tagbus_salt::Event;
use tagbus_salt::internal::Plain;

/// `{"data": …, "tag": …}`, with an `error` if the data cannot be read, and the `site` of one
/// from elsewhere.
pub(crate) struct Shown<'a>(pub(crate) &'a Event);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (data, site) = (self.0.payload().value(), self.0.payload().site());
        let len = 2 + usize::from(data.is_err()) + usize::from(site.is_some());
        let mut fields = out.serialize_map(Some(len))?;
        match data {
            Ok(data) => fields.serialize_entry("data", &Plain(data))?,
            Err(error) => {
                fields.serialize_entry("data", &serde_json::Map::new())?;
                fields.serialize_entry("error", &error.to_string())?;
            }
        }
        if let Some(site) = site {
            fields.serialize_entry("site", site)?;
        }
        fields.serialize_entry("tag", self.0.tag())?;
        fields.end()
    }
}

/// For streams, whose clients split lines at more than newlines, and often before decoding.
pub(crate) fn write_ascii_json(value: &impl Serialize, out: &mut impl io::Write) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Ascii))?)
}

struct Ascii;

impl Formatter for Ascii {
    fn write_string_fragment<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.is_ascii() {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..0x80) => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}
