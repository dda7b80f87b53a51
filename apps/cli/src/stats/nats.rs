//! The bridge's part of `tagbus stats`.

use std::io::{self, Write};

use tagbus_nats::{SiteStats, Stats};
use tagbus_service::units::show_size;

use crate::output::Inert;

pub fn write(out: &mut impl Write, stats: &Stats) -> io::Result<()> {
    let Stats { exported, backlog_events, dropped, refused, .. } = stats;
    let state = if stats.connected { "connected" } else { "not connected" };
    writeln!(out, "\nNATS: site {}, {state}", Inert(&stats.site))?;
    let backlog = show_size(stats.backlog_bytes as u64);
    writeln!(
        out,
        "exported: {exported}, backlog: {backlog_events} ({backlog}), dropped: {dropped}, refused: {refused}"
    )?;
    for (work, problem) in &stats.problems {
        writeln!(out, "cannot {}: {}", Inert(work), Inert(problem))?;
    }
    if !stats.sites.is_empty() {
        let titles =
            ["IMPORTED", "BEHIND", "LOST", "GAPS", "SILENT"].map(|title| format!("{title:>10}"));
        writeln!(out, "\n{}  SITE", titles.join("  "))?;
    }
    stats.sites.iter().try_for_each(|(name, site)| {
        let SiteStats { imported, behind, lost, gaps, silent_s, .. } = site;
        let silent = silent_s.map_or("-".into(), |seconds| format!("{seconds:.0}s"));
        writeln!(
            out,
            "{imported:>10}  {behind:>10}  {lost:>10}  {gaps:>10}  {silent:>10}  {}",
            Inert(name)
        )
    })
}
