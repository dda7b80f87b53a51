//! `tagbus record`: saves events as the frames that they came in.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use tagbus_salt::client::{Notice, Start};
use tagbus_salt::internal::loss::Loss;
use tagbus_salt::{Event, Framing, encode};
use tagbus_tokio::Gap;

use crate::listen::{Ending, Sink, follow};
use crate::selection::{self, Selection};
use crate::status::Status;
use crate::{live, output, signals};

/// Events carry pillar data and job returns.
const MODE: u32 = 0o600;

#[derive(clap::Args)]
pub struct Args {
    /// The file to make, readable only by its owner; - is standard output
    file: PathBuf,

    /// Save events whose tag matches any of these [default: all events]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    #[command(flatten)]
    selection: selection::Args,

    #[command(flatten)]
    ending: Ending,

    /// Replace the file if it has anything in it
    #[arg(long)]
    force: bool,

    /// Write JSON Lines, and not Salt's frames
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut selection = Selection::new(&args.patterns, &args.selection)?;
    let master = args.selection.bus.master()?;
    live::runtime()?.block_on(async {
        // The bus first, so that a failure to reach it leaves the file alone.
        let feed = selection.feed(&master, Start::Now).await?;
        let (out, is_file) = open(&args.file, args.force)?;
        let mut tape = Tape { out: Arc::new(BufWriter::new(out).into()), as_json: args.json };
        if is_file {
            let (tape, name) = (tape.clone(), args.file.display().to_string());
            signals::on_signal(&[SIGINT, SIGTERM], move || {
                // Kept locked, so that the file ends with a whole event.
                let mut out = tape.out();
                let flushed = out.flush().inspect_err(|error| output::warn(error));
                if flushed.is_ok() {
                    output::warn(format_args!("saved {name}"));
                }
                std::process::exit(
                    if flushed.is_ok() { Status::Done } else { Status::Failed } as i32
                );
            })?;
        }
        follow(feed, &mut selection, args.ending, &mut tape).await
    })
}

type Out = Box<dyn Write + Send>;

/// Returns whether it is a regular file, too.
fn open(path: &Path, may_replace: bool) -> Result<(Out, bool)> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdout()), false));
    }
    let failed = || format!("cannot write {}", path.display());
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(MODE)
        .open(path)
        .with_context(failed)?;
    let found = file.metadata().with_context(failed)?;
    if found.is_file() {
        ensure!(
            may_replace || found.len() == 0,
            "{} is there already; choose another name, or give --force",
            path.display()
        );
        file.set_permissions(Permissions::from_mode(MODE))
            .and_then(|()| file.set_len(0))
            .with_context(failed)?;
    }
    Ok((Box::new(file), found.is_file()))
}

#[derive(Clone)]
struct Tape {
    out: Arc<Mutex<BufWriter<Out>>>,
    as_json: bool,
}

impl Tape {
    fn out(&self) -> MutexGuard<'_, BufWriter<Out>> {
        tagbus_service::lock(&self.out)
    }
}

impl Sink for Tape {
    fn event(&mut self, event: &Event) -> Result<()> {
        if self.as_json {
            return output::event(&mut *self.out(), event, true);
        }
        let mut frame = Vec::new();
        encode(event, Framing::Bare, &mut frame)?;
        self.out().write_all(&frame).context("cannot write the recording")
    }

    /// A recording shows its own gaps.
    fn notice(&mut self, notice: Notice) -> Result<()> {
        let loss = match notice {
            Notice::Gap(gap) => Loss::from(gap),
            Notice::SiteGap { count, .. } => Loss { count, ..Gap::Uncounted.into() },
            _ if notice.is_loss() => Gap::Uncounted.into(),
            _ => return Ok(()),
        };
        self.event(&loss.to_event())
    }

    fn flush(&mut self) -> Result<()> {
        self.out().flush().context("cannot write the recording")
    }
}
