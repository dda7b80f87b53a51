//! The `tagbus` command.

mod flags;
mod lines;
mod listen;
mod output;
mod recording;
mod replay;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tools for SaltStack's event bus, on a router whose memory cannot grow.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Follow the jobs in a recording: who returned, who failed, and who never answered
    #[command(after_help = EXIT_CODES)]
    Replay(replay::Args),
    /// Print the events whose tags match
    #[command(after_help = EXIT_CODES)]
    Listen(listen::Args),
}

const EXIT_CODES: &str = "Exit codes: 0 done, 1 incomplete (--count not reached, --max-jobs passed), 2 could not run or some records were bad.";

/// How a command went, as its exit code.
#[derive(Clone, Copy)]
enum Status {
    Done = 0,
    Incomplete = 1,
    Failed = 2,
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Replay(args) => replay::run(&args),
        Command::Listen(args) => listen::run(&args),
    };
    let status = result.unwrap_or_else(|error| {
        // The reader has seen enough, as with `| head`.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return Status::Done;
        }
        output::warn(format_args!("{error:#}"));
        Status::Failed
    });
    ExitCode::from(status as u8)
}
