//! Draws `docs/salt/leaks.svg`: both leaks over 1,000 jobs, with and without the daemons.

use std::fmt::Write;
use std::time::Instant;

use crate::leaks::Leaks;

const JOBS: usize = 1000;
const LIMIT: u64 = 150 << 20;

/// The second, and the MiB of the largest worker and of the minion.
type Points = Vec<(f64, [f64; 2])>;

fn run(is_contained: bool) -> Points {
    let mut leaks = Leaks::new("3006.29", 1, 10);
    if is_contained {
        leaks.start_with_daemons();
        leaks.limit(Some([LIMIT; 2]));
    } else {
        leaks.lab.start_all();
    }
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(7));
    let points = Vec::from_iter((0..JOBS).map(|_| {
        leaks.work(random.bool());
        (start.elapsed().as_secs_f64(), leaks.sizes().map(|bytes| bytes as f64 / 1048576.0))
    }));
    let peaks = [0, 1].map(|which| points.iter().map(|it| it.1[which] as u64).max().unwrap());
    let recycled = if is_contained { leaks.recycled_workers() } else { 0 };
    let Leaks { jobs, failed_jobs, restarts, .. } = leaks;
    println!(
        "{failed_jobs} of {jobs} jobs failed in {:.0?}; {recycled} workers recycled, {restarts} restarts; peaks of {peaks:?} MiB",
        start.elapsed()
    );
    assert!(!is_contained || peaks.iter().all(|&peak| peak <= LIMIT >> 20));
    points
}

#[test]
#[ignore = "it takes minutes, and rewrites a file of the manual"]
fn draw() {
    let runs = std::thread::scope(|threads| {
        [false, true].map(|it| threads.spawn(move || run(it))).map(|it| it.join().unwrap())
    });
    let all = || runs.iter().flatten();
    let (end, top) =
        (all().fold(0.0, |end, it| it.0.max(end)), all().flat_map(|it| it.1).fold(0.0, f64::max));
    let y = |mebibytes: f64| 230.0 - mebibytes / top * 190.0;
    let mut svg = String::from(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 290" font-family="sans-serif" font-size="13"><rect width="800" height="290" fill="#fff"/>"##,
    );
    for (which, title) in
        ["The largest worker, with a leaking pillar", "A minion with leaking schedules"]
            .into_iter()
            .enumerate()
    {
        let left = 70.0 + 400.0 * which as f64;
        _ = write!(
            svg,
            r#"<text x="{left}" y="20" font-weight="bold">{title}</text><text x="{left}" y="248">0 s</text>"#
        );
        _ = writeln!(
            svg,
            r#"<text x="{}" y="248" text-anchor="end">{end:.0} s</text>"#,
            left + 310.0
        );
        for level in [0.0, (LIMIT >> 20) as f64, top] {
            let y = y(level);
            _ = writeln!(
                svg,
                r##"<path d="M{left} {y:.0}h310" stroke="#ccc"/><text x="{}" y="{y:.0}" text-anchor="end">{level:.0} MiB</text>"##,
                left - 6.0
            );
        }
        for (points, colour) in runs.iter().zip(["#c0392b", "#1f62c9"]) {
            // A minion that is starting has no size yet.
            let measured = points.iter().step_by(3).filter(|it| it.1[which] > 0.0);
            let line = Vec::from_iter(
                measured
                    .map(|it| format!("{:.0},{:.0}", left + it.0 / end * 310.0, y(it.1[which]))),
            )
            .join(" ");
            _ = writeln!(
                svg,
                r#"<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>"#
            );
        }
    }
    svg += r##"<text x="70" y="278" fill="#c0392b">without tagbus</text><text x="200" y="278" fill="#1f62c9">with max_memory = "150MiB"</text></svg>"##;
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/salt/leaks.svg"), svg + "\n")
        .unwrap();
}
