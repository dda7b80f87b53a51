//! Prints a job's returns as they come, and then what became of it.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tagbus_salt::internal::{JobData, JobTag};
use tagbus_salt::{Event, Summary, Value};
use tagbus_service::highstate::{self, Tone};
use tagbus_tokio::{Reply, Standing};

use crate::output::{self, Colour, Inert};
use crate::status::Status;

const INDENT: usize = 4;

pub struct Returns {
    out: output::Stdout,
    as_json: bool,
    /// It is drawn only on a terminal.
    bar: ProgressBar,
}

impl Returns {
    pub fn new(as_json: bool, expected: Option<usize>) -> Self {
        let (bar, template) = match expected {
            Some(expected) => {
                (ProgressBar::new(expected as u64), "{bar:30} {pos}/{len} returned, {elapsed}")
            }
            None => (ProgressBar::no_length(), "{spinner} {pos} returned, {elapsed}"),
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { out: output::stdout(), as_json, bar }
    }

    /// For a job whose minions are still being listed.
    pub fn expect(&self, expected: usize) {
        self.bar.set_length(expected as u64);
    }

    pub fn show(&mut self, reply: &Reply<Event>) -> Result<()> {
        self.bar.inc((reply.standing == Standing::Counted).into());
        let sender = JobTag::sender_of(reply.tag());
        self.bar.suspend(|| {
            match reply.payload().value() {
                Err(error) => {
                    output::warn(format_args!("cannot read the return of {}: {error}", sender))
                }
                Ok(_) if self.as_json => output::event(&mut self.out, reply, true)?,
                Ok(data) => {
                    let has_failed = JobData::read(reply.payload())?.has_failed();
                    let colour = if has_failed { Colour::Red } else { Colour::Green };
                    writeln!(self.out, "{}:", colour.paint(Inert(sender)))?;
                    match data.get("return").unwrap_or(data) {
                        states if highstate::is_states(states) => {
                            write_states(&mut self.out, sender, states)?
                        }
                        other => write_nested(&mut self.out, other, INDENT, "")?,
                    }
                }
            }
            Ok(self.out.flush()?)
        })
    }

    /// Returns the command's status.
    pub fn finish(mut self, job: &Summary) -> Result<Status> {
        self.write_summary(job)?;
        Ok(if job.is_success() { Status::Done } else { Status::Incomplete })
    }

    fn write_summary(&mut self, job: &Summary) -> Result<()> {
        self.bar.finish_and_clear();
        if self.as_json {
            output::json_line(&mut self.out, job)?;
            return Ok(self.out.flush()?);
        }
        let (returned, expected) = (job.returned.len(), job.expected.len());
        let of = if job.roster_known { expected.to_string() } else { "an unknown number".into() };
        writeln!(self.out, "job {}: {returned} of {of} returned", Inert(&job.jid))?;
        let groups: [(_, Vec<&str>); 4] = [
            ("failed", job.failed.iter().collect()),
            ("missing", job.missing.iter().collect()),
            ("unknown", job.unknown.iter().collect()),
            ("unexpected", job.unexpected.iter().collect()),
        ];
        for (heading, names) in groups.iter().filter(|(_, names)| !names.is_empty()) {
            writeln!(self.out, "{}: {}", Colour::Red.paint(heading), Inert(&names.join(", ")))?;
        }
        Ok(self.out.flush()?)
    }
}

fn write_states(out: &mut impl Write, minion: &str, states: Value<'_>) -> io::Result<()> {
    highstate::lines(minion, states, usize::MAX).into_iter().flatten().try_for_each(
        |(tone, line)| {
            let line = line.replace('\t', "    ");
            let colour = match tone {
                Tone::Plain => return writeln!(out, "{}", Inert(&line)),
                Tone::Good => Colour::Green,
                Tone::Changed => Colour::Cyan,
                Tone::Pending => Colour::Yellow,
                Tone::Failed => Colour::Red,
            };
            writeln!(out, "{}", colour.paint(Inert(&line)))
        },
    )
}

/// Writes a value in outline. Every line is indented, so none can pass for a minion's name.
fn write_nested(
    out: &mut impl Write,
    value: Value<'_>,
    indent: usize,
    lead: &str,
) -> io::Result<()> {
    let text = value.as_str().map(|text| text.replace('\t', "    "));
    let has_parts = value.items().next().is_some() || value.entries().next().is_some();
    if !has_parts && text.as_ref().is_none_or(|text| !text.contains('\n')) {
        let text = text.unwrap_or_else(|| format!("{value:?}"));
        return writeln!(out, "{:indent$}{}{}", "", Inert(lead), Inert(&text));
    }
    let inner = if lead.is_empty() { indent } else { indent + INDENT };
    if !lead.is_empty() {
        writeln!(out, "{:indent$}{}", "", Inert(lead.trim_end()))?;
    }
    for line in text.iter().flat_map(|text| text.lines()) {
        writeln!(out, "{:inner$}{}", "", Inert(line))?;
    }
    value.items().try_for_each(|item| write_nested(out, item, inner, "- "))?;
    value.entries().try_for_each(|(key, value)| {
        let key = key.to_string();
        write_nested(out, value, inner, &format!("{key}: "))
    })
}
