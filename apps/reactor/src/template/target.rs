//! A job's target. An event may put names into it, and nothing that Salt would read as more.

use minijinja::Value;
use minijinja::value::ValueKind;
use tagbus_salt::client::TargetType::{self, Compound, CompoundPillarExact, Glob, List};

use super::context::Context;
use super::syntax::Cost;
use super::text::Template;

/// The prefixes of the regex matchers in a compound target.
const REGEX_PREFIXES: [&str; 3] = ["E", "P", "J"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TargetTemplate {
    pub(crate) kind: TargetType,
    /// The ids of a list, or else one expression.
    parts: Vec<Template>,
}

impl TargetTemplate {
    pub(crate) fn parse(texts: &[String], kind: Option<TargetType>) -> Result<Self, String> {
        let kind = kind.unwrap_or(if texts.len() == 1 { Glob } else { List });
        let parts =
            texts.iter().map(|it| Template::parse(it.trim())).collect::<Result<Vec<_>, _>>()?;
        let is_regex = |word: &str| match kind {
            TargetType::Pcre | TargetType::GrainPcre | TargetType::PillarPcre => true,
            Compound | CompoundPillarExact => word.split_once('@').is_some_and(|(prefix, _)| {
                prefix.contains('\0') || REGEX_PREFIXES.iter().any(|it| prefix.starts_with(it))
            }),
            _ => false,
        };
        let outlines: Vec<_> = parts.iter().map(|part| part.outline("\0")).collect();
        if parts.is_empty() || outlines.iter().any(String::is_empty) {
            Err("the target is empty; for all minions, write \"*\"".into())
        } else if parts.len() > 1 && kind != List {
            Err("only the target_type \"list\" takes several targets".into())
        } else if outlines[0]
            .split(|it: char| it.is_whitespace() || it.is_control() && it != '\0')
            .any(|word| word.contains('\0') && is_regex(word))
        {
            Err("a regex cannot be filled in from an event; use a glob or a list".into())
        } else {
            Ok(Self { kind, parts })
        }
    }

    pub(crate) fn cost(&self) -> Cost {
        self.parts.iter().map(Template::cost).sum()
    }

    /// The ids of a list, or else one expression.
    pub(crate) fn fill(&self, context: &Context) -> Result<Vec<String>, String> {
        let guard = |value: &Value, text: &str| self.check_name(value, text);
        let mut filled = Vec::new();
        for part in &self.parts {
            let list = part.sole_expression().filter(|_| self.kind == List);
            match list.map(|it| Ok::<_, String>((it, it.value(context)?))).transpose()? {
                Some((expression, ids))
                    if matches!(ids.kind(), ValueKind::Seq | ValueKind::Iterable) =>
                {
                    for id in ids.try_iter().into_iter().flatten() {
                        filled.push(expression.spell(&id, Some(&guard))?);
                    }
                }
                _ if self.kind == List => {
                    let ids = part.text(context, Some(&guard))?;
                    filled.extend(
                        ids.split([',', ' ']).filter(|it| !it.is_empty()).map(String::from),
                    );
                }
                _ => filled.push(part.text(context, Some(&guard))?),
            }
        }
        if filled.is_empty() { Err("the target is an empty list".into()) } else { Ok(filled) }
    }

    /// An empty name would turn `{{ name }}*` into everyone.
    fn check_name(&self, value: &Value, text: &str) -> Result<(), &'static str> {
        let marks = if matches!(self.kind, Glob | List) { "-_.+:@" } else { "-_.+" };
        let is_name = (value.as_str().is_some() || value.is_number())
            && (1..=255).contains(&text.len())
            && text.chars().all(|it| crate::text::is_in_word(it) || marks.contains(it))
            && (matches!(self.kind, Glob | List) || !["and", "or", "not"].contains(&text));
        is_name.then_some(()).ok_or("is not a plain name, and could widen the job's target")
    }
}
