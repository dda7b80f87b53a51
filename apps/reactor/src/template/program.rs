//! What an expression is compiled to.
//!
//! MiniJinja takes 8 KiB for each, however short. So a plain field is looked up without it, and
//! rules that have the same expression share it.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex, Weak};

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use tagbus_service::lock;

use super::syntax::Named;
use super::{context, ordering};

type Key = (String, Missing);
type Compiled = minijinja::Expression<'static, 'static>;

static LENIENT: LazyLock<Environment<'_>> =
    LazyLock::new(|| environment(UndefinedBehavior::Chainable));
static STRICT: LazyLock<Environment<'_>> =
    LazyLock::new(|| environment(UndefinedBehavior::SemiStrict));

static IN_USE: LazyLock<Mutex<HashMap<Key, Weak<Compiled>>>> = LazyLock::new(Mutex::default);

/// What comes of using a field that the event lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(super) enum Missing {
    IsEmpty,
    Fails,
}

#[derive(Clone)]
pub(super) enum Program {
    /// Names with dots between them.
    Field(Box<str>),
    Compiled(Arc<Compiled>),
}

impl Program {
    pub(super) fn compile(source: &str, missing: Missing) -> Result<Self, Error> {
        let is_name = |name: &str| {
            name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        if source == "tag"
            || source.strip_prefix("data.").is_some_and(|it| it.split('.').all(is_name))
        {
            return Ok(Self::Field(source.into()));
        }
        let (mut in_use, key) = (lock(&IN_USE), (source.to_owned(), missing));
        if let Some(compiled) = in_use.get(&key).and_then(Weak::upgrade) {
            return Ok(Self::Compiled(compiled));
        }
        let environment = if missing == Missing::Fails { &STRICT } else { &LENIENT };
        // As it was written first, so that an error speaks of what its author can see.
        contained(|| environment.compile_expression(source).map(drop))?;
        let compiled = Arc::new(contained(|| {
            environment.compile_expression_owned(ordering::rewrite(source))
        })?);
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, compiled| compiled.strong_count() > 0);
        }
        in_use.insert(key, Arc::downgrade(&compiled));
        Ok(Self::Compiled(compiled))
    }

    pub(super) fn run(&self, variables: Value) -> Result<Value, Error> {
        match self {
            Self::Field(path) => {
                path.split('.').try_fold(variables, |value, name| value.get_attr(name))
            }
            Self::Compiled(compiled) => contained(|| compiled.eval(variables)),
        }
    }

    /// The first name in it that is no variable or function.
    pub(super) fn unknown_name(&self) -> Option<String> {
        let Self::Compiled(compiled) = self else { return None };
        let known = ["tag", "data", "site", "range", "dict", ordering::FUNCTION];
        compiled
            .undeclared_variables(false)
            .into_iter()
            .filter(|it| !known.contains(&it.as_str()))
            .min()
    }
}

/// The error that any use of this name would end in, if it does not exist.
pub(super) fn lack_of(name: &Named) -> Option<String> {
    let mut state = LENIENT.empty_state();
    let (error, kind, name) = match name {
        Named::Filter(name) => (state.apply_filter(name, &[]).err()?, "filter", name),
        Named::Test(name) => (state.perform_test(name, &[]).err()?, "test", name),
    };
    matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest)
        .then(|| format!("{kind} {name} is unknown"))
}

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function(ordering::FUNCTION, ordering::in_order);
    environment.add_filter("quote", |word: String| match shlex::try_quote(&word) {
        Ok(quoted) => Ok(Value::from_safe_string(quoted.into())),
        Err(error) => Err(Error::new(ErrorKind::InvalidOperation, error.to_string())),
    });
    environment.add_filter("tojson", |value: Value| context::to_json(&value));
    environment
}

/// Events come from outside, so no value in one may take a rule down with it.
fn contained<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(ErrorKind::InvalidOperation.into()))
}

pub(super) fn describe(error: &Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), String::from)
}
