//! `<` and `>` on values from an event.
//!
//! MiniJinja orders values of different types by their types. So `data.free < 10` would hold of an
//! event that has no `free`, and `data.used > 90` of any text. Its operators cannot be replaced, so
//! each such comparison is rewritten as a call.

use std::cmp::Ordering;

use minijinja::value::{Rest, ValueKind};
use minijinja::{Error, ErrorKind, Value};

pub(super) const FUNCTION: &str = "in_order";

/// What binds no tighter than a comparison, and so ends an operand.
const BOUNDS: [&str; 11] = ["and", "or", "not", "if", "else", "in", ",", ":", "=", "==", "!="];

/// `0 < a < 9` becomes `in_order(0, '<', a, '<', 9)`.
pub(super) fn rewrite(source: &str) -> String {
    // For each open bracket: where its present comparison would start, and whether it is one.
    let (mut out, mut levels) = (String::new(), vec![(0, false)]);
    let close = |out: &mut String, level: Option<(usize, bool)>| {
        if let Some((start, true)) = level {
            out.insert_str(start, &format!(" {FUNCTION}("));
            out.push_str(") ");
        }
    };
    let (mut rest, mut last) = (source, "");
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_len(rest));
        let is_bound = BOUNDS.contains(&token) && last != "." && (last, token) != ("is", "not");
        if is_bound || [")", "]", "}"].contains(&token) {
            close(&mut out, levels.pop());
        }
        match (token, levels.last_mut()) {
            ("<" | ">" | "<=" | ">=", Some(level)) => {
                level.1 = true;
                out.extend([", '", token, "', "]);
            }
            _ => out.push_str(token),
        }
        if is_bound || ["(", "[", "{"].contains(&token) {
            levels.push((out.len(), false));
        }
        last = if token.trim().is_empty() { last } else { token };
    }
    close(&mut out, levels.pop());
    out
}

fn token_len(text: &str) -> usize {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    match text.chars().next().unwrap_or_default() {
        quote @ ('"' | '\'') => {
            let mut is_escaped = false;
            let ends = |it| {
                let was_escaped = is_escaped;
                is_escaped = it == '\\' && !was_escaped;
                it == quote && !was_escaped
            };
            text[1..].find(ends).map_or(text.len(), |end| end + 2)
        }
        '<' | '>' | '=' | '!' if text[1..].starts_with('=') => 2,
        first if is_word(first) => text.find(|it| !is_word(it)).unwrap_or(text.len()),
        first => first.len_utf8(),
    }
}

pub(super) fn in_order(terms: Rest<Value>) -> Result<bool, Error> {
    for step in terms.windows(3).step_by(2) {
        let holds = match (compare(&step[0], &step[2])?, step[1].as_str().unwrap_or_default()) {
            (Some(Ordering::Less), operator) => operator.starts_with('<'),
            (Some(Ordering::Greater), operator) => operator.starts_with('>'),
            (Some(Ordering::Equal), operator) => operator.ends_with('='),
            (None, _) => false,
        };
        if !holds {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Beside a number, text is read as one, since that is how many beacons send theirs.
fn compare(left: &Value, right: &Value) -> Result<Option<Ordering>, Error> {
    let number = |value: &Value| match value.as_str() {
        Some(text) => text.trim().parse::<f64>().ok(),
        None => f64::try_from(value.clone()).ok(),
    };
    match [left, right].map(Value::kind) {
        kinds if kinds.iter().any(|it| matches!(it, ValueKind::Undefined | ValueKind::None)) => {
            Ok(None)
        }
        [one, other]
            if one == other
                && (one != ValueKind::Number || left.is_integer() && right.is_integer()) =>
        {
            Ok(Some(left.cmp(right)))
        }
        _ => number(left)
            .zip(number(right))
            .map(|(left, right)| left.partial_cmp(&right))
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidOperation,
                    format!("{left:?} and {right:?} have no order"),
                )
            }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With values of one type, the rewriting must change nothing.
    #[test]
    fn a_rewritten_expression_means_the_same() {
        let mut environment = minijinja::Environment::new();
        environment.add_function(FUNCTION, in_order);
        let value =
            |source: &str| environment.compile_expression(source).unwrap().eval(()).unwrap();
        for source in [
            "1 + 2 * 3 > 6 and not 2 <= 1",
            "0<5<9 or 3>=4",
            "[1 < 2, {'a<b': 2 > 3}, (4 >= 4)]",
            "'a' if [1, 2] | length > 1 else 'b > \\' <'",
            "{'if': 3}.if > 2",
            "(2 if 1 > 2 else 5) - 1 < 5 and 1 is not none",
            "dict(a=1 < 2).a and 'b' > 'a' and 1.5 < 2",
            "[1, 2, 3][1 if 1 < 2 else 0:] | length >= 3",
        ] {
            assert!(rewrite(source).contains(FUNCTION));
            assert_eq!(value(&rewrite(source)), value(source), "{}", rewrite(source));
        }
    }
}
