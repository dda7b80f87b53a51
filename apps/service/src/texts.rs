//! A setting that is one text, or a list of them.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

const SHELL_WORDS: [&str; 8] = ["|", "||", "&&", ";", "<", ">", ">>", "2>&1"];

/// Which of the two it was given as.
#[derive(Debug)]
pub enum Texts {
    /// Text in quotes.
    One(String),
    /// A list.
    Many(Vec<String>),
}

impl Texts {
    /// As the words of a command, which no shell reads.
    ///
    /// # Errors
    /// If it is one line that needs a shell.
    pub fn into_command(self) -> Result<Vec<String>, &'static str> {
        let Self::One(line) = self else { return Ok(self.as_slice().into()) };
        let words = shlex::split(&line).ok_or("the command has an unclosed quote")?;
        match line.contains(['$', '`'])
            || words.iter().any(|word| SHELL_WORDS.contains(&word.as_str()))
        {
            true => Err(
                "no shell reads the command; write it as a list of words, or put it in a script",
            ),
            false => Ok(words),
        }
    }

    /// As a list, either way.
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Texts;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text in quotes, or a list of texts")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Texts, E> {
                Ok(Texts::One(text.into()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Texts, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(Texts::Many)
            }
        }

        input.deserialize_any(Either)
    }
}

/// Reads a list of texts, for which one text will do.
///
/// # Errors
/// If it is neither.
pub fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(Texts::deserialize(input)?.as_slice().into())
}

/// Reads a [`list`] of globs, for an owner that may have `count_max` of them.
///
/// # Errors
/// If there are too many, or one is empty or too long for the bus.
pub fn globs<'de, D: Deserializer<'de>>(
    input: D,
    count_max: usize,
) -> Result<Vec<String>, D::Error> {
    let (globs, len_max) = (list(input)?, tagbus_core::Pattern::LEN_MAX);
    if globs.len() > count_max || globs.iter().any(|glob| !(1..=len_max).contains(&glob.len())) {
        return Err(D::Error::custom(format_args!(
            r#"expected up to {count_max} patterns of 1 to {len_max} bytes, such as ["app/*"]"#
        )));
    }
    Ok(globs)
}
