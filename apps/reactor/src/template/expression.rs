//! One expression over `tag` and `data`.

use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};

use super::{Context, Guard, context, ordering};
use crate::excerpt;

pub(super) const LEN_MAX: usize = 4096;

/// A condition may ask about a field that an event lacks, but an action needs its values.
static LENIENT: LazyLock<Environment<'_>> =
    LazyLock::new(|| environment(UndefinedBehavior::Chainable));
static STRICT: LazyLock<Environment<'_>> =
    LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function(ordering::FUNCTION, ordering::in_order);
    environment.add_filter("quote", |word: String| match shlex::try_quote(&word) {
        Ok(quoted) => Ok(Value::from_safe_string(quoted.into())),
        Err(error) => Err(minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string())),
    });
    environment.add_filter("tojson", |value: Value| context::to_json(&value));
    environment
}

#[derive(Clone)]
pub(crate) struct Expression {
    source: Box<str>,
    compiled: Arc<minijinja::Expression<'static, 'static>>,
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
            inside => Self::compile(inside, &LENIENT)?.checked(),
        }
    }

    /// One from between braces. If it provides for a missing field, that may be missing at any depth.
    pub(super) fn embedded(source: &str) -> Result<Self, String> {
        let provides = ["default", "defined"].iter().any(|word| source.contains(word));
        Self::compile(source, if provides { &LENIENT } else { &STRICT })
    }

    fn compile(source: &str, environment: &'static Environment<'_>) -> Result<Self, String> {
        let source = source.trim();
        if source.len() > LEN_MAX {
            return Err(format!("an expression may have at most {LEN_MAX} bytes"));
        }
        // As it was written first, so that an error speaks of what its author can see.
        let compile = || {
            environment
                .compile_expression_owned(source.to_owned())
                .and_then(|_| environment.compile_expression_owned(ordering::rewrite(source)))
        };
        match contained(compile) {
            Ok(compiled) => Ok(Self { source: source.into(), compiled: compiled.into() }),
            Err(error) => Err(format!("cannot read `{source}`: {}", describe(&error))),
        }
    }

    /// Finds misspelt names now, and not at the first event.
    pub(super) fn checked(self) -> Result<Self, String> {
        let known = ["tag", "data", "range", "dict", ordering::FUNCTION];
        let names = self.compiled.undeclared_variables(false);
        if let Some(name) = names.iter().filter(|name| !known.contains(&name.as_str())).min() {
            let remedy = match name.as_str() {
                "salt" | "pillar" | "grains" | "opts" => {
                    "there are only `tag` and `data`, and a worker can do the rest".into()
                }
                _ if self.source.contains(&format!("-{name}")) => {
                    "write a key with a dash as data['a-b']".into()
                }
                _ => format!("write data.{name} for a field of the event, or '{name}' for text"),
            };
            return Err(format!("`{name}` means nothing in `{}`; {remedy}", self.source));
        }
        let trial = || LENIENT.compile_expression_owned(self.source.to_string())?.eval(());
        match contained(trial) {
            Err(error)
                if matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest) =>
            {
                Err(self.failure(format_args!(
                    "{}; Salt's own are not here, and values need no `json` or `yaml`",
                    describe(&error)
                )))
            }
            _ => Ok(self),
        }
    }

    /// It is no error for the event to lack a field, whatever is done with that.
    pub(crate) fn holds(&self, context: &Context) -> Result<bool, String> {
        match contained(|| self.compiled.eval(context.variables())) {
            Ok(value) => Ok(value.is_true()),
            Err(_) if context.has_missed() => Ok(false),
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
        match contained(|| self.compiled.eval(context.variables())) {
            Ok(value) if !value.is_undefined() => Ok(value),
            // An `if` with no `else`.
            Ok(_) if self.source.contains(" if ") && !self.source.contains(" else ") => {
                Ok("".into())
            }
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
        // Other filters make or keep the mark of safety too, though not for a shell.
        let is_falsely_safe = value.is_safe() && !matches!(self.last_filter(), "quote" | "safe");
        let unmarked = is_falsely_safe.then(|| Value::from(&*text));
        match guard.map_or(Ok(()), |guard| guard(unmarked.as_ref().unwrap_or(value), &text)) {
            Ok(()) => Ok(text),
            Err(problem) => Err(self
                .failure(format_args!("{:?} {problem}", &text[..text.floor_char_boundary(100)]))),
        }
    }

    pub(super) fn last_filter(&self) -> &str {
        self.source.rsplit_once('|').map_or("", |(_, name)| name.trim().trim_end_matches("()"))
    }

    fn failure(&self, problem: impl fmt::Display) -> String {
        format!("cannot use `{}`: {}", excerpt(&self.source), excerpt(&problem.to_string()))
    }
}

/// Events come from outside, so no value in one may take a rule down with it.
fn contained<T>(work: impl FnOnce() -> Result<T, minijinja::Error>) -> Result<T, minijinja::Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(ErrorKind::InvalidOperation.into()))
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
