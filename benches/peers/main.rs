//! Runs tagbus and a peer in turns, on the same work, and prints the time of each.

mod cycle;
mod race;

use std::collections::BTreeSet;

use clap::Parser;

use crate::race::Row;

type Case = fn(size: usize) -> Row;

const CASES: &[(&str, &[usize], Case)] = &[
    ("cycle-core", &[100, 10_000], cycle::core),
    ("cycle-tokio", &[100, 10_000], cycle::tokio),
    ("cycle-tokio", &[100, 10_000], cycle::tokio_static_keys),
];

#[derive(Parser)]
struct Args {
    /// Run only this case
    #[arg(value_parser = Vec::from_iter(BTreeSet::from_iter(CASES.iter().map(|case| case.0))))]
    case: Option<String>,

    /// Print one line of JSON for each row
    #[arg(long)]
    json: bool,

    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    if !args.bench {
        // `cargo test --all-targets` runs this, without optimisation.
        return;
    }
    if !args.json {
        println!(
            "{:24} {:>9} {:>10} {:>9} {:>7}  peer",
            "case", "size", "tagbus ns", "peer ns", "ratio"
        );
    }
    for (_, sizes, run) in
        CASES.iter().filter(|case| args.case.as_ref().is_none_or(|name| name == case.0))
    {
        for row in sizes.iter().map(|&size| run(size)) {
            if args.json {
                println!("{}", serde_json::to_string(&row).expect("a row is plain data"));
                continue;
            }
            let Row { case, size, peer, ours_ns, peer_ns } = row;
            println!(
                "{case:24} {size:>9} {ours_ns:>10.1} {peer_ns:>9.1} {:>6.2}x  {peer}",
                peer_ns / ours_ns
            );
        }
    }
}
