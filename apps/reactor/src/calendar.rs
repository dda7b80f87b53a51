//! When a cron schedule is due, on a wall clock that may jump.

use std::time::{Duration, SystemTime};

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cron;

/// A clock that goes back further than this was wrong, and its past is forgotten. After a smaller
/// step, no run is repeated. Vixie cron draws the line at the same place.
const CORRECTION_MIN: Duration = Duration::from_secs(3 * 3600);

/// Counting takes a search for each.
const MISSED_MAX: u64 = 10_000;

/// The bounds of each run's delay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Splay {
    pub(crate) start: Duration,
    pub(crate) end: Duration,
}

/// A cron line, and the zone that it is read in.
#[derive(Clone, Debug, PartialEq)]
pub struct Times {
    cron: Cron,
    zone: TimeZone,
}

impl Times {
    /// With no `zone`, it is the machine's.
    ///
    /// # Errors
    /// What is wrong with either.
    pub fn parse(line: &str, zone: Option<&str>) -> Result<Self, String> {
        let zone = match zone.map(str::trim) {
            Some(name) => TimeZone::get(name).map_err(|_| {
                format!("the timezone {name:?} is not known here; expected one such as \"Europe/Berlin\" or \"UTC\", and tzdata installed")
            })?,
            None => TimeZone::try_system().unwrap_or(TimeZone::UTC),
        };
        let fields: Vec<_> = line.split_whitespace().collect();
        if fields.len() > 6 {
            return Err(format!(
                "the cron {line:?} has more than six fields; there is none for the year"
            ));
        } else if line.trim().eq_ignore_ascii_case("@reboot") {
            return Err("in place of @reboot, give an interval and run_on_start = true".into());
        } else if fields.len() > 5 && fields[5].contains(|it: char| it.is_ascii_digit()) {
            return Err(format!(
                "the cron {line:?} is ambiguous, since Salt puts seconds last; put them first, and name the weekday, as in MON"
            ));
        }
        let read = |rule| {
            let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(rule).build();
            parser.parse(&cron::spell_out(line)).map_err(|error| {
                format!("cannot use the cron {line:?} ({error}); expected five fields, such as \"30 2 * * *\"")
            })
        };
        // A line for every hour follows real time. Any other names times of day, each to run once.
        let mut cron = read(FixedTimeRule::All)?;
        if cron.pattern.hours.values().len() == 24 {
            cron = read(FixedTimeRule::SingleValue)?;
        }
        let times = Self { cron, zone };
        match times.after(SystemTime::UNIX_EPOCH) {
            Some(_) => Ok(times),
            None => Err(format!("the cron {line:?} names a day that never comes")),
        }
    }

    /// The first time after `time`.
    pub fn after(&self, time: SystemTime) -> Option<SystemTime> {
        let second = Timestamp::from_second(Timestamp::try_from(time).ok()?.as_second()).ok()?;
        let next =
            self.cron.find_next_occurrence(&second.to_zoned_datetime(self.zone.clone()), false);
        next.ok()?.timestamp().try_into().ok()
    }

    /// How many more times of day fall on the run at `time`, if the clocks go forward just then.
    fn merged_into(&self, time: SystemTime) -> Option<u64> {
        let civil = |time: SystemTime| Some(self.zone.to_datetime(time.try_into().ok()?));
        let (before, after) = (civil(time - Duration::from_secs(1))?, civil(time)?);
        let times = self.cron.iter_after(before).take_while(|&time| time <= after).count() as u64;
        (self.cron.pattern.fixed_time_rule() == FixedTimeRule::All).then(|| times.saturating_sub(1))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Due {
    /// With how many earlier runs have gone by unseen.
    Now(u64),
    In(Duration),
}

pub(crate) struct Calendar {
    times: Times,
    splay: Splay,
    last_seen: SystemTime,
    /// With its splay.
    next: Option<SystemTime>,
    /// The other runs that the next one stands for.
    merged: u64,
}

impl Calendar {
    pub(crate) fn new(times: Times, splay: Splay, now: SystemTime) -> Self {
        let mut calendar = Self { times, splay, last_seen: now, next: None, merged: 0 };
        calendar.plan(now);
        calendar
    }

    pub(crate) fn poll(&mut self, now: SystemTime) -> Due {
        let before = std::mem::replace(&mut self.last_seen, now);
        if before.duration_since(now).is_ok_and(|step| step > CORRECTION_MIN) {
            self.plan(now);
        }
        let Some(next) = self.next else { return Due::In(Duration::MAX) };
        if next > now {
            return Due::In(next.duration_since(now).unwrap_or_default());
        }
        let later = std::iter::successors(self.times.after(next), |&time| self.times.after(time));
        let missed = later.take_while(|&time| time <= now).take(MISSED_MAX as usize).count();
        let missed = missed as u64 + self.merged;
        self.plan(now);
        Due::Now(missed)
    }

    /// A splay never carries a run past the one after it.
    fn plan(&mut self, now: SystemTime) {
        let next = self.times.after(now);
        self.merged = next.and_then(|time| self.times.merged_into(time)).unwrap_or(0);
        self.next = next.map(|time| {
            let gap = self.times.after(time).and_then(|next| next.duration_since(time).ok());
            let most = self.splay.end.min(gap.unwrap_or_default().mul_f64(0.95));
            let least = self.splay.start.min(most);
            time + least + (most - least).mul_f64(fastrand::f64())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn at(time: &str) -> SystemTime {
        time.parse::<Timestamp>().unwrap().try_into().unwrap()
    }

    fn calendar(line: &str, zone: &str, now: SystemTime) -> Calendar {
        Calendar::new(Times::parse(line, Some(zone)).unwrap(), Splay::default(), now)
    }

    /// The runs up to `end`, on a clock that behaves.
    fn runs(mut calendar: Calendar, end: SystemTime) -> Vec<SystemTime> {
        let (mut now, mut runs) = (calendar.last_seen, Vec::new());
        while now < end {
            match calendar.poll(now) {
                Due::In(time) => now += time,
                due => runs.push((due == Due::Now(0)).then_some(now).unwrap()),
            }
        }
        runs
    }

    #[test]
    fn a_time_of_day_runs_once_on_each_day_of_a_year() {
        let zones = [
            "Europe/Berlin",
            "America/New_York",
            "America/Santiago",
            "Australia/Lord_Howe",
            "America/Nuuk",
        ];
        let lines = [
            ("30 2 * * *", 1),
            ("0 0 * * *", 1),
            ("45 1 * * *", 1),
            ("30 23 * * *", 1),
            ("15 1,2,3 * * *", 3),
            ("0 */2 * * *", 12),
        ];
        for zone in zones {
            let start = at("2026-01-01T12:07:00Z");
            for (line, each_day) in lines {
                let runs = runs(calendar(line, zone, start), start + 365 * 24 * HOUR);
                assert_eq!(runs.len(), 365 * each_day, "{line} in {zone}");
            }
        }
    }

    #[test]
    fn a_time_that_does_not_exist_runs_as_the_clocks_change_and_one_that_repeats_runs_first() {
        for (start, expected) in [
            ("2026-03-28T12:00:00Z", "2026-03-29T03:00:00+02:00"),
            ("2026-10-24T12:00:00Z", "2026-10-25T02:30:00+02:00"),
        ] {
            let calendar = calendar("30 2 * * *", "europe/berlin", at(start));
            assert_eq!(runs(calendar, at(start) + 24 * HOUR), [at(expected)]);
        }
    }

    #[test]
    fn times_that_fall_together_as_the_clocks_change_are_one_run_and_the_rest_are_counted() {
        for (line, others) in
            [("0 2,3 * * *", 1), ("*/15 2 * * *", 3), ("0 3 * * *", 0), ("0 * * * *", 0)]
        {
            let mut calendar = calendar(line, "Europe/Berlin", at("2026-03-29T00:59:00Z"));
            assert_eq!(calendar.poll(at("2026-03-29T01:00:00Z")), Due::Now(others), "{line}");
        }
    }

    #[test]
    fn a_line_for_every_hour_keeps_its_pace_through_both_changes() {
        for (line, minutes) in [("*/20 * * * *", 20), ("@hourly", 60), ("5 0-23 * * *", 60)] {
            let start = at("2026-03-01T00:01:00Z");
            let runs = runs(calendar(line, "Europe/Berlin", start), at("2026-11-01T00:00:00Z"));
            assert!(runs.len() > 5000);
            assert!(runs.windows(2).all(|pair| pair[1] == pair[0] + HOUR / 60 * minutes));
        }
    }

    #[test]
    fn a_leap_forward_gives_one_run_and_a_step_back_repeats_none() {
        let start = at("2026-06-01T00:00:30Z");
        let mut calendar = calendar("* * * * *", "UTC", start);
        assert_eq!(calendar.poll(start + 24 * HOUR), Due::Now(1439));
        assert_eq!(calendar.poll(start + 24 * HOUR), Due::In(Duration::from_secs(30)));
        assert_eq!(calendar.poll(start + 23 * HOUR), Due::In(HOUR + Duration::from_secs(30)));
        assert_eq!(calendar.poll(start), Due::In(Duration::from_secs(30)), "a correction");
    }

    #[test]
    fn a_splay_that_is_longer_than_the_gap_drops_no_run() {
        let (start, times) = (at("2026-06-01T00:00:30Z"), Times::parse("* * * * *", Some("UTC")));
        let splay = Splay { start: Duration::from_secs(1), end: HOUR };
        let runs = runs(Calendar::new(times.unwrap(), splay, start), at("2026-06-01T10:01:00Z"));
        assert_eq!(runs.len(), 600);
        assert!(runs.windows(2).any(|pair| pair[1] != pair[0] + HOUR / 60));
    }
}
