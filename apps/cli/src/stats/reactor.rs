//! The part of the report that is about rules and workers.

use std::io::{self, Write};

use tagbus_reactor::{RuleStats, Stats};
use tagbus_service::units::show_size;

use crate::output::Inert;

pub(super) fn write(out: &mut impl Write, stats: &Stats) -> io::Result<()> {
    let Stats { pid, reactions, schedules, loops, storms, limited, .. } = stats;
    writeln!(out, "\nreactor: pid {pid}, reactions: {reactions}, schedules: {schedules}")?;
    writeln!(out, "loops stopped: {loops}, storms: {storms}, dropped by limits: {limited}")?;
    if let Some(problem) = &stats.reload_error {
        writeln!(out, "the last reload was refused: {}", Inert(problem))?;
    }
    write_rules(out, &stats.rules)?;
    if let more @ 1.. = (reactions + schedules).saturating_sub(stats.rules.len()) {
        writeln!(out, "and {more} more, which hold less")?;
    }
    if !stats.workers.is_empty() {
        let heading = ["WORKERS", "MEMORY", "PEAK", "LIMIT", "REQUESTS", "REPLACED", "FAULTS"];
        writeln!(out)?;
        write_row(out, heading, "POOL")?;
    }
    stats.workers.iter().try_for_each(|pool| {
        let sizes = [pool.memory_bytes, pool.peak_memory_bytes, pool.max_memory_bytes];
        let [memory, peak, limit] = sizes.map(|bytes| show_size(bytes as u64));
        let [requests, replaced, faults] =
            [pool.requests, pool.replaced, pool.faults].map(|it| it.to_string());
        write_row(
            out,
            [pool.processes.to_string(), memory, peak, limit, requests, replaced, faults],
            &pool.name,
        )
    })
}

pub fn write_rules(out: &mut impl Write, rules: &[RuleStats]) -> io::Result<()> {
    if !rules.is_empty() {
        writeln!(out)?;
        write_row(
            out,
            ["QUEUED", "RUNNING", "DONE", "FAILED", "LEFT OUT", "DEBOUNCED", "STOPPED"],
            "RULE",
        )?;
    }
    rules.iter().try_for_each(|rule| {
        let (failed, left_out) =
            (rule.failed + rule.timeout + rule.cancelled, rule.dropped + rule.skipped);
        let counts = [
            rule.queued as u64,
            rule.running as u64,
            rule.done,
            failed,
            left_out,
            rule.debounced,
            rule.stopped,
        ];
        write_row(out, counts, &format!("{} {}", rule.kind, rule.name))
    })
}

fn write_row(
    out: &mut impl Write,
    cells: [impl std::fmt::Display; 7],
    name: &str,
) -> io::Result<()> {
    cells.iter().try_for_each(|cell| write!(out, "{cell:>9} "))?;
    writeln!(out, " {}", Inert(name))
}
