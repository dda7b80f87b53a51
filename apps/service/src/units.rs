//! Sizes and durations, read as people type them in flags and files.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserializer, Visitor};

/// Reads `90s`, `1m30s`, `1.5 hours`, or a bare number of seconds as `salt -t` does.
///
/// # Errors
/// What was expected.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    duration.ok_or_else(|| "expected a duration, such as 90s or 1m30s".into())
}

/// Reads `64MiB`, `500 kb`, or a bare number of bytes.
///
/// # Errors
/// What was expected.
pub fn size(text: &str) -> Result<usize, String> {
    let size = parse_size::parse_size(text.trim()).ok().and_then(|size| size.try_into().ok());
    size.ok_or_else(|| "expected a size, such as 64MiB".into())
}

/// A size for people, such as `1.5 MiB`.
pub fn show_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

/// Reads a string or a number of a config file with `parse`.
///
/// # Errors
/// The value, and what `parse` expected.
pub fn parsed<'de, D: Deserializer<'de>, T>(
    input: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    input.deserialize_any(Parsed(parse))
}

/// Readers of values in a config file, for serde's `deserialize_with`.
pub mod read {
    use std::time::Duration;

    use serde::Deserializer;
    use tracing::Level;

    use crate::units::parsed;

    /// A [size](super::size).
    pub fn size<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
        parsed(input, crate::units::size)
    }

    /// A size that has no default.
    pub fn some_size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
        size(input).map(Some)
    }

    /// A [duration](super::duration).
    pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        parsed(input, crate::units::duration)
    }

    /// A duration that has no default.
    pub fn some_duration<'de, D: Deserializer<'de>>(
        input: D,
    ) -> Result<Option<Duration>, D::Error> {
        duration(input).map(Some)
    }

    /// The least important level that is logged.
    pub fn level<'de, D: Deserializer<'de>>(input: D) -> Result<Level, D::Error> {
        parsed(input, |text| {
            let text = text.trim().to_lowercase().replace("warning", "warn");
            text.parse().map_err(|_| "expected error, warn, info or debug".into())
        })
    }
}

struct Parsed<T>(fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(|expected| E::custom(format_args!("cannot use {text:?}: {expected}")))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_however_they_are_spelled() {
        for text in ["90s", "1m30s", "1m 30s", "90", " 90 S ", "1.5m", "1M30S", "90000ms"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "-5", "nan", "inf", "soon", "1e400"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_read_however_they_are_spelled() {
        for text in ["4MiB", "4 mib", "4194304", "4096KiB", &show_size(4 << 20)] {
            assert_eq!(size(text), Ok(4 << 20), "{text}");
        }
        for text in ["", "-1", "big"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
