//! When a schedule runs.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tagbus_service::units::read::duration;

use crate::calendar::{Splay, Times};

/// The grain of tokio's timer.
const INTERVAL_MIN: Duration = Duration::from_millis(1);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Timing {
    Every(Duration, Splay),
    Cron(Box<Times>, Splay),
}

impl Timing {
    /// An interval may have been given in our spelling, or in Salt's.
    pub(super) fn new(
        intervals: [Option<Duration>; 2],
        cron: Option<String>,
        zone: Option<String>,
        splay: Splay,
    ) -> Result<Self, String> {
        match (intervals, cron) {
            ([None, None], Some(line)) => {
                Ok(Self::Cron(Times::parse(&line, zone.as_deref())?.into(), splay))
            }
            ([Some(interval), None] | [None, Some(interval)], None) => match zone {
                Some(_) => Err("an interval has no `timezone`; that goes with `cron`".into()),
                None if interval < INTERVAL_MIN => Err("the interval must be at least 1ms".into()),
                None => Ok(Self::Every(interval, splay)),
            },
            _ => {
                Err("there must be exactly one of `every`, `cron`, and Salt's `seconds` to `days`"
                    .into())
            }
        }
    }
}

impl<'de> Deserialize<'de> for Splay {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Bounds {
            #[serde(default, deserialize_with = "duration")]
            start: Duration,
            #[serde(deserialize_with = "duration")]
            end: Duration,
        }

        let bounds = match toml::Value::deserialize(input)? {
            table @ toml::Value::Table(_) => Bounds::deserialize(table),
            end => duration(end).map(|end| Bounds { start: Duration::ZERO, end }),
        };
        match bounds.map_err(|error| D::Error::custom(error.message()))? {
            Bounds { start, end } if start <= end => Ok(Self { start, end }),
            _ => Err(D::Error::custom("the splay's start is after its end")),
        }
    }
}
