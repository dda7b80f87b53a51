//! One expression over `tag`, `data` and `site`.

use std::fmt::{self, Write};

use minijinja::value::ValueKind;
use minijinja::{ErrorKind, Value};

use super::program::{self, Missing, Program};
use super::syntax::{self, Traits};
use super::{Context, Guard, context};
use crate::excerpt;

pub(super) const LEN_MAX: usize = 4096;

#[derive(Clone)]
pub(crate) struct Expression {
    source: Box<str>,
    program: Program,
    pub(super) traits: Traits,
}

impl Expression {
    /// One that stands by itself in the config, with or without braces around it all.
    pub(crate) fn bare(source: &str) -> Result<Self, String> {
        let inside = source.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        match inside.unwrap_or(source) {
            inside if inside.contains("{{") => {
                Err("this is one expression, so leave out the {{ }}, as in data.id == 'web-1'"
                    .into())
            }
            inside => Self::compile(inside, Missing::IsEmpty)?.checked(),
        }
    }

    /// One from between braces. If it provides for a missing field, it does so at any depth.
    pub(super) fn embedded(source: &str) -> Result<Self, String> {
        Self::compile(source, Missing::Fails)
    }

    fn compile(source: &str, missing: Missing) -> Result<Self, String> {
        let source = source.trim();
        if source.len() > LEN_MAX {
            return Err(format!("an expression may have at most {LEN_MAX} bytes"));
        }
        let traits = syntax::read(source).0;
        let missing = if traits.provides_for_missing { Missing::IsEmpty } else { missing };
        // With an `else`, only a missing field leaves it without a value.
        if let Some(closed) = traits.lacks_else.then(|| format!("{source} else ''"))
            && let Ok(program) = Program::compile(&closed, missing)
        {
            return Ok(Self { source: source.into(), program, traits: syntax::read(&closed).0 });
        }
        match Program::compile(source, missing) {
            Ok(program) => Ok(Self { source: source.into(), program, traits }),
            Err(error) => Err(format!("cannot read `{source}`: {}", describe(&error))),
        }
    }

    /// Finds misspelt names now, and not at the first event.
    pub(super) fn checked(self) -> Result<Self, String> {
        if let Some(name) = self.program.unknown_name() {
            let remedy = match name.as_str() {
                "salt" | "pillar" | "grains" | "opts" => {
                    "there are only `tag`, `data` and `site`, and a worker can do the rest".into()
                }
                _ if self.source.contains(&format!("-{name}")) => {
                    "write a key with a dash as data['a-b']".into()
                }
                _ => format!("write data.{name} for a field of the event, or '{name}' for text"),
            };
            return Err(format!("`{name}` means nothing in `{}`; {remedy}", self.source));
        }
        match syntax::read(&self.source).1.iter().find_map(program::lack_of) {
            Some(lack) => Err(self.failure(format_args!(
                "{lack}; Salt's own are not here, and values need no `json` or `yaml`"
            ))),
            None => Ok(self),
        }
    }

    /// It is no error for the event to lack a field, whatever is done with that.
    pub(crate) fn holds(&self, context: &Context) -> Result<bool, String> {
        match self.program.run(context.variables()) {
            Ok(value) => Ok(value.is_true()),
            Err(error) if context.has_missed() || error.kind() == ErrorKind::UndefinedError => {
                Ok(false)
            }
            Err(error) => Err(self.failure(describe(&error))),
        }
    }

    /// Its value as text, by which events are told apart.
    pub(crate) fn key(&self, context: &Context) -> Result<String, String> {
        self.spell(&self.value(context)?, None)
    }

    pub(super) fn value(&self, context: &Context) -> Result<Value, String> {
        let missing = || {
            self.failure(
                "the event has no such field; check it in `when`, or give it a `| default(...)`",
            )
        };
        match self.program.run(context.variables()) {
            Ok(value) if !value.is_undefined() => Ok(value),
            Ok(_) if self.traits.lacks_else => Ok("".into()),
            Ok(_) => Err(missing()),
            Err(error) if error.kind() == ErrorKind::UndefinedError => Err(missing()),
            Err(error) => Err(self.failure(describe(&error))),
        }
    }

    pub(super) fn spell(&self, value: &Value, guard: Guard<'_>) -> Result<String, String> {
        let mut text = String::new();
        match value.kind() {
            ValueKind::Seq | ValueKind::Map | ValueKind::Iterable | ValueKind::Plain => {
                text = context::to_json(value).map_err(|error| self.failure(describe(&error)))?;
            }
            _ => _ = write!(text, "{value}"),
        }
        let is_falsely_safe = value.is_safe() && !self.traits.is_mark_trusted;
        let unmarked = is_falsely_safe.then(|| Value::from(&*text));
        match guard.map_or(Ok(()), |guard| guard(unmarked.as_ref().unwrap_or(value), &text)) {
            Ok(()) => Ok(text),
            Err(problem) => {
                Err(self
                    .failure(format_args!("{:?} {problem}", tagbus_service::excerpt(&text, 100))))
            }
        }
    }

    fn failure(&self, problem: impl fmt::Display) -> String {
        format!("cannot use `{}`: {}", excerpt(&self.source), excerpt(&problem.to_string()))
    }
}

fn describe(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), String::from)
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
