//! Data from the config, whose texts may have expressions in them.

use minijinja::Value;
use tagbus_salt::Data;

use super::context::{Context, FILLED_LEN_MAX, to_data};
use super::expression::Guard;
use super::syntax::Cost;
use super::text::Template;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    Integer(i64),
    Float(f64),
    Bool(bool),
    Text(Template),
    List(Vec<Self>),
    Map(Vec<(String, Self)>),
}

impl Shape {
    pub(crate) fn parse(value: toml::Value) -> Result<Self, String> {
        Ok(match value {
            toml::Value::Integer(number) => Self::Integer(number),
            toml::Value::Float(number) => Self::Float(number),
            toml::Value::Boolean(value) => Self::Bool(value),
            toml::Value::String(text) => Self::Text(Template::parse(&text)?),
            toml::Value::Datetime(time) => Self::Text(Template::parse(&time.to_string())?),
            toml::Value::Array(items) => {
                Self::List(items.into_iter().map(Self::parse).collect::<Result<_, _>>()?)
            }
            toml::Value::Table(table) => Self::Map(Self::parse_entries(table)?),
        })
    }

    pub(crate) fn parse_entries(table: toml::Table) -> Result<Vec<(String, Self)>, String> {
        let entry = |(key, value): (String, _)| match key.contains("{{") {
            true => Err(format!("the key {key:?} cannot be filled in; only values can")),
            false => Ok((key, Self::parse(value)?)),
        };
        table.into_iter().map(entry).collect()
    }

    /// Whether any of its top level comes from the event.
    pub(crate) fn is_filled_text(&self) -> bool {
        matches!(self, Self::Text(text) if text.constant().is_none())
    }

    pub(crate) fn may_be_map(&self) -> bool {
        matches!(self, Self::Map(_))
            || matches!(self, Self::Text(text) if text.sole_expression().is_some())
    }

    pub(crate) fn fill(&self, context: &Context, guard: Guard<'_>) -> Result<Data, String> {
        let data = to_data(&self.value(context, guard)?, FILLED_LEN_MAX)
            .map_err(|problem| format!("cannot fill in the data: {problem}"))?;
        context.spend(data.as_msgpack().len()).map(|()| data)
    }

    pub(crate) fn cost(&self) -> Cost {
        match self {
            Self::Text(text) => text.cost(),
            Self::List(items) => items.iter().map(Self::cost).sum(),
            Self::Map(entries) => entries.iter().map(|(_, it)| it.cost()).sum(),
            _ => Cost::default(),
        }
    }

    /// A text that is nothing but an expression has that expression's type.
    fn value(&self, context: &Context, guard: Guard<'_>) -> Result<Value, String> {
        Ok(match self {
            Self::Integer(number) => Value::from(*number),
            Self::Float(number) => Value::from(*number),
            Self::Bool(value) => Value::from(*value),
            Self::Text(text) => match text.sole_expression() {
                Some(expression) => {
                    let value = expression.value(context)?;
                    context.spend(value.as_bytes().map_or(0, <[u8]>::len))?;
                    if guard.is_some() {
                        expression.spell(&value, guard)?;
                    }
                    value
                }
                None => Value::from(text.text(context, guard)?),
            },
            Self::List(items) => {
                let items = items.iter().map(|item| item.value(context, guard));
                Value::from(items.collect::<Result<Vec<_>, _>>()?)
            }
            Self::Map(entries) => {
                let entries =
                    entries.iter().map(|(key, it)| Ok((key.as_str(), it.value(context, guard)?)));
                Value::from_pairs(entries.collect::<Result<Vec<_>, String>>()?)
            }
        })
    }
}
