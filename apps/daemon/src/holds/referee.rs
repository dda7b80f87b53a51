//! While writers wait: finds out for whom, says so, and has slow and stalled readers give way.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tagbus_service::window::Window;
use tagbus_tokio::QueueStats;
use tracing::warn;

use super::allowance::Allowance;
use super::clock::{Cause, HoldClock};
use crate::budget::Shares;
use crate::clients::{Client, Clients, Standing};

/// Between two looks, and so much more for each client that is looked at.
const TICK: Duration = Duration::from_millis(20);
const TICK_EACH: Duration = Duration::from_micros(10);

/// Writers that are held for less than this in a second are not worth a line in the log, or a
/// reader's connection.
const PRESSURE_MIN: Duration = Duration::from_millis(100);
const SECOND: Duration = Duration::from_secs(1);

/// A holder that goes on is named again after this long.
const REMINDER: Duration = Duration::from_secs(10);

type Queues = [(Arc<Client>, QueueStats)];

/// `rules_backlog` tells what the rules have yet to look at.
pub(crate) async fn watch(
    clock: &HoldClock,
    clients: &Clients,
    shares: Shares,
    rules_backlog: impl Fn() -> QueueStats,
) -> Infallible {
    let (mut allowance, mut pressure) = (Allowance::default(), Window::default());
    let (mut before, mut named) = ([Duration::ZERO; 2], BTreeMap::new());
    loop {
        let totals = [Cause::Store, Cause::Any].map(|cause| clock.total(cause));
        let [by_readers, by_any] = [0, 1].map(|at| totals[at] - before[at]);
        if by_any.is_zero() {
            clock.began.notified().await;
            continue;
        }
        let (queues, now) = (clients.all(), Instant::now());
        let micros = pressure.add(by_any.as_micros() as usize, SECOND, now);
        let is_pressing = micros as u128 >= PRESSURE_MIN.as_micros();
        let holder = if by_readers.is_zero() {
            let writer = queues.iter().map(|it| &it.0).max_by_key(|it| it.status().frame_room);
            writer.map(|writer| format!("the writer {}, inside a large frame", writer.peer))
        } else {
            if is_pressing {
                evict_stalled(&queues, &shares);
            }
            let rules = fullness(rules_backlog(), shares.for_rules);
            Some(blame(&queues, &shares, rules, || allowance.spend(by_readers, now), now))
        };
        named.retain(|_, at| now - *at < REMINDER);
        if let Some(holder) = holder.filter(|it| is_pressing && !named.contains_key(it)) {
            warn!("writers are held back by {holder}");
            named.insert(holder, now);
        }
        before = totals;
        tokio::time::sleep(TICK + TICK_EACH * queues.len().min(20_000) as u32).await;
    }
}

/// Names whoever fills the most of their room. If that is a slow reader, it calls `spend`, which
/// says whether slow readers have had their time.
fn blame(
    queues: &Queues,
    shares: &Shares,
    rules: f64,
    spend: impl FnOnce() -> bool,
    now: Instant,
) -> String {
    let live = queues.iter().filter_map(|(client, queue)| {
        let status = *client.status();
        let share = fullness(*queue, (shares.events, shares.store));
        let is_slow = !client.policy.is_patient && status.useful_until < Some(now);
        let may_hold = status.standing == Standing::Live && !client.policy.hold.is_zero();
        (may_hold && share > 0.0).then_some((client, share, is_slow))
    });
    match live.clone().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 > rules) {
        Some((holder, most, is_slow)) => {
            if is_slow && spend() {
                // Those that are nearly as far behind would only hold them in their turn.
                for (client, ..) in
                    live.filter(|&(_, share, is_slow)| is_slow && share >= most / 2.0)
                {
                    client.status().is_overdrawn = true;
                    client.nudge.notify_one();
                }
            }
            format!("the reader {}", holder.peer)
        }
        None if rules > 0.0 => "the rules, which are catching up with a burst".into(),
        None => "readers that have stalled inside events".into(),
    }
}

fn fullness(queue: QueueStats, (events, bytes): (usize, usize)) -> f64 {
    (queue.queued as f64 / events as f64).max(queue.queued_bytes as f64 / bytes as f64)
}

/// Closes stalled readers that are in the middle of events, the largest and oldest event first,
/// until those keep no more than their share.
fn evict_stalled(queues: &Queues, shares: &Shares) {
    let mut events = BTreeMap::<_, Vec<&Client>>::new();
    for (client, _) in queues {
        let status = client.status();
        if let Some((sequence, weight)) =
            status.stuck_in.filter(|_| status.standing != Standing::Live)
        {
            events.entry((weight, !sequence)).or_default().push(client);
        }
    }
    let mut bytes: usize = events.keys().map(|(weight, _)| weight).sum();
    while (events.len() > shares.events / 2 || bytes > shares.stalled)
        && let Some(((weight, _), readers)) = events.pop_last()
    {
        bytes -= weight;
        for reader in readers {
            reader.status().is_evicted = true;
            reader.nudge.notify_one();
        }
    }
}
