//! Events as JSON, with nothing lost.
//!
//! What JSON has no form for is an object with a single key:
//!
//! | msgpack | JSON |
//! | --- | --- |
//! | bin, or a str that is not UTF-8 | `{"$bytes": "00fffe"}` |
//! | a datetime (ext 78) | `{"$datetime": "20240229T13:37:05.123456"}` |
//! | any other ext | `{"$ext": [79, "92a161"]}` |
//! | NaN and the infinities | `{"$float": "nan"}`, `"inf"`, `"-inf"` |
//! | a map with a key that is not text, or that looks like one of these | `{"$map": [[1, "a"]]}` |
//!
//! A [`Value`](crate::Value) serialises that way, and [`parse_event`] reads it back. That also
//! takes the bare `NaN` and `Infinity` that Python writes.

mod keys;
mod numbers;
pub(crate) mod read;
pub(crate) mod write;

pub use read::{JsonError, parse_data, parse_event};
