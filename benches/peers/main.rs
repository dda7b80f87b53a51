//! Runs tagbus and its peers in turns, on the same work, and prints the time of each.

mod cycle;
mod deadlines;
mod fanout;
mod gather;
mod matching;
mod race;
mod tasks;

use std::time::Duration;

use clap::{CommandFactory, Parser};
use serde::Serialize;
use tagbus_benches::{Locked, TIMEOUT};
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use crate::matching::{GLOB, PREFIX, SUFFIX};
use crate::race::Contest;

type Case = (&'static str, &'static [usize], fn(size: usize) -> Contest);

const CASES: &[Case] = &[
    ("cycle-core", &[100, 10_000, 1_000_000], cycle::core),
    ("cycle-floor", &[100, 10_000, 1_000_000], cycle::floor),
    ("cycle-tokio", &[100, 10_000, 1_000_000], cycle::tokio::<Locked>),
    ("cycle-tokio/static-keys", &[100, 10_000], cycle::tokio::<Locked<&str>>),
    ("cycle-tokio/long-tags", &[100, 10_000], cycle::tokio_long_tags),
    ("cycle-tasks", &[100, 10_000], tasks::cycle),
    ("cycle-threads", &[10_000], cycle::threads),
    ("cycle-threads/dashmap", &[10_000], cycle::threads_sharded),
    ("match", &[100, 10_000, 100_000], |size| matching::lookup(PREFIX, size)),
    ("match/glob", &[100, 10_000, 100_000], |size| matching::lookup(GLOB, size)),
    ("match/suffix", &[100, 10_000, 100_000], |size| matching::lookup(SUFFIX, size)),
    ("churn", &[10_000], |size| matching::churn(PREFIX, size)),
    ("churn/glob", &[10_000], |size| matching::churn(GLOB, size)),
    ("cancel", &[10_000, 1_000_000], deadlines::cancel),
    ("expire", &[10_000, 1_000_000], deadlines::expire),
    ("fanout", &[1, 10, 100], fanout::waiting),
    ("fanout/busy", &[1, 10, 100], fanout::busy),
    ("fanout/embassy", &[1, 10, 100], fanout::embassy),
    ("fanout-batched", &[1, 10, 100], fanout::batched),
    ("gather", &[100, 10_000, 100_000], gather::job),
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

/// It has parked, and has an earlier timer than any request's. Otherwise each `timeout` would pay
/// to unpark it, which it does not in a program.
fn runtime() -> Runtime {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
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
            "{:24} {:>9} {:>10} {:>9} {:>8}  peer",
            "case", "size", "tagbus ns", "peer ns", "speed-up"
        );
    }
    for (case, size, set_up) in rows {
        let runtime = runtime();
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
            println!("{case:24} {size:>9} {ours_ns:>10.1} {peer_ns:>9.1} {ratio:>7.2}x  {peer}");
        }
    }
}
