//! `tagbus run -b`: finds the minions that are up, and keeps a few of them at work at a time.

use std::str::FromStr;
use std::time::Instant;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tagbus_salt::Event;
use tagbus_salt::client::{Error, Master, Order, Run, Target};
use tagbus_salt::internal::sum_of_batches;
use tagbus_tokio::{Scope, Standing, Tokio};

use crate::returns::Returns;
use crate::status::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Minions(usize),
    Percent(f64),
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().trim_matches('%').trim();
        let size = match text.contains('%') {
            true => number
                .parse()
                .ok()
                .filter(|it: &f64| it.is_finite() && *it > 0.0)
                .map(Self::Percent),
            false => number.parse().ok().filter(|&it| it > 0).map(Self::Minions),
        };
        size.ok_or("expected a number of minions, or a share of them such as 10%")
    }
}

impl Size {
    /// As in Salt, a share is rounded down, but not to nobody.
    fn among(self, minions: usize) -> usize {
        match self {
            Self::Minions(size) => size,
            Self::Percent(percent) => ((percent / 100.0 * minions as f64) as usize).max(1),
        }
    }
}

/// Each batch is a job with an id of its own, and a minion begins as soon as another has ended.
pub async fn run(
    master: &Master,
    scope: &Scope<Event>,
    (target, order): (Target, &Order),
    size: Size,
    as_json: bool,
) -> Result<Status> {
    let mut ping = master.run(scope, &Order::new(target, "test.ping", &[])?).await?;
    while ping.next().await?.is_some() {}
    let (ping, began) = (ping.into_summary(), Instant::now());

    let mut returns = Returns::new(as_json, Some(ping.returned.len()));
    let (mut pending, mut free) = (ping.returned.iter(), size.among(ping.returned.len()));
    let (mut running, mut finished, mut failure) = (FuturesUnordered::new(), Vec::new(), None);
    // `busy` counts the batch's minions that have yet to return.
    let read = async |mut batch: Run<Tokio<Event>>, busy: usize| (batch.next().await, batch, busy);
    loop {
        let next = Vec::from_iter(pending.by_ref().take(if failure.is_some() { 0 } else { free }));
        if !next.is_empty() {
            free -= next.len();
            match master.run(scope, &order.retargeted(Target::list(next.iter().copied()))).await {
                Ok(batch) => {
                    // Nobody reads it while the next batch is being published.
                    batch.unprotect();
                    running.push(read(batch, next.len()));
                }
                Err(error) => failure = Some(error),
            }
        }
        match running.next().await {
            None => break,
            Some((Ok(Some(reply)), batch, busy)) => {
                returns.show(&reply)?;
                let freed = usize::from(reply.standing == Standing::Counted).min(busy);
                free += freed;
                running.push(read(batch, busy - freed));
            }
            Some((ending, batch, busy)) => {
                free += busy;
                finished.push(batch.into_summary());
                failure = failure.or(ending.err());
            }
        }
    }
    drop(pending);
    finished.sort_by(|a, b| a.jid.cmp(&b.jid));
    let mut job = sum_of_batches(ping, &finished);
    job.duration_s = Some(began.elapsed().as_secs_f64());
    let status = returns.finish(&job)?;
    failure.map_or(Ok(status), |error: Error| Err(error.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_count_or_a_share_and_never_nobody() {
        let among_15 = |text: &str| text.parse::<Size>().map(|size| size.among(15)).ok();
        assert_eq!(["3", " 50% ", "%20", "1%"].map(among_15), [3, 7, 3, 1].map(Some));
        assert_eq!(["0", "-1", "0%", "nan%", "some"].map(among_15), [None; 5]);
    }
}
