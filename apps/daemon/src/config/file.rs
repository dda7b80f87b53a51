//! Reads the TOML file, and says where it is wrong.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Config;

const FILE_LEN_MAX: u64 = 1 << 20;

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

impl Config {
    /// Reads a file. Relative paths in it start from its own directory.
    ///
    /// # Errors
    /// If it cannot be read, or as for [`parse`](Self::parse).
    pub fn read(file: &Path) -> Result<Self, ConfigError> {
        let mut bytes = Vec::new();
        let read =
            File::open(file).and_then(|it| it.take(FILE_LEN_MAX + 1).read_to_end(&mut bytes));
        if read.map_err(ConfigError::whole)? as u64 > FILE_LEN_MAX {
            return Err(ConfigError::whole("it is larger than the limit of 1 MiB"));
        }
        let mut config = Self::parse(&bytes)?;
        for path in [&mut config.sock_dir, &mut config.salt_config].into_iter().flatten() {
            *path = file.with_file_name("").join(&*path);
        }
        Ok(config)
    }

    /// Reads a file's contents.
    ///
    /// # Errors
    /// If it is not TOML, or a key or value is wrong.
    pub fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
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
            ConfigError { line, problem: explain(error.message(), source) }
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

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count()
}

/// Serde lists the keys that it expected, in backquotes after the one that it met.
fn explain(message: &str, source: &str) -> String {
    let unknown =
        message.strip_prefix("unknown field `").and_then(|it| it.rsplit_once("`, expected"));
    let Some((key, expected)) = unknown else {
        let hint = match source {
            _ if source.contains(['“', '”', '‘', '’']) => "; use straight quotes",
            _ if source.contains('\u{a0}') => "; replace its no-break space with a plain one",
            _ if !source.contains('=') && source.contains(": ") => {
                "; this is TOML, so write key = \"value\""
            }
            _ if message.ends_with("map, expected a sequence") => {
                "; give it double brackets, as in [[client]]"
            }
            _ if message.ends_with("expected a string") => "; put it in quotes",
            _ => "",
        };
        return format!("{message}{hint}");
    };
    let valid: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    if let Some(place) = place_of(key) {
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
fn place_of(key: &str) -> Option<&'static str> {
    let places = [
        ("", "before the first [table]"),
        ("[readers]", "under [readers] or [[client]]"),
        ("[[link]]", "under [[link]]"),
    ];
    let is_known_in = |table: &str| {
        let probe = toml::from_str::<Config>(&format!("{table}\n{key:?} = []"));
        !probe.is_err_and(|error| error.message().starts_with("unknown field"))
    };
    let is_plain = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    places.into_iter().find(|(table, _)| is_plain && is_known_in(table)).map(|(_, place)| place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_the_line_and_the_remedy() {
        for (text, expected) in [
            ("\nbugdet = 1", "line 2: unknown key `bugdet`; the nearest is `budget`"),
            ("BUDGET = 1", "line 1: unknown key `BUDGET`; the nearest is `budget`"),
            (
                "[[client]]\nuser = 'a'\nsilent = 1",
                "line 3: unknown key `silent`; the nearest is `silence`",
            ),
            ("[reader]", "line 1: unknown key `reader`; the nearest is `readers`"),
            ("\r\n\r\nbudget = 'lots'", "line 3: cannot use \"lots\": expected a size"),
            ("budget = 128", "line 1: budget is 128 B, and must be from 1MiB"),
            (
                "budget = '2MiB'\nmax_frame = '2MiB'",
                "line 2: max_frame must be from 1 byte to 1 MiB",
            ),
            ("salt_version = 3006.30", "put it in quotes"),
            ("silence = 1", "line 1: the key `silence` belongs under [readers]"),
            ("[readers]\nbudget = 1", "line 2: the key `budget` belongs before the first [table]"),
            ("[client]\nhold = 0", "double brackets"),
            (
                "[[client]]\nuser = 'no such'",
                "line 2: cannot use \"no such\": there is no such user",
            ),
            ("budget: 1MiB", "this is TOML"),
            ("[[client]]\nhold = 0", "line 1: client needs a `command` or a `user`"),
            ("[[link]]\nid = 'a'\naddress = 'tcp:host'", "line 3: cannot use \"tcp:host\""),
        ] {
            let error = Config::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn the_manuals_example_is_good() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/config.md"));
        let manual = manual.unwrap();
        let example = manual.split("```").nth(1).unwrap().trim_start_matches("toml");
        assert_eq!(Config::parse(example.as_bytes()).map(|config| config.links.len()), Ok(1));
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "budget = '4MiB'\ndrain = '90s'\n[readers]\noverflow = 'close'\n";
        let read = |text: &str| format!("{:?}", Config::parse(text.as_bytes()).unwrap());
        for variant in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
            clean.replace('\n', "\r"),
            clean.replace("'4MiB'", "4194304").replace("90s", "1M30S").replace("close", "Close"),
        ] {
            assert_eq!(read(&variant), read(clean));
        }
        assert_ne!(read(clean), read(""));
    }
}
