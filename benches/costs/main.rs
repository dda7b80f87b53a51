//! What a bus costs apart from throughput: memory, latency, contention, and the longest time under the lock.

mod contention;
mod holds;
mod latency;
mod memory;

use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Args {
    /// Without one, memory and latency are measured
    #[command(subcommand)]
    measure: Option<Measure>,

    /// Passed by `cargo bench`
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Measure {
    /// Bytes for each pending wait, and for a bus that is not used
    Memory,
    /// From a publish to its woken task, from a deadline to its task, and the wait for the lock
    Latency,
    /// From 1 to 64 threads on one bus, behind its lock and behind std's mutex
    Contention,
    /// Do a long piece of work, for `instructions.py holds` to count under callgrind
    Holds { work: holds::Work, size: usize },
}

fn main() {
    let args = Args::parse();
    match args.measure {
        // `cargo test --all-targets` runs this, without optimisation.
        _ if !args.bench => {}
        Some(Measure::Memory) => memory::print(),
        Some(Measure::Latency) => latency::print(),
        Some(Measure::Contention) => contention::print(),
        Some(Measure::Holds { work, size }) => holds::run(work, size),
        None => {
            memory::print();
            println!();
            latency::print();
        }
    }
}
