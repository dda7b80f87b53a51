//! Runs tagbus and its peers in turns, on the same work, and prints the time of each.

mod cycle;
mod deadlines;
mod fanout;
mod gather;
mod group;
mod keyed;
mod latest;
mod matching;
mod race;
mod request;
mod tasks;

use std::time::Duration;

use clap::{CommandFactory, Parser};
use serde::Serialize;
use tagbus_benches::{HISTORY, Locked, TIMEOUT};
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use crate::matching::{GLOB, PREFIX, SUFFIX};
use crate::race::Contest;

type Case = (&'static str, &'static [usize], fn(size: usize) -> Contest);

const ALL_SIZES: &[usize] = &[100, 10_000, 1_000_000];
/// Cases whose name ends with this run on such a runtime, as `#[tokio::main]` makes.
const MULTI_THREAD: &str = "/multi-thread";

const CASES: &[Case] = &[
    ("keyed", ALL_SIZES, keyed::cycle),
    ("keyed/multi-thread", ALL_SIZES, keyed::cycle),
    ("keyed-threads", &[10_000], keyed::threads),
    ("keyed-threads/bus-each", &[10_000], keyed::threads_apart),
    ("cycle-core", ALL_SIZES, cycle::core),
    ("cycle-floor", ALL_SIZES, cycle::floor),
    ("cycle-tokio", ALL_SIZES, cycle::tokio::<Locked>),
    ("cycle-tokio/multi-thread", ALL_SIZES, cycle::tokio::<Locked>),
    ("cycle-tokio/history", &[100, 10_000], cycle::tokio_with_history),
    ("cycle-tokio/static-keys", &[100, 10_000], cycle::tokio::<Locked<&str>>),
    ("cycle-tokio/long-tags", &[100, 10_000], cycle::tokio_long_tags),
    ("cycle-scoped", ALL_SIZES, cycle::scoped),
    ("cycle-scoped/multi-thread", &[100, 10_000], cycle::scoped),
    ("cycle-tasks", &[100, 10_000], tasks::cycle),
    ("cycle-threads", &[10_000], cycle::threads),
    ("cycle-threads/dashmap", &[10_000], cycle::threads_sharded),
    ("cycle-threads/bus-each", &[10_000], cycle::threads_apart),
    ("call", &[1], request::typed),
    ("call/multi-thread", &[1], request::typed),
    ("request", &[1], request::by_tag),
    ("request/keyed", &[1], request::by_key),
    ("lookup", ALL_SIZES, matching::lookup),
    ("match-delivered", ALL_SIZES, matching::delivered),
    ("match-delivered/history", &[100], matching::delivered_with_history),
    ("match-delivered/batch", &[100, 10_000], matching::delivered_in_batches),
    ("topic", &[10, 100], |size| matching::topics(size, false)),
    ("topic/cached", &[100, 10_000], |size| matching::topics(size, true)),
    ("match", &[100, 10_000, 100_000], |size| matching::queued(PREFIX, size)),
    ("match/glob", &[100, 10_000, 100_000], |size| matching::queued(GLOB, size)),
    ("match/suffix", &[100, 10_000, 100_000], |size| matching::queued(SUFFIX, size)),
    ("churn", &[10_000], |size| matching::churn(PREFIX, size)),
    ("churn/glob", &[10_000], |size| matching::churn(GLOB, size)),
    ("cancel", &[10_000, 1_000_000], deadlines::cancel),
    ("expire", &[10_000, 1_000_000], deadlines::expire),
    ("fanout", &[1, 10, 100, 10_000], |size| fanout::waiting(size, 0)),
    ("fanout/history", &[100], |size| fanout::waiting(size, HISTORY)),
    ("fanout/busy", &[1, 10, 100], fanout::busy),
    ("fanout/embassy", &[1, 10, 100], fanout::embassy),
    ("fanout-batched", &[1, 10, 100, 10_000], |size| fanout::batched(size, 0)),
    ("fanout-batched/history", &[100], |size| fanout::batched(size, HISTORY)),
    ("group", &[1, 10, 100], group::waiting),
    ("group/busy", &[10], group::busy),
    ("last-value", &[1, 10, 100], fanout::last_value),
    ("latest", &[100, 10_000, 100_000], latest::conflate),
    ("gather", ALL_SIZES, gather::job),
];

#[derive(Parser)]
struct Args {
    /// Run only this case and its variants, or only this variant
    case: Option<String>,

    /// Leave out the case's variants
    #[arg(long)]
    exact: bool,

    /// Run only this size
    #[arg(long)]
    size: Option<usize>,

    /// How many turns each side takes
    #[arg(long, default_value = "31")]
    rounds: std::num::NonZeroUsize,

    /// Print one line of JSON for each row
    #[arg(long)]
    json: bool,

    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Serialize)]
struct Row {
    case: &'static str,
    size: usize,
    peer: &'static str,
    ours_ns: f64,
    peer_ns: f64,
}

fn runtime() -> Runtime {
    parked(Builder::new_current_thread())
}

/// It has parked, and has an earlier timer than any request's. Otherwise each `timeout` would pay
/// to unpark it, which it does not in a program.
fn parked(mut builder: Builder) -> Runtime {
    let runtime = builder.enable_time().build().unwrap();
    runtime.spawn(async { sleep(TIMEOUT / 2).await });
    runtime.block_on(async { sleep(Duration::from_millis(2)).await });
    runtime
}

fn main() {
    let args = Args::parse();
    if !args.bench {
        // `cargo test --all-targets` runs this, without optimisation.
        return;
    }
    let is_wanted = |case: &str, size| {
        let is_named =
            |name: &str| case == name || (!args.exact && case.split('/').next() == Some(name));
        args.case.as_deref().is_none_or(is_named) && args.size.is_none_or(|only| only == size)
    };
    let rows = CASES
        .iter()
        .flat_map(|&(case, sizes, set_up)| sizes.iter().map(move |&size| (case, size, set_up)));
    let rows = Vec::from_iter(rows.filter(|&(case, size, _)| is_wanted(case, size)));
    if rows.is_empty() {
        let cases =
            String::from_iter(CASES.iter().map(|(case, sizes, _)| format!("\n  {case} {sizes:?}")));
        let message = format!("there is no such case or size. These are the cases:{cases}");
        Args::command().error(clap::error::ErrorKind::InvalidValue, message).exit();
    }

    if !args.json {
        println!(
            "{:26} {:>9} {:>10} {:>9} {:>8}  peer",
            "case", "size", "tagbus ns", "peer ns", "speed-up"
        );
    }
    for (case, size, set_up) in rows {
        let is_multi_thread = case.ends_with(MULTI_THREAD);
        let runtime = if is_multi_thread { parked(Builder::new_multi_thread()) } else { runtime() };
        let _inside = runtime.enter();
        let contest = set_up(size);
        // Lets a bus's driver go to sleep, as it would in a program.
        runtime.block_on(sleep(Duration::from_millis(2)));
        let (ours_ns, peer, peer_ns) = contest.run(args.rounds.get());
        if args.json {
            println!(
                "{}",
                serde_json::to_string(&Row { case, size, peer, ours_ns, peer_ns }).unwrap()
            );
        } else {
            let ratio = peer_ns / ours_ns;
            println!("{case:26} {size:>9} {ours_ns:>10.1} {peer_ns:>9.1} {ratio:>7.2}x  {peer}");
        }
    }
}
