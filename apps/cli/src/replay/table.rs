//! The report for people. Columns have fixed widths, so a row can be printed as its job ends.

use std::io::{Result, Write};

use tagbus_salt::Summary;
use tagbus_salt::internal::BoardTotals;
use tagbus_std::Gauge;

use crate::output::Inert;

/// Minions that a row names before it only counts the rest.
const NAMES_MAX: usize = 5;

#[derive(Default)]
pub struct Totals {
    pub events: u64,
    pub jobs: u64,
    pub with_failures: u64,
    pub with_missing: u64,
    /// Places where the recording says that it lacks events.
    pub gaps: u64,
}

pub fn write_heading(out: &mut dyn Write) -> Result<()> {
    write_row(out, ["JID", "FUNCTION", "RETURNED", "FAILED", "MISSING", "DURATION", ""])
}

pub fn write_job(out: &mut dyn Write, job: &Summary) -> Result<()> {
    let mut notes: Vec<_> = [
        names("failed", job.failed.iter()),
        names("missing", job.missing.iter()),
        names("unknown", job.unknown.iter()),
        names("unexpected", job.unexpected.iter()),
    ]
    .into_iter()
    .flatten()
    .collect();
    if !job.announced {
        notes.push("not announced".into());
    } else if !job.roster_known {
        notes.push("who was to answer is not known".into());
    }
    let expected = if job.announced && !job.roster_known {
        "?".into()
    } else {
        job.expected.len().to_string()
    };
    write_row(
        out,
        [
            &job.jid,
            job.fun.as_deref().unwrap_or("-"),
            &format!("{}/{expected}", job.returned.len()),
            &job.failed.len().to_string(),
            &job.missing.len().to_string(),
            &job.duration_s.map_or("-".into(), |seconds| format!("{seconds:.3}s")),
            &notes.join("; "),
        ],
    )
}

fn write_row(out: &mut dyn Write, cells: [&str; 7]) -> Result<()> {
    let [jid, function, returned, failed, missing, duration, notes] = cells.map(Inert);
    let row = format!(
        "{jid:20}  {function:24}  {returned:>8}  {failed:>6}  {missing:>7}  {duration:>8}  {notes}"
    );
    writeln!(out, "{}", row.trim_end())
}

fn names<'a>(heading: &str, names: impl ExactSizeIterator<Item = &'a str>) -> Option<String> {
    let more = names.len().saturating_sub(NAMES_MAX);
    let shown: Vec<_> = names.take(NAMES_MAX).collect();
    let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
    (!shown.is_empty()).then(|| format!("{heading}: {}{rest}", shown.join(", ")))
}

pub fn write_summary(out: &mut dyn Write, totals: &Totals, board: &BoardTotals) -> Result<()> {
    let Totals { events, jobs, with_failures, with_missing, .. } = totals;
    let late_returns = board.late_returns;
    writeln!(
        out,
        "events: {events}, jobs: {jobs}, with failures: {with_failures}, with missing minions: {with_missing}, \
         late returns: {late_returns}\n"
    )?;
    writeln!(out, "{:20}  {:>10}  {:>10}  {:>10}", "POOL", "PEAK", "FINAL", "CAPACITY")?;
    for (pool, Gauge { used, peak, capacity }) in [("jobs", board.jobs), ("minions", board.minions)]
    {
        writeln!(out, "{pool:20}  {peak:>10}  {used:>10}  {capacity:>10}")?;
    }
    Ok(())
}
