//! Values that several commands take, read as people type them.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tagbus_salt::MatchType;

/// Reads `90s`, `1m30s`, `1.5 hours`, or a bare number of seconds as `salt -t` does.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "expected a positive duration, such as 90s or 1m30s".into())
}

/// Reads `64MiB`, `500 kb`, or a bare number of bytes.
pub fn frame_size(text: &str) -> Result<usize, String> {
    let size = parse_size::parse_size(text.trim()).ok().and_then(|size| u32::try_from(size).ok());
    size.filter(|&size| size > 0)
        .map(|size| size as usize)
        .ok_or_else(|| "expected a size under 4GiB, such as 64MiB".into())
}

pub fn match_type() -> impl TypedValueParser<Value = MatchType> {
    PossibleValuesParser::new(MatchType::ALL.iter().map(|kind| kind.name()))
        .try_map(|name| name.parse())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_however_they_are_spelled() {
        for text in ["90s", "1m30s", "1m 30s", "90", " 90 S ", "1.5m", "1M30S", "90000ms"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "0s", "-5", "nan", "inf", "soon", "1e400"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_read_however_they_are_spelled() {
        for text in ["4MiB", "4 mib", "4194304", "4096KiB"] {
            assert_eq!(frame_size(text), Ok(4 << 20), "{text}");
        }
        for text in ["", "0", "4GiB", "-1", "big"] {
            assert!(frame_size(text).is_err(), "{text}");
        }
    }
}
