//! Reads a TOML file of settings, and says where it is wrong.

use std::borrow::Cow;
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

    /// The same with no tables but these, so that a mistake in another does not matter.
    #[must_use]
    pub fn with_only(&self, tables: &[&str]) -> Self {
        let Ok(text) = decode(&self.bytes) else {
            return Self { bytes: self.bytes.clone(), dir: self.dir.clone() };
        };
        let mut is_kept = true;
        let lines = text.lines().filter(|line| {
            let name =
                line.trim_start().strip_prefix('[').map(|rest| rest.trim_start_matches(['[', ' ']));
            if let Some(name) = name.filter(|name| name.starts_with(char::is_alphabetic)) {
                is_kept =
                    name.split(['.', ']', ' ']).next().is_some_and(|name| tables.contains(&name));
            }
            is_kept
        });
        Self { bytes: Vec::from_iter(lines).join("\n").into(), dir: self.dir.clone() }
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
        let text = decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
        let config: Self = toml::from_str(&text).map_err(|error| {
            let line = error.span().map(|span| line_at(text.as_bytes(), span.start));
            let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
            let named = error
                .span()
                .and_then(|span| text.get(span))
                .map(|key| key.trim_matches(['"', '\'']));
            let problem = match unknown_key::<Self>(&text).filter(|(key, _)| named == Some(key)) {
                Some((key, valid)) => explain_key::<Self>(&key, valid),
                None => format!("{}{}", error.message(), hint_for(source)),
            };
            ConfigError { line, problem }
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
    match decode(&read_up_to(path, 1)?).map_err(|_| "it is not in UTF-8")?.trim() {
        "" => Err("it is empty".into()),
        secret => Ok(secret.into()),
    }
}

/// Reads UTF-8, or whatever a byte order mark says.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ConfigError> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    match text.find(|it| it == '\0' || has_errors && it == char::REPLACEMENT_CHARACTER) {
        Some(offset) => {
            let problem = "this is not UTF-8; save the file as UTF-8".into();
            Err(ConfigError { line: Some(line_at(text.as_bytes(), offset)), problem })
        }
        None => Ok(text),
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

/// The first key that `T` does not know, with those that it does in that place.
fn unknown_key<T: Settings>(text: &str) -> Option<(String, &'static [&'static str])> {
    match toml::from_str::<serde_value::Value>(text).ok()?.deserialize_into::<T>() {
        Err(serde_value::DeserializerError::UnknownField(key, valid)) => Some((key, valid)),
        _ => None,
    }
}

/// What people most often get wrong in a line that looks like this.
fn hint_for(line: &str) -> &'static str {
    match line.trim() {
        _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
        _ if line.starts_with("```") => "; remove the lines of ``` around it",
        _ if line.contains('\u{a0}') => "; replace its no-break space with a plain one",
        _ if !line.contains('=') && line.contains(": ") => {
            "; this is TOML, so write key = \"value\""
        }
        "[[reactor]]" => "; a rule is written [[reaction]]",
        "[client]" | "[link]" | "[reaction]" | "[schedule]" | "[worker]" | "[limit]"
        | "[process]" | "[reaction.action]" | "[token]" | "[gateway.token]" => {
            "; give it double brackets, [[like this]]"
        }
        _ => "",
    }
}

fn explain_key<T: Settings>(key: &str, valid: &[&str]) -> String {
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
    let is_known_in = |table: &str| unknown_key::<T>(&format!("{table}\n{key:?} = []")).is_none();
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
