//! `tagbus wait`: listens first and runs a command second, so that its event cannot be missed.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tagbus_salt::client::Start;
use tokio::process::Command;

use crate::listen::{Ending, Printer, follow};
use crate::selection::{self, Selection};
use crate::status::Status;
use crate::{flags, live, signals};

/// How long the event is still waited for once the command has failed.
const GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Wait for an event whose tag matches any of these
    #[arg(value_name = "PATTERN", required = true)]
    patterns: Vec<String>,

    /// Run this once listening has begun; its output goes to standard error
    #[arg(last = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    selection: selection::Args,

    /// Give up after this long, as in 90s or 1m30s [default: never]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    timeout: Option<Duration>,

    /// Print the event as one line of {"tag", "data"}
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut selection = Selection::new(&args.patterns, &args.selection)?;
    signals::exit_on_interrupt(|| ())?;
    let master = args.selection.bus.master()?;
    live::runtime()?.block_on(async {
        let feed = selection.feed(&master, Start::Now).await?;
        let (ending, mut printer) =
            (Ending { count: Some(1), timeout: args.timeout }, Printer::new(args.json));
        tokio::select! {
            // The command is started even if a matching event is there at once.
            biased;
            Err(failure) = execute(&args.command) => Err(failure),
            status = follow(feed, &mut selection, ending, &mut printer) => status,
        }
    })
}

/// The command is never killed: it may have more to do after the event.
async fn execute(command: &[OsString]) -> Result<()> {
    let Some((program, args)) = command.split_first() else {
        return Ok(());
    };
    let status = Command::new(program).args(args).stdout(Stdio::from(std::io::stderr())).status();
    let status = status.await.with_context(|| format!("cannot run {}", program.display()))?;
    if status.success() {
        return Ok(());
    }
    tokio::time::sleep(GRACE).await;
    Err(anyhow!("{} failed ({status}), and the event did not come", program.display()))
}
