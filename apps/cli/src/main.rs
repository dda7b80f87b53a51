//! The `tagbus` command.

mod daemon;
mod fire;
mod flags;
mod gateway;
mod gather;
mod listen;
mod live;
mod manual;
mod output;
mod record;
mod recording;
mod replay;
mod returns;
mod run;
mod selection;
mod service;
mod settings;
mod setup;
mod signals;
mod stats;
mod status;
mod wait;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::status::{EXIT_CODES, Status};

/// Tools for SaltStack's event bus, on a router whose memory cannot grow.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the events whose tags match
    Listen(listen::Args),
    /// Wait for one event, perhaps after running a command that causes it
    Wait(wait::Args),
    /// Publish events
    Fire(fire::Args),
    /// Run a job on minions, and print their returns as they come
    Run(run::Args),
    /// Collect the returns of a job that someone else started
    Gather(gather::Args),
    /// Save events to a file, for replay
    Record(record::Args),
    /// Follow the jobs in a recording: who returned, who failed, and who never answered; or try rules on it
    Replay(replay::Args),
    /// Show who holds what on the bus, and the busiest tags
    Stats(stats::Args),
    /// Run the bus: by itself or as a Salt master's event publisher, with reactions, schedules and workers
    Daemon(daemon::Args),
    /// Serve Salt's HTTP API, filtered event streams and a status page
    Gateway(gateway::Args),
    /// Print or write the files that run the daemon in place of Salt's publisher or beside it, or the gateway
    Setup(setup::Args),
    /// Print the completions for a shell
    Completions(manual::Completions),
    /// Print the man page
    Man,
}

/// The one definition that parsing, help, completions and the man page all come from.
fn definition() -> clap::Command {
    Cli::command().mut_subcommands(|command| match command.get_name() {
        "completions" | "man" => command,
        "daemon" | "gateway" | "setup" => {
            command.after_help("Exit codes: 0 done; 2 could not run.")
        }
        _ => command.after_help(EXIT_CODES),
    })
}

fn main() -> ExitCode {
    tagbus_reactor::become_helper_if_asked();
    let matches = definition().get_matches();
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    // A job that was not followed to its end is not known to have gone well.
    let is_job = matches!(command, Command::Run(_) | Command::Gather(_));
    let result = match command {
        Command::Listen(args) => listen::run(&args),
        Command::Wait(args) => wait::run(&args),
        Command::Fire(args) => fire::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Gather(args) => gather::run(&args),
        Command::Record(args) => record::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Stats(args) => stats::run(&args),
        Command::Daemon(args) => daemon::run(args),
        Command::Gateway(args) => gateway::run(args),
        Command::Setup(args) => setup::run(&args),
        Command::Completions(args) => manual::completions(&args, definition()),
        Command::Man => manual::man(definition()),
    };
    let status = result.unwrap_or_else(|error| {
        // The reader has seen enough, as with `| head`.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return if is_job { Status::Incomplete } else { Status::Done };
        }
        output::warn(format_args!("{error:#}"));
        Status::Failed
    });
    ExitCode::from(status as u8)
}
