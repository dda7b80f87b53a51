//! YAML as Salt reads it: version 1.1's `yes`, `0x1f` and `1:30`, but no octal and no dates.

mod read;
mod write;

pub(crate) use self::read::Yaml;
pub use self::read::YamlError;
pub use self::write::to_writer;
use crate::data::Data;

/// Reads one document.
///
/// # Errors
/// If it is not YAML, or is past a limit.
pub fn parse_data(text: &str) -> Result<Data, YamlError> {
    Yaml::parse_frugally(text).map(|document| Data::from_serde(&document))
}
