//! Text with expressions in it.

use super::context::Context;
use super::expression::{self, Expression, Guard};
use super::syntax::Cost;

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
            if text.split_once("{#").is_some_and(|(_, comment)| comment.contains("#}")) {
                return Err("there are no {# comments #} here; use TOML's own".into());
            } else if after.is_some_and(|after| after.starts_with("- ")) {
                return Err("there is no {{- here; leave out the dashes and the spaces".into());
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
        let ends = (0..text.len().min(2 * expression::LEN_MAX))
            .filter(|&at| text.as_bytes()[at..].starts_with(b"}}"));
        for end in ends.take(32) {
            match Expression::embedded(&text[..end]) {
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

    /// Whether a shell would meet a `quote`d value inside quotes, or after a backslash.
    pub(crate) fn quotes_within_quotes(&self) -> bool {
        let (mut open, mut is_escaped) = (None, false);
        self.0.iter().any(|piece| match piece {
            Piece::Value(value) => {
                let is_enclosed = std::mem::take(&mut is_escaped) || open.is_some();
                is_enclosed && value.traits.may_be_quoted
            }
            Piece::Text(text) => {
                for mark in text.chars() {
                    match (open, mark) {
                        _ if std::mem::take(&mut is_escaped) => {}
                        (None | Some('"' | '`'), '\\') => is_escaped = true,
                        (None, '"' | '\'' | '`') => open = Some(mark),
                        _ => _ = open.take_if(|open| *open == mark),
                    }
                }
                false
            }
        })
    }

    pub(crate) fn cost(&self) -> Cost {
        self.0
            .iter()
            .map(|it| if let Piece::Value(value) = it { value.cost() } else { Cost::default() })
            .sum()
    }

    pub(super) fn sole_expression(&self) -> Option<&Expression> {
        if let [Piece::Value(expression)] = &self.0[..] { Some(expression) } else { None }
    }

    pub(crate) fn text(&self, context: &Context, guard: Guard<'_>) -> Result<String, String> {
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(piece) => text.push_str(piece),
                Piece::Value(expression) => {
                    let piece = expression.spell(&expression.value(context)?, guard)?;
                    context.spend(piece.len())?;
                    text.push_str(&piece);
                }
            }
        }
        Ok(text)
    }
}
