//! One expression over `tag`, `data` and `site`.

use std::fmt::{self, Write};

use minijinja::value::ValueKind;
use minijinja::{ErrorKind, Value};

use super::context::{self, Context};
use super::evaluator;
use super::program::{self, Missing, Program, describe};
use super::syntax::{self, Cost, Traits};
use crate::text::excerpt;

pub(super) const LEN_MAX: usize = 4096;

/// Says what is wrong with a value for the place that it is to go. It is given the value as text.
pub(crate) type Guard<'a> = Option<&'a dyn Fn(&Value, &str) -> Result<(), &'static str>>;

#[derive(Clone)]
pub(crate) struct Expression {
    source: Box<str>,
    /// What it was compiled from, if that differs.
    closed: Option<Box<str>>,
    missing: Missing,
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
            let traits = syntax::read(&closed).0;
            return Ok(Self {
                source: source.into(),
                closed: Some(closed.into()),
                missing,
                program,
                traits,
            });
        }
        match Program::compile(source, missing) {
            Ok(program) => {
                Ok(Self { source: source.into(), closed: None, missing, program, traits })
            }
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

    pub(crate) fn cost(&self) -> Cost {
        self.traits.cost
    }

    fn run(&self, context: &Context, wants_only_truth: bool) -> Result<Value, minijinja::Error> {
        let is_light = self.cost().is_light(context.event());
        if is_light || matches!(self.program, Program::Field(_)) || !evaluator::is_on_offer() {
            return self.program.run(context.variables());
        }
        evaluator::ask(
            self.closed.as_ref().unwrap_or(&self.source),
            self.missing,
            wants_only_truth,
            context,
        )
    }

    /// It is no error for the event to lack a field, whatever is done with that.
    pub(crate) fn holds(&self, context: &Context) -> Result<bool, String> {
        match self.run(context, true) {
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
        match self.run(context, false) {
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
