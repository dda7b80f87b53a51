//! Reads a TOML file of settings, and says where it is wrong.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

/// What is wrong with a config file, and on which line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct ConfigError {
    line: Option<usize>,
    problem: String,
}

impl ConfigError {
    fn whole(problem: impl ToString) -> Self {
        Self { line: None, problem: problem.to_string() }
    }
}

/// A config file, which may have the settings of several parts in it.
pub struct ConfigFile {
    bytes: Vec<u8>,
    dir: PathBuf,
}

impl ConfigFile {
    /// Reads it.
    ///
    /// # Errors
    /// If it cannot be read, or is too large.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let bytes = read_up_to(path, 8).map_err(ConfigError::whole)?;
        Ok(Self { bytes, dir: path.with_file_name("") })
    }

    /// Its settings. Relative paths among them start from the file's own directory.
    ///
    /// # Errors
    /// As for [`Settings::parse`].
    pub fn settings<T: Settings>(&self) -> Result<T, ConfigError> {
        let mut settings = T::parse(&self.bytes)?;
        settings.paths().into_iter().for_each(|path| *path = self.dir.join(&*path));
        Ok(settings)
    }
}

/// What a config file is read into.
pub trait Settings: DeserializeOwned {
    /// The header of each table, and the words for where that is.
    const PLACES: &[(&str, &str)];

    /// Keys that people bring from elsewhere, and what to do about each.
    const HINTS: &[(&str, &str)];

    /// Checks the rules that hold between the settings.
    ///
    /// # Errors
    /// The key at fault, and what is wrong with it.
    fn check(&self) -> Result<(), (&'static str, String)>;

    /// Those that are paths.
    fn paths(&mut self) -> Vec<&mut PathBuf>;

    /// Reads a file's contents.
    ///
    /// # Errors
    /// If it is not TOML, or a key or value is wrong.
    fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..] = bytes {
            return Err(ConfigError::whole("it is in UTF-16; save it as UTF-8"));
        }
        let text = str::from_utf8(bytes).map_err(|error| ConfigError {
            line: Some(line_at(bytes, error.valid_up_to())),
            problem: "this is not UTF-8; save the file as UTF-8".into(),
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let config: Self = toml::from_str(&text).map_err(|error| {
            let line = error.span().map(|span| line_at(text.as_bytes(), span.start));
            let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
            ConfigError { line, problem: explain::<Self>(error.message(), source) }
        })?;
        config.check().map_err(|(key, problem)| {
            let first_word = |line: &str| {
                line.split(['[', ']', '=', ' ', '\t']).find(|it| !it.is_empty()) == Some(key)
            };
            ConfigError { line: text.lines().position(first_word).map(|index| index + 1), problem }
        })?;
        Ok(config)
    }
}

/// Reads a password, a token or a key, however its editor has saved it.
///
/// # Errors
/// If it cannot be read, or is empty, over 1 MiB or not text.
pub fn read_secret(path: &Path) -> Result<String, String> {
    let bytes = read_up_to(path, 1)?;
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    match text.ok_or("it is not in UTF-8")?.trim_start_matches('\u{feff}').trim() {
        "" => Err("it is empty".into()),
        secret => Ok(secret.into()),
    }
}

fn read_up_to(path: &Path, mebibytes: u64) -> Result<Vec<u8>, String> {
    let (mut bytes, len_max) = (Vec::new(), mebibytes << 20);
    let read =
        std::fs::File::open(path).and_then(|it| it.take(len_max + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > len_max {
        return Err(format!("it is larger than the limit of {mebibytes} MiB"));
    }
    Ok(bytes)
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count()
}

/// Serde lists the keys that it expected, in backquotes after the one that it met.
fn explain<T: Settings>(message: &str, source: &str) -> String {
    let unknown =
        message.strip_prefix("unknown field `").and_then(|it| it.rsplit_once("`, expected"));
    let Some((key, expected)) = unknown else {
        let hint = match source {
            _ if source.contains(['“', '”', '‘', '’']) => "; use straight quotes",
            _ if source.starts_with("```") => "; remove the lines of ``` around it",
            _ if source.contains('\u{a0}') => "; replace its no-break space with a plain one",
            _ if !source.contains('=') && source.contains(": ") => {
                "; this is TOML, so write key = \"value\""
            }
            _ if message.ends_with("map, expected a sequence") => {
                "; give it double brackets, [[like this]]"
            }
            _ if source.trim().starts_with("[[reactor]]") => "; a rule is written [[reaction]]",
            _ if message.ends_with("expected a string") => "; put it in quotes",
            _ => "",
        };
        return format!("{message}{hint}");
    };
    let valid: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    if let Some((_, hint)) = T::HINTS.iter().find(|(keys, _)| keys.split(' ').any(|it| it == key)) {
        return format!("unknown key `{key}`; {hint}");
    } else if let Some(place) = place_of::<T>(key) {
        return format!("the key `{key}` belongs {place}");
    }
    let likeness = |valid: &str| strsim::jaro_winkler(&key.to_lowercase(), valid);
    let nearest = valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    format!(
        "unknown key `{key}`; the nearest is `{}` (the keys here are {})",
        nearest.unwrap_or(&""),
        valid.join(", ")
    )
}

/// Where a key belongs, if it is right for another part of the file.
fn place_of<T: Settings>(key: &str) -> Option<&'static str> {
    let is_known_in = |table: &str| {
        let probe = toml::from_str::<T>(&format!("{table}\n{key:?} = []"));
        !probe.is_err_and(|error| error.message().starts_with("unknown field"))
    };
    let is_plain = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    T::PLACES.iter().find(|(table, _)| is_plain && is_known_in(table)).map(|(_, place)| *place)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_is_read_whole_or_refused() {
        let read = |bytes: &[u8]| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            super::read_secret(file.path())
        };
        assert_eq!(read("\u{feff}sesame\r\n".as_bytes()).unwrap(), "sesame");
        assert_eq!(read(b" \n").unwrap_err(), "it is empty");
        assert_eq!(read(b"s\0e\0").unwrap_err(), "it is not in UTF-8");
        assert!(read(&vec![b'x'; (1 << 20) + 1]).unwrap_err().contains("limit of 1 MiB"));
    }
}
