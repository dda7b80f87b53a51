//! `tagbus listen`: prints the events that match, from the bus or from a recording.

mod follow;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tagbus_salt::client::Start;

pub use self::follow::{Ending, Sink, follow};
use crate::recording::Recording;
use crate::selection::{self, Selection};
use crate::status::Status;
use crate::{live, output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// Print events whose tag matches any of these [default: all events]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    #[command(flatten)]
    selection: selection::Args,

    #[command(flatten)]
    ending: Ending,

    /// Start with the events that the daemon has retained
    #[arg(long, conflicts_with = "from")]
    history: bool,

    /// Read a raw capture or JSON Lines of {"tag", "data"}, and not the bus; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "timeout")]
    from: Option<PathBuf>,

    /// Print each event as one line of {"tag", "data"}
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut selection = Selection::new(&args.patterns, &args.selection)?;
    if let Some(file) = &args.from {
        return read(file, &mut selection, args);
    }
    signals::exit_on_interrupt(|| ())?;
    signals::exit_on_closed_pipe();
    let master = args.selection.bus.master()?;
    live::runtime()?.block_on(async {
        let feed =
            selection.feed(&master, if args.history { Start::History } else { Start::Now }).await?;
        follow(feed, &mut selection, args.ending, &mut Printer::new(args.json)).await
    })
}

/// Prints events on standard output.
pub struct Printer {
    out: output::Stdout,
    as_json: bool,
}

impl Printer {
    pub fn new(as_json: bool) -> Self {
        Self { out: output::stdout(), as_json }
    }
}

impl Sink for Printer {
    fn event(&mut self, event: &tagbus_salt::Event) -> Result<()> {
        output::event(&mut self.out, event, self.as_json)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }
}

fn read(file: &Path, selection: &mut Selection, args: &Args) -> Result<Status> {
    let mut recording = Recording::open(file, &args.selection.bus.frames)?;
    let (mut printer, mut printed) = (Printer::new(args.json), 0);
    while args.ending.count != Some(printed) {
        let Some(event) = recording.next_buffered() else {
            // The next read may wait a long time for a pipe.
            printer.flush()?;
            match recording.fill()? {
                true => continue,
                false => break,
            }
        };
        // A file's damage is reported whether or not the event was wanted.
        let checked = event.payload().value().map(drop).map_err(Into::into);
        match checked.and_then(|()| selection.select(event)) {
            Err(error) => recording.reject(recording.place(), error),
            Ok(Some(event)) => {
                printer.event(&event)?;
                printed += 1;
            }
            Ok(None) => {}
        }
    }
    printer.flush()?;

    match args.ending.count {
        Some(count) if printed < count => {
            output::warn(format_args!("the input ended after {printed} of {count} events"));
            Ok(recording.finish(Status::Incomplete))
        }
        _ => Ok(recording.finish(Status::Done)),
    }
}
