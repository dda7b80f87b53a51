//! Expressions in a rule, filled in from an event.
//!
//! A rule's structure comes from the config alone. Nothing is rendered and then parsed: each
//! `{{ expression }}` gives one value, which stands where the expression stood.

mod context;
mod shape;
mod target;

use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};

pub(crate) use self::context::Context;
pub(crate) use self::shape::Shape;
pub(crate) use self::target::TargetTemplate;
use crate::excerpt;

const EXPRESSION_LEN_MAX: usize = 4096;

/// The most that one text or one argument may be filled to.
const FILLED_LEN_MAX: usize = 64 << 20;

/// A condition on a field that an event lacks is false, but an action needs its values.
static LENIENT: LazyLock<Environment<'_>> =
    LazyLock::new(|| environment(UndefinedBehavior::Chainable));
static STRICT: LazyLock<Environment<'_>> =
    LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("quote", |word: String| match shlex::try_quote(&word) {
        Ok(quoted) => Ok(Value::from_safe_string(quoted.into())),
        Err(error) => Err(minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string())),
    });
    // These mark their results as safe, but for HTML and not for a shell.
    environment.add_filter("tojson", |value: Value| context::to_json(&value));
    ["escape", "e"].into_iter().for_each(|name| environment.remove_filter(name));
    environment
}

#[derive(Clone)]
pub(crate) struct Expression {
    source: Box<str>,
    compiled: Arc<minijinja::Expression<'static, 'static>>,
}

impl Expression {
    /// One that stands by itself in the config, with or without its braces.
    pub(crate) fn bare(source: &str) -> Result<Self, String> {
        let inside = source.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        Self::compile(inside.unwrap_or(source), &LENIENT)?.checked()
    }

    fn compile(source: &str, environment: &'static Environment<'_>) -> Result<Self, String> {
        let source = source.trim();
        if source.len() > EXPRESSION_LEN_MAX {
            return Err(format!("an expression may have at most {EXPRESSION_LEN_MAX} bytes"));
        }
        match contained(|| environment.compile_expression_owned(source.to_owned())) {
            Ok(compiled) => Ok(Self { source: source.into(), compiled: compiled.into() }),
            Err(error) => Err(format!("cannot read `{source}`: {}", describe(&error))),
        }
    }

    /// Finds misspelt names now, and not at the first event.
    fn checked(self) -> Result<Self, String> {
        let is_known = |name: &String| ["tag", "data", "range", "dict"].contains(&name.as_str());
        if let Some(name) =
            self.compiled.undeclared_variables(false).iter().filter(|it| !is_known(it)).min()
        {
            return Err(format!(
                "`{name}` means nothing in `{}`; write data.{name} for a field of the event, or '{name}' for text",
                self.source
            ));
        }
        let trial =
            contained(|| LENIENT.compile_expression_owned(self.source.to_string())?.eval(()));
        match trial {
            Err(error)
                if matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest) =>
            {
                Err(self.failure(describe(&error)))
            }
            _ => Ok(self),
        }
    }

    pub(crate) fn value(&self, context: &Context) -> Result<Value, String> {
        contained(|| self.compiled.eval(context.0.clone())).map_err(|error| match error.kind() {
            ErrorKind::UndefinedError => self.missing(),
            _ => self.failure(describe(&error)),
        })
    }

    /// Its value as text, by which events are told apart. Those that lack the field are alike.
    pub(crate) fn key(&self, context: &Context) -> Result<String, String> {
        self.spell(&self.value(context)?, None)
    }

    fn defined(&self, context: &Context) -> Result<Value, String> {
        Some(self.value(context)?)
            .filter(|value| !value.is_undefined())
            .ok_or_else(|| self.missing())
    }

    fn spell(&self, value: &Value, guard: Guard<'_>) -> Result<String, String> {
        let mut text = String::new();
        match value.kind() {
            ValueKind::Seq | ValueKind::Map | ValueKind::Iterable | ValueKind::Plain => {
                text = context::to_json(value).map_err(|error| self.failure(describe(&error)))?;
            }
            _ => _ = write!(text, "{value}"),
        }
        match guard.map_or(Ok(()), |guard| guard(value, &text)) {
            Ok(()) => Ok(text),
            Err(problem) => Err(self
                .failure(format_args!("{:?} {problem}", &text[..text.floor_char_boundary(100)]))),
        }
    }

    fn missing(&self) -> String {
        self.failure(
            "the event has no such field; check it in `when`, or give it a `| default(...)`",
        )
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

/// Says what is wrong with a value for the place that it is to go. It is given the value as text.
pub(crate) type Guard<'a> = Option<&'a dyn Fn(&Value, &str) -> Result<(), &'static str>>;

/// Text with expressions in it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template(Vec<Piece>);

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(Box<str>),
    Value(Expression),
}

impl Template {
    pub(crate) fn parse(mut rest: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let (text, after) = rest.split_once("{{").map_or((rest, None), |it| (it.0, Some(it.1)));
            if text.split_once("{%").is_some_and(|(_, block)| block.contains("%}")) {
                return Err(
                    "there are no {% blocks %} here; write {{ a if condition else b }}".into()
                );
            }
            pieces.extend((!text.is_empty()).then(|| Piece::Text(text.into())));
            let Some(after) = after else { break };
            let expression;
            (expression, rest) = Self::split_expression(after)?;
            pieces.push(Piece::Value(expression));
        }
        pieces.shrink_to_fit();
        Ok(Self(pieces))
    }

    /// An expression may have braces of its own, so it ends at the first that complete it.
    fn split_expression(text: &str) -> Result<(Expression, &str), String> {
        let mut problem = None;
        let ends = (0..text.len().min(2 * EXPRESSION_LEN_MAX))
            .filter(|&at| text.as_bytes()[at..].starts_with(b"}}"));
        for end in ends.take(32) {
            match Expression::compile(&text[..end], &STRICT) {
                Ok(expression) => return Ok((expression.checked()?, &text[end + 2..])),
                Err(error) => _ = problem.get_or_insert(error),
            }
        }
        Err(problem.unwrap_or_else(|| {
            "a {{ has no }}; for the braces themselves, write {{ '{{' }}".into()
        }))
    }

    pub(crate) fn constant(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// With `stand_in` for each expression.
    pub(crate) fn outline(&self, stand_in: &str) -> String {
        self.0.iter().map(|it| if let Piece::Text(text) = it { text } else { stand_in }).collect()
    }

    fn sole_expression(&self) -> Option<&Expression> {
        if let [Piece::Value(expression)] = &self.0[..] { Some(expression) } else { None }
    }

    pub(crate) fn text(&self, context: &Context, guard: Guard<'_>) -> Result<String, String> {
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(piece) => text.push_str(piece),
                Piece::Value(expression) => {
                    text.push_str(&expression.spell(&expression.defined(context)?, guard)?);
                }
            }
        }
        Ok(text)
    }
}
