//! The part of the report that is about Salt's own processes.

use std::io::{self, Write};

use tagbus_service::salt_processes::evidence::describe;
use tagbus_service::salt_processes::watch::ProcessStats;
use tagbus_service::units::show_size;

use crate::output::Inert;

pub(super) fn write(out: &mut impl Write, processes: &[ProcessStats]) -> io::Result<()> {
    if !processes.is_empty() {
        writeln!(out)?;
        write_row(out, ["PID", "MEMORY", "GROWTH", "OVER", "LIMIT", "SALT'S PROCESS"])?;
    }
    for process in processes {
        let sign = if process.growth_bytes < 0 { '-' } else { '+' };
        let growing = process.growing_s.map(|time| {
            format!(": growing for {}; {}", show_time(time), describe(&process.grew_with))
        });
        let cells = [
            process.pid.to_string(),
            show_size(process.resident_bytes + process.swapped_bytes),
            format!("{sign}{}", show_size(process.growth_bytes.unsigned_abs())),
            show_time(process.watched_s),
            process.max_memory_bytes.map_or("-".into(), show_size),
            process.name.clone() + &growing.unwrap_or_default(),
        ];
        write_row(out, cells.each_ref().map(String::as_str))?;
    }
    Ok(())
}

fn write_row(
    out: &mut impl Write,
    [pid, memory, growth, time, limit, name]: [&str; 6],
) -> io::Result<()> {
    writeln!(out, "{pid:>8}  {memory:>10}  {growth:>10}  {time:>6}  {limit:>10}  {}", Inert(name))
}

fn show_time(seconds: f64) -> String {
    let units = [(86_400.0, 'd'), (3600.0, 'h'), (60.0, 'm')];
    let (length, unit) =
        units.into_iter().find(|unit| seconds >= 2.0 * unit.0).unwrap_or((1.0, 's'));
    format!("{:.0}{unit}", seconds / length)
}
