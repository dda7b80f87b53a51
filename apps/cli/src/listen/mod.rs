//! `tagbus listen`: prints the events that a subscription receives.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use tagbus_salt::{Event, MatchType, TagPattern, Value};
use tagbus_std::Pattern;
use tagbus_std::simulated::Bus;

use crate::output::{self, Inert};
use crate::recording::{self, Recording};
use crate::{Status, flags};

#[derive(clap::Args)]
pub struct Args {
    /// Print events whose tag matches any of these [default: all events]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    /// A raw capture, or JSON Lines of {"tag", "data"}; - is standard input
    #[arg(long, value_name = "FILE")]
    from: PathBuf,

    /// How the patterns are read
    #[arg(long, value_name = "TYPE", default_value = "fnmatch", ignore_case = true, value_parser = flags::match_type())]
    match_type: MatchType,

    /// Stop after this many events
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// Print each event as one line of {"tag", "data"}
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    recording: recording::Args,
}

#[derive(Serialize)]
struct Record<'a> {
    tag: &'a str,
    data: Value<'a>,
}

pub fn run(args: &Args) -> Result<Status> {
    let compile = |text: &String| {
        TagPattern::new(args.match_type, text)
            .with_context(|| format!("cannot use the pattern {text}"))
    };
    let owned: Vec<_> = args.patterns.iter().map(compile).collect::<Result<_>>()?;
    let mut patterns: Vec<_> = owned.iter().map(TagPattern::as_pattern).collect();
    if patterns.is_empty() {
        patterns.push(Pattern::ALL);
    }

    let limits = args.recording.bus_limits().unanchored_patterns(patterns.len());
    let bus = Bus::<Event>::try_new(limits)?;
    let scope = bus.scope("listen")?;
    let mut matches = scope.subscribe(patterns, 1).context("cannot use these patterns")?;

    let mut recording = Recording::open(&args.from, &args.recording)?;
    let mut out = output::stdout();
    let mut printed = 0;
    while args.count != Some(printed) {
        let Some(event) = recording.next_buffered() else {
            // The next read may wait a long time for a pipe.
            out.flush()?;
            match recording.fill()? {
                true => continue,
                false => break,
            }
        };
        if let Err(error) = event.payload().value() {
            recording.reject(recording.place(), error);
        } else if let Err(refused) = bus.publish(event) {
            recording.reject(recording.place(), refused.error);
        } else if let Some(event) = matches.try_recv()? {
            print(&mut out, &event, args.json)?;
            printed += 1;
        }
    }
    out.flush()?;

    match args.count {
        Some(count) if printed < count => {
            output::warn(format_args!("the input ended after {printed} of {count} events"));
            Ok(recording.finish(Status::Incomplete))
        }
        _ => Ok(recording.finish(Status::Done)),
    }
}

fn print(out: &mut impl Write, event: &Event, as_json: bool) -> Result<()> {
    let (tag, data) = (event.tag(), event.payload().value()?);
    if as_json {
        return Ok(output::json_line(out, &Record { tag, data })?);
    }
    write!(out, "{}\t", Inert(tag))?;
    Ok(output::json_line(out, &data)?)
}
