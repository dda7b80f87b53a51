//! A job in batches: finds the minions that are up, and keeps a few of them at work at a time.

use std::borrow::Borrow;
use std::str::FromStr;
use std::time::{Duration, Instant};

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{Stream, StreamExt};
use tagbus_core::{Host, Reply, Scope, Standing};

use super::error::Error;
use super::master::Master;
use super::order::{Order, Target};
use super::run::Run;
use crate::data::Event;
use crate::job::{Summary, sum_of_batches};

/// How many minions are at work at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchSize {
    /// So many.
    Minions(usize),
    /// So many in a hundred of those that are up.
    Percent(f64),
}

impl FromStr for BatchSize {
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

impl BatchSize {
    /// As in Salt, a share is rounded down, but not to nobody.
    fn among(self, minions: usize) -> usize {
        match self {
            Self::Minions(size) => size,
            Self::Percent(percent) => ((percent / 100.0 * minions as f64) as usize).max(1),
        }
    }
}

/// What comes next in a job that is run in batches.
#[derive(Debug)]
pub enum BatchStep<E> {
    /// So many minions have answered the ping.
    Found(usize),
    /// A minion has returned.
    Return(Reply<E>),
    /// What became of all the batches, and why some were not begun.
    Ended(Box<Summary>, Option<Error>),
}

/// Pings the order's minions, and returns the steps of running it on those that answer. Each batch
/// is a job with an id of its own, which `announce` is shown first. A minion begins as soon as
/// another has ended.
///
/// # Errors
/// If the ping cannot be published.
pub async fn in_batches<H: Host<Event: Borrow<Event>>, F: FnMut(&str)>(
    master: Master,
    scope: Scope<H>,
    (order, size): (Order, BatchSize),
    mut announce: F,
) -> Result<impl Stream<Item = BatchStep<H::Event>> + use<H, F>, Error> {
    let ping = ping(&master, &scope, &order, &mut announce).await?;
    let (found, began) = (ping.returned.len(), Instant::now());
    let pending = Vec::from_iter(ping.returned.iter().map(String::from)).into_iter();
    let (free, running) = (size.among(found), FuturesUnordered::new());
    let all = Batches {
        master,
        scope,
        order,
        announce,
        ping,
        began,
        pending,
        free,
        finished: Vec::new(),
        failure: None,
    };
    let steps = stream::unfold(Some((all, running)), |state| async move {
        let (mut all, mut running) = state?;
        loop {
            running.extend(all.begin_next().await.map(|(batch, busy)| read(batch, busy)));
            match running.next().await {
                None => return Some((all.end(), None)),
                Some((Ok(Some(reply)), batch, busy)) => {
                    let freed = usize::from(reply.standing == Standing::Counted).min(busy);
                    all.free += freed;
                    running.push(read(batch, busy - freed));
                    return Some((BatchStep::Return(reply), Some((all, running))));
                }
                Some((ending, batch, busy)) => {
                    all.free += busy;
                    all.finished.push(batch.into_summary());
                    all.failure = all.failure.take().or(ending.err());
                }
            }
        }
    });
    Ok(stream::iter([BatchStep::Found(found)]).chain(steps))
}

struct Batches<H: Host, F> {
    master: Master,
    scope: Scope<H>,
    order: Order,
    announce: F,
    ping: Summary,
    began: Instant,
    pending: std::vec::IntoIter<String>,
    /// How many more minions may be at work.
    free: usize,
    finished: Vec<Summary>,
    failure: Option<Error>,
}

impl<H: Host<Event: Borrow<Event>>, F: FnMut(&str)> Batches<H, F> {
    async fn begin_next(&mut self) -> Option<(Run<H>, usize)> {
        let room = if self.failure.is_some() { 0 } else { self.free };
        let minions =
            Some(Vec::from_iter(self.pending.by_ref().take(room))).filter(|it| !it.is_empty())?;
        let order = self.order.retargeted(Target::list(minions.iter().map(String::as_str)));
        (self.announce)(order.jid());
        let batch = self
            .master
            .run(&self.scope, &order)
            .await
            .map_err(|it| self.failure = Some(it))
            .ok()?;
        // Nobody reads it while the next batch is being published.
        batch.unprotect();
        self.free -= minions.len();
        Some((batch, minions.len()))
    }

    fn end(mut self) -> BatchStep<H::Event> {
        self.finished.sort_by(|a, b| a.jid.cmp(&b.jid));
        let mut job = sum_of_batches(self.ping, &self.finished);
        job.duration_s = Some(self.began.elapsed().as_secs_f64());
        BatchStep::Ended(Box::new(job), self.failure)
    }
}

/// `busy` counts the batch's minions that have yet to return.
async fn read<H: Host<Event: Borrow<Event>>>(
    mut batch: Run<H>,
    busy: usize,
) -> (Result<Option<Reply<H::Event>>, Error>, Run<H>, usize) {
    (batch.next().await, batch, busy)
}

/// No minion can be working on a ping, so the silent get their time and are not asked.
async fn ping<H: Host<Event: Borrow<Event>>>(
    master: &Master,
    scope: &Scope<H>,
    order: &Order,
    announce: &mut impl FnMut(&str),
) -> Result<Summary, Error> {
    let config = master.config()?;
    let timeout = order.timeout.filter(|&it| it != Duration::MAX).unwrap_or(config.timeout);
    let patience =
        timeout.saturating_add(order.gather_job_timeout.unwrap_or(config.gather_job_timeout));
    let order = order.survey("test.ping").timeout(Duration::MAX);
    announce(order.jid());
    let (mut ping, mut alarm) = (master.run(scope, &order).await?, Some(scope.timer(patience)?));
    loop {
        tokio::select! {
            biased;
            reply = ping.next() => if reply?.is_none() {
                return Ok(ping.into_summary());
            },
            Some(_) = async { Some(alarm.as_mut()?.await) } => {
                alarm = None;
                ping.stop_waiting();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_count_or_a_share_and_never_nobody() {
        let among_15 = |text: &str| text.parse::<BatchSize>().map(|size| size.among(15)).ok();
        assert_eq!(["3", " 50% ", "%20", "1%"].map(among_15), [3, 7, 3, 1].map(Some));
        assert_eq!(["0", "-1", "0%", "nan%", "some"].map(among_15), [None; 5]);
    }
}
