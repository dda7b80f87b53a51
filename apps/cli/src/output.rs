//! Writing text that came from outside, so that it cannot act on a terminal or forge a line.

use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::ser::Formatter;
use tagbus_salt::{Event, Value};

pub type Stdout = BufWriter<StdoutLock<'static>>;

pub fn stdout() -> Stdout {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// Prints one line on standard error. If that is closed, there is nobody to tell.
pub fn warn(message: impl fmt::Display) {
    let line = format!("tagbus: {}\n", Inert(&message.to_string()));
    _ = io::stderr().write_all(line.as_bytes());
}

/// Control codes, line separators, and the marks that reorder text.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows text with its active characters escaped.
pub struct Inert<'a>(pub &'a str);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.contains(is_active) {
            return f.pad(self.0);
        }
        let mut escaped = String::new();
        for character in self.0.chars() {
            match is_active(character) {
                true => write!(escaped, "{}", character.escape_default())?,
                false => escaped.push(character),
            }
        }
        f.pad(&escaped)
    }
}

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Colour {
    /// For standard output, and only if that is a terminal.
    pub fn paint(self, text: impl fmt::Display) -> impl fmt::Display {
        static IS_WANTED: LazyLock<bool> = LazyLock::new(|| {
            let variable = |name| std::env::var_os(name).unwrap_or_default();
            io::stdout().is_terminal()
                && variable("NO_COLOR").is_empty()
                && variable("TERM") != "dumb"
        });
        fmt::from_fn(move |f| match *IS_WANTED {
            true => write!(f, "\x1b[{}m{text}\x1b[0m", self as u8),
            false => text.fmt(f),
        })
    }
}

/// Writes an event on one line: as its tag, a tab and its data, or all as JSON.
pub fn event(out: &mut impl Write, event: &Event, as_json: bool) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Record<'a> {
        tag: &'a str,
        data: Value<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        site: Option<&'a str>,
    }

    let (tag, data) = (event.tag(), event.payload().value()?);
    if as_json {
        return Ok(json_line(out, &Record { tag, data, site: event.payload().site() })?);
    }
    write!(out, "{}\t", Colour::Cyan.paint(Inert(tag)))?;
    Ok(json_line(out, &data)?)
}

/// Writes compact JSON and a newline.
pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, InertJson))?;
    out.write_all(b"\n")
}

/// Escapes the active characters that JSON itself would let through.
struct InertJson;

impl Formatter for InertJson {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        if text.bytes().any(|byte| byte >= 0x7f) {
            while let Some((at, active)) =
                text.char_indices().find(|&(_, character)| is_active(character))
            {
                write!(out, "{}\\u{:04x}", &text[..at], u32::from(active))?;
                text = &text[at + active.len_utf8()..];
            }
        }
        out.write_all(text.as_bytes())
    }
}
