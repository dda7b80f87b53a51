//! Readers of the values in the reactor's tables. An error in any of them gets its line.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::value::{Error as ValueError, MapAccessDeserializer, StrDeserializer};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tagbus_salt::client::TargetType;
use tagbus_salt::{MatchType, TagPattern};
pub(super) use tagbus_service::texts::Texts;
use tagbus_service::units::parsed;

use crate::rate::Rate;
use crate::template::Expression;

const NAME_LEN_MAX: usize = 128;
const PATTERN_LEN_MAX: usize = 1024;
const PATTERNS_MAX: usize = 1024;

/// Reads a table as `T` and finishes it while the parser is still at that table.
pub(super) fn table<'de, D: Deserializer<'de>, T: Deserialize<'de>, U>(
    input: D,
    finish: fn(T) -> Result<U, String>,
) -> Result<U, D::Error> {
    struct Table<T, U>(fn(T) -> Result<U, String>, PhantomData<T>);

    impl<'de, T: Deserialize<'de>, U> Visitor<'de> for Table<T, U> {
        type Value = U;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a table")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<U, A::Error> {
            self.0(T::deserialize(MapAccessDeserializer::new(map))?).map_err(A::Error::custom)
        }
    }

    input.deserialize_map(Table(finish, PhantomData))
}

/// It goes into tags.
pub(super) fn name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Arc<str>>, D::Error> {
    parsed(input, |text| {
        let name = text.trim();
        let is_good = (1..=NAME_LEN_MAX).contains(&name.len())
            && name.chars().all(|it| crate::text::is_in_word(it) || "-_.: ".contains(it));
        is_good.then(|| Some(name.into())).ok_or_else(|| {
            format!(
                "expected a name of letters, digits, spaces and -_.:, up to {NAME_LEN_MAX} bytes"
            )
        })
    })
}

pub(super) fn count<'de, D: Deserializer<'de>, const MAX: usize>(
    input: D,
) -> Result<Option<usize>, D::Error> {
    parsed(input, |text| {
        let count = text.trim().parse().ok().filter(|count| (1..=MAX).contains(count));
        count.map(Some).ok_or_else(|| format!("expected a whole number from 1 to {MAX}"))
    })
}

pub(super) fn amount<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    parsed(input, |text| {
        let amount = text.trim().parse().ok().filter(|amount| (0.0..1e12).contains(amount));
        amount
            .map(Some)
            .ok_or_else(|| "expected a number; `every` takes a duration, such as \"1m30s\"".into())
    })
}

pub(super) fn rate<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Rate>, D::Error> {
    parsed(input, |text| Rate::parse(text).map(Some))
}

pub(super) fn expression<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Expression>, D::Error> {
    Expression::bare(&String::deserialize(input)?).map(Some).map_err(D::Error::custom)
}

pub(super) fn match_type<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<MatchType>, D::Error> {
    String::deserialize(input)?.parse().map(Some).map_err(D::Error::custom)
}

pub(super) fn target_type<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<TargetType>, D::Error> {
    parsed(input, |text| {
        let name = text.trim().to_lowercase();
        TargetType::deserialize(StrDeserializer::<ValueError>::new(&name))
            .map(Some)
            .map_err(|it| it.to_string())
    })
}

pub(super) fn patterns(
    on: Option<Texts>,
    kind: Option<MatchType>,
) -> Result<Vec<TagPattern>, String> {
    let texts = on.as_ref().map_or(&[][..], Texts::as_slice);
    if !(1..=PATTERNS_MAX).contains(&texts.len()) {
        return Err(format!(
            "it needs `on`, with a pattern such as \"salt/minion/*/start\" or up to {PATTERNS_MAX} of them"
        ));
    }
    let pattern = |text: &String| match text.trim() {
        text if (1..=PATTERN_LEN_MAX).contains(&text.len()) => {
            TagPattern::new(kind.unwrap_or(MatchType::Fnmatch), text)
                .map_err(|error| format!("cannot use the pattern {text:?}: {error}"))
        }
        _ => Err(format!("a pattern must have from 1 to {PATTERN_LEN_MAX} bytes")),
    };
    texts.iter().map(pattern).collect()
}
