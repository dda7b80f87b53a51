//! A function's arguments, and what an event may not put into them.

use std::collections::BTreeMap;

use minijinja::Value;
use tagbus_salt::{Data, internal};

use crate::template::{Context, Cost, Guard, Shape};
use crate::text::{excerpt, is_in_word};

/// The keyword arguments of Salt's `cmd` functions that are only data to the command.
const DATA_KEYWORDS: [&str; 3] = ["stdin", "env", "context"];
/// The keyword arguments by which functions on the master choose minions.
const TARGET_KEYWORDS: [&str; 3] = ["tgt", "match", "id_"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Arguments {
    pub(crate) function: String,
    pub(crate) is_for_minions: bool,
    pub(crate) args: Vec<Shape>,
    pub(crate) kwargs: Vec<(String, Shape)>,
}

impl Arguments {
    pub(crate) fn cost(&self) -> Cost {
        self.args.iter().chain(self.kwargs.iter().map(|(_, shape)| shape)).map(Shape::cost).sum()
    }

    /// Whether it is one of the `cmd` functions, or is told to call one.
    fn is_command(&self) -> bool {
        let place = match &*self.function {
            "state.single" | "salt.cmd" => 0,
            "salt.execute" => 1,
            function => return function.starts_with("cmd."),
        };
        let inner = self
            .kwargs
            .iter()
            .find(|(name, _)| name == "fun")
            .map(|it| &it.1)
            .or(self.args.get(place));
        matches!(inner, Some(Shape::Text(inner)) if inner.outline("").starts_with("cmd."))
    }

    /// Inside other quotes, the ones that `quote` adds would protect nothing.
    pub(crate) fn check_quoting(&self) -> Result<(), String> {
        let named = self.kwargs.iter().filter(|(name, _)| !DATA_KEYWORDS.contains(&name.as_str()));
        let mut words = self.args.iter().chain(named.map(|(_, shape)| shape));
        match self.is_command()
            && words.any(|it| matches!(it, Shape::Text(text) if text.quotes_within_quotes()))
        {
            true => Err(
                "a value with `| quote` must not stand inside other quotes; close them before it"
                    .into(),
            ),
            false => Ok(()),
        }
    }

    pub(crate) fn fill(
        &self,
        context: &Context,
    ) -> Result<(Vec<Data>, BTreeMap<String, Data>), String> {
        let command: Guard<'_> = self.is_command().then_some(&check_shell_word);
        let name: Guard<'_> = (!self.is_for_minions).then_some(&check_name);
        let is_target_first = self.function.starts_with("key.") || self.function == "salt.execute";
        let arg = |(place, shape): (usize, &Shape)| {
            let arg =
                shape.fill(context, name.filter(|_| place == 0 && is_target_first).or(command))?;
            match self.is_for_minions
                && shape.is_filled_text()
                && arg.value().is_ok_and(internal::Arguments::is_keyword)
            {
                true => Err(format!(
                    "a minion would take {} for a keyword argument; pass it by name, in kwargs",
                    excerpt(&format!("{arg:?}"))
                )),
                false => Ok(arg),
            }
        };
        let kwarg = |(key, shape): &(String, Shape)| {
            let name = name.filter(|_| TARGET_KEYWORDS.contains(&key.as_str()));
            let guard = name.or(command.filter(|_| !DATA_KEYWORDS.contains(&key.as_str())));
            Ok((key.clone(), shape.fill(context, guard)?))
        };
        Ok((
            self.args.iter().enumerate().map(arg).collect::<Result<_, String>>()?,
            self.kwargs.iter().map(kwarg).collect::<Result<_, String>>()?,
        ))
    }
}

fn is_word(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| is_in_word(it) || marks.contains(it))
}

fn check_shell_word(value: &Value, text: &str) -> Result<(), &'static str> {
    (is_word(text, "-_.,:/@+") || value.is_safe())
        .then_some(())
        .ok_or("is not one plain word of a command; add `| quote`, with no quotes around it")
}

fn check_name(_: &Value, text: &str) -> Result<(), &'static str> {
    is_word(text, "-_.+:@")
        .then_some(())
        .ok_or("is not a plain name, and could match other minions")
}
