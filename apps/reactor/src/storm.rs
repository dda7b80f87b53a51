//! Loops that carry no cause, as those of Salt's own reactor do not: they can only be seen as a
//! storm, and contained by a limit.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tagbus_salt::Event;
use tagbus_salt::internal::Traffic;
use tracing::{info, warn};

use crate::config::{Limit, Options};
use crate::rate::Passes;
use crate::trigger::{self, LIMIT_TAG, STORM_TAG};

/// About this many events a second are looked at, so that watching does not slow a flood.
const SAMPLES_EACH_SECOND: f64 = 1000.0;
const ALLOWANCE: u64 = 2000;
const SOURCES_MAX: usize = 1024;
const NAMED_MAX: usize = 5;

/// Loops come in waves, so a lull that is no longer than this ends nothing.
const LULL_MAX: Duration = Duration::from_millis(3500);

/// A storm that goes on is reported again when it has grown by this much.
const GROWTH: f64 = 4.0;

#[derive(Default)]
pub(crate) struct StormWatch {
    options: Options,
    limits: Vec<Limiter>,
    /// Since the last review.
    events: u64,
    rising: Option<Sample>,
    /// The rate that was last reported, and for how long it has been calm since.
    raging: Option<(f64, Duration)>,
    pub(crate) storms: u64,
    pub(crate) limited: u64,
}

struct Limiter {
    limit: Limit,
    passes: Passes,
    unreported: u64,
}

#[derive(Default)]
struct Sample {
    time: Duration,
    lull: Duration,
    events: u64,
    /// One event in about this many is taken.
    stride: u64,
    /// How many more may be taken before the next review, in case the traffic has leapt.
    allowance: u64,
    tags: Traffic,
    sources: HashMap<String, u64>,
}

#[derive(Serialize)]
struct Share {
    name: String,
    percent: u64,
}

impl StormWatch {
    pub(crate) fn load(&mut self, limits: &[Limit], options: &Options) {
        let mut old = std::mem::take(&mut self.limits);
        let limiter = |limit: &Limit| match old.iter().position(|it| it.limit == *limit) {
            Some(place) => old.swap_remove(place),
            None => Limiter { limit: limit.clone(), passes: Passes::default(), unreported: 0 },
        };
        (self.limits, self.options) = (limits.iter().map(limiter).collect(), *options);
    }

    pub(crate) fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Counts an event, and returns whether it is within the first limit that it matches.
    pub(crate) fn admit(
        &mut self,
        event: &Event,
        source: &dyn Display,
        now: impl FnOnce() -> Duration,
    ) -> bool {
        self.events += 1;
        // By chance, since a fixed stride could fall in step with a loop.
        if let Some(sample) = &mut self.rising
            && sample.allowance > 0
            && fastrand::u64(..sample.stride) == 0
        {
            sample.take(event, source);
        }
        let matches = |it: &&mut Limiter| {
            it.limit.patterns.iter().any(|it| it.as_pattern().matches(event.tag()))
        };
        let Some(Limiter { limit, passes, unreported }) = self.limits.iter_mut().find(matches)
        else {
            return true;
        };
        let now = now();
        let is_within = passes.next(limit.rate) <= now;
        if is_within {
            passes.note(limit.rate, now);
        } else {
            (*unreported, self.limited) = (*unreported + 1, self.limited + 1);
        }
        is_within
    }

    /// Is called about each second, with the time since the last call. Returns its reports.
    pub(crate) fn review(&mut self, elapsed: Duration) -> Vec<Event> {
        let drops = self.limits.iter_mut().filter(|it| it.unreported > 0).map(|limiter| {
            let on = Vec::from_iter(limiter.limit.patterns.iter().map(|it| it.text()));
            let count = std::mem::take(&mut limiter.unreported);
            warn!(on = on.join(", "), count, "dropped events that were past a [[limit]]");
            trigger::report(LIMIT_TAG, &json!({"on": on, "count": count}))
        });
        let mut reports: Vec<_> = drops.collect();
        reports.extend(self.review_storm(elapsed));
        reports
    }

    fn review_storm(&mut self, elapsed: Duration) -> Option<Event> {
        let events = std::mem::take(&mut self.events);
        let rate = events as f64 / elapsed.as_secs_f64().max(0.001);
        let usual = self.options.storm_rate.map_or(f64::INFINITY, |it| it.each_second());
        if let Some((_, calm)) = &mut self.raging {
            *calm = if rate < usual { *calm + elapsed } else { Duration::ZERO };
        }
        if self.raging.take_if(|(_, calm)| *calm > LULL_MAX).is_some() {
            info!("the storm of events is over");
        }
        let is_high =
            rate >= self.raging.map_or(usual, |(reported, _)| usual.max(reported * GROWTH));
        let stride = (rate / SAMPLES_EACH_SECOND) as u64 + 1;
        let Some(sample) = &mut self.rising else {
            self.rising =
                is_high.then(|| Sample { stride, allowance: ALLOWANCE, ..Sample::default() });
            return None;
        };
        sample.allowance = ALLOWANCE;
        sample.lull = if is_high { Duration::ZERO } else { sample.lull + elapsed };
        (sample.time, sample.events, sample.stride) =
            (sample.time + elapsed, sample.events + events, stride);
        self.rising.take_if(|sample| sample.lull > LULL_MAX);
        let sample =
            self.rising.take_if(|sample| is_high && sample.time >= self.options.storm_time)?;
        let rate = sample.events as f64 / sample.time.as_secs_f64();
        (self.raging, self.storms) = (Some((rate, Duration::ZERO)), self.storms + 1);
        Some(sample.report(rate.round() as u64))
    }
}

impl Sample {
    fn take(&mut self, event: &Event, source: &dyn Display) {
        self.allowance -= 1;
        self.tags.count(event);
        let source = source.to_string();
        let is_listed = self.sources.len() < SOURCES_MAX || self.sources.contains_key(&source);
        *self.sources.entry(if is_listed { source } else { "others".into() }).or_default() += 1;
    }

    fn report(self, rate: u64) -> Event {
        let all = self.tags.events().max(1);
        let share =
            |(name, events): (String, u64)| Share { name, percent: (100 * events + all / 2) / all };
        let mut sources = Vec::from_iter(self.sources);
        sources.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        let sources: Vec<_> = sources.into_iter().take(NAMED_MAX).map(share).collect();
        let tags: Vec<_> =
            self.tags.busiest(NAMED_MAX).into_iter().map(|it| share((it.tag, it.events))).collect();
        let spell = |shares: &[Share]| {
            Vec::from_iter(shares.iter().map(|it| format!("{} ({}%)", it.name, it.percent)))
                .join(", ")
        };
        warn!(
            rate,
            tags = spell(&tags),
            from = spell(&sources),
            "a storm of events; if Salt's reactor or a script is feeding itself, correct it, or contain it with a [[limit]]"
        );
        let seconds = self.time.as_secs_f64().round() as u64;
        trigger::report(
            STORM_TAG,
            &json!({"events_per_s": rate, "duration_s": seconds, "tags": tags, "from": sources}),
        )
    }
}

#[cfg(test)]
mod tests {
    use tagbus_salt::Data;

    use super::*;

    /// The seconds in which storms are reported, for so many events in each.
    fn storms(seconds: impl IntoIterator<Item = u64>) -> Vec<usize> {
        let (mut watch, event) = (StormWatch::default(), Event::new("a", Data::empty()));
        let is_storm = |&(_, events): &(usize, u64)| {
            (0..events).for_each(|_| assert!(watch.admit(&event, &"x", || Duration::ZERO)));
            !watch.review(Duration::from_secs(1)).is_empty()
        };
        seconds.into_iter().enumerate().filter(is_storm).map(|it| it.0).collect()
    }

    #[test]
    fn a_storm_is_reported_once_unless_it_grows_or_comes_again() {
        assert_eq!(storms([50; 100]), [30]);
        assert_eq!(storms([[50; 40], [500; 40]].concat()), [30, 70]);
        assert_eq!(storms([[50; 40], [0; 40], [50; 40]].concat()), [30, 110]);
        assert_eq!(storms([90, 0, 0].repeat(30)), [30], "waves");
    }

    #[test]
    fn a_burst_is_no_storm() {
        assert_eq!(storms([&[20_000; 3][..], &[5; 100]].concat()), [0; 0]);
    }
}
