//! Values that several commands take.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tagbus_salt::MatchType;
use tagbus_service::units;

/// Far beyond any real wait, and within what every clock can add.
const DURATION_MAX: Duration = Duration::from_secs(1 << 32);

pub fn duration(text: &str) -> Result<Duration, String> {
    match units::duration(text) {
        Ok(duration) if !duration.is_zero() => Ok(duration.min(DURATION_MAX)),
        _ => Err("expected a positive duration, such as 90s or 1m30s".into()),
    }
}

pub fn frame_size(text: &str) -> Result<usize, String> {
    let size = units::size(text).ok().filter(|&size| size > 0 && u32::try_from(size).is_ok());
    size.ok_or_else(|| "expected a size under 4GiB, such as 64MiB".into())
}

pub fn match_type() -> impl TypedValueParser<Value = MatchType> {
    PossibleValuesParser::new(MatchType::ALL.iter().map(|kind| kind.name()))
        .try_map(|name| name.parse())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_and_too_much_are_refused() {
        assert_eq!(
            (duration("1m30s"), frame_size("4 mib")),
            (Ok(Duration::from_secs(90)), Ok(4 << 20))
        );
        assert_eq!(duration("1e18"), Ok(DURATION_MAX));
        assert!(duration("0s").is_err() && frame_size("0").is_err() && frame_size("4GiB").is_err());
    }
}
