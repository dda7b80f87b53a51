//! So many in any span of time.

use std::collections::VecDeque;
use std::time::Duration;

use tagbus_service::units;

const COUNT_MAX: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate {
    count: usize,
    span: Duration,
}

impl Rate {
    pub(crate) const fn per_second(count: usize) -> Self {
        Self { count, span: Duration::from_secs(1) }
    }

    /// Reads `10/s`, `5/30s` or `100 per minute`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase().replace(" per ", "/");
        let rate = text.split_once('/').and_then(|(count, span)| {
            let one = if span.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
            let span = units::duration(&format!("{one}{}", span.trim())).ok()?;
            Some(Self { count: count.trim().parse().ok()?, span })
        });
        rate.filter(|rate| (1..=COUNT_MAX).contains(&rate.count) && !rate.span.is_zero())
            .ok_or_else(|| {
                format!("expected a rate such as \"10/s\" or \"5/30m\", of 1 to {COUNT_MAX}")
            })
    }

    pub(crate) fn each_second(self) -> f64 {
        self.count as f64 / self.span.as_secs_f64()
    }
}

/// The times of the passes within the last span. A token bucket would let twice the rate through.
#[derive(Default)]
pub(crate) struct Passes(VecDeque<Duration>);

impl Passes {
    /// When `rate` allows the next, which may be in the past.
    pub(crate) fn next(&self, rate: Rate) -> Duration {
        let oldest = self.0.len().checked_sub(rate.count).map(|index| self.0[index]);
        oldest.map_or(Duration::ZERO, |oldest| oldest.saturating_add(rate.span))
    }

    pub(crate) fn note(&mut self, rate: Rate, now: Duration) {
        while self.0.pop_front_if(|time| time.saturating_add(rate.span) <= now).is_some() {}
        self.0.push_back(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_read_however_it_is_spelled() {
        for text in ["90/m", "90/min", " 90 / 1m ", "90/60s", "90 PER Minute", "90/60"] {
            assert_eq!(Rate::parse(text), Ok(Rate { count: 90, span: Duration::from_secs(60) }));
        }
        for text in ["", "90", "0/s", "1/0s", "-1/s", "1.5/s", "2000000/s", "1/"] {
            assert!(Rate::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn no_span_has_more_than_the_count_and_nothing_waits_longer_than_it_must() {
        let (rate, mut rng) = (Rate::per_second(7), fastrand::Rng::with_seed(1));
        let (mut passes, mut passed, mut now) = (Passes::default(), Vec::new(), Duration::ZERO);
        for _ in 0..5000 {
            now += Duration::from_millis(rng.u64(..200));
            let recent = passed.iter().filter(|&&time| time + rate.span > now).count();
            assert_eq!(passes.next(rate) <= now, recent < 7);
            if recent < 7 {
                passes.note(rate, now);
                passed.push(now);
            }
            assert!(passes.0.len() <= 7);
        }
    }
}
