//! YAML as Salt reads it: version 1.1's `yes`, `0x1f` and `1:30`, but no octal and no dates.

mod read;
mod write;

pub(crate) use self::read::Yaml;
pub use self::write::to_string;
use crate::Data;

/// Why a text cannot be read, and on which line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct YamlError(String);

impl YamlError {
    /// Whether it may be valid, and is only nested too deep or made too large by its aliases.
    pub fn is_past_limit(&self) -> bool {
        self.0.ends_with(read::TOO_DEEP) || self.0.ends_with(read::TOO_LARGE)
    }
}

/// Reads one document.
///
/// # Errors
/// If it is not YAML, or is past a limit.
pub fn parse_data(text: &str) -> Result<Data, YamlError> {
    Yaml::parse_frugally(text).map(|document| Data::from_serde(&document)).map_err(YamlError)
}
