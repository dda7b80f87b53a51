//! `[reactor]` and `[[limit]]`.

use std::time::Duration;

use serde::{Deserialize, Deserializer};
use tagbus_salt::{MatchType, TagPattern};
use tagbus_service::units::parsed;
use tagbus_service::units::read::{some_duration, some_size};

use super::read::{self, Texts};
use crate::rate::Rate;

/// What holds for all rules.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// The most memory that the events in the rules' hands may take. It is fixed at the start.
    pub budget: usize,
    pub(crate) max_depth: u32,
    pub(crate) max_total: u32,
    pub(crate) storm_rate: Option<Rate>,
    pub(crate) storm_time: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            budget: 128 << 20,
            max_depth: 32,
            max_total: 1000,
            storm_rate: Some(Rate::per_second(20)),
            storm_time: Duration::from_secs(30),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OptionsTable {
    #[serde(deserialize_with = "some_size")]
    budget: Option<usize>,
    #[serde(deserialize_with = "read::count::<_, 1_000_000_000>")]
    max_depth: Option<usize>,
    #[serde(deserialize_with = "read::count::<_, 1_000_000_000>")]
    max_total: Option<usize>,
    #[serde(deserialize_with = "rate_or_off")]
    storm_rate: Option<Option<Rate>>,
    #[serde(deserialize_with = "some_duration")]
    storm_time: Option<Duration>,
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        read::table(input, |table: OptionsTable| {
            let usual = Self::default();
            let budget = table.budget.unwrap_or(usual.budget);
            if !(1 << 20..=64 << 30).contains(&(budget as u64)) {
                return Err("the reactor's budget must be from 1MiB to 64GiB".into());
            }
            Ok(Self {
                budget,
                max_depth: table.max_depth.map_or(usual.max_depth, |it| it as u32),
                max_total: table.max_total.map_or(usual.max_total, |it| it as u32),
                storm_rate: table.storm_rate.unwrap_or(usual.storm_rate),
                storm_time: table.storm_time.unwrap_or(usual.storm_time),
            })
        })
    }
}

fn rate_or_off<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<Rate>>, D::Error> {
    parsed(input, |text| match text.trim() {
        text if text == "0" || text.eq_ignore_ascii_case("off") => Ok(Some(None)),
        text => Rate::parse(text).map(|rate| Some(Some(rate))).map_err(|it| it + ", or \"off\""),
    })
}

/// A cap on how fast some tags may be published.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub(crate) patterns: Vec<TagPattern>,
    pub(crate) rate: Rate,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitTable {
    on: Option<Texts>,
    #[serde(deserialize_with = "read::match_type")]
    match_type: Option<MatchType>,
    #[serde(deserialize_with = "read::rate")]
    rate: Option<Rate>,
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        read::table(input, |table: LimitTable| {
            let patterns = read::patterns(table.on, table.match_type)
                .map_err(|it| format!("in a limit, {it}"))?;
            Ok(Self {
                patterns,
                rate: table.rate.ok_or("a limit needs a `rate`, such as \"10/s\"")?,
            })
        })
    }
}
