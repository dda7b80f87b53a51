//! A steady trickle of small events, and how late each arrives.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

pub const PERIOD: Duration = Duration::from_millis(5);
const MARK: &str = "PROBE";
const DIGITS: usize = 8;

/// Runs `neighbour` beside the probe. Returns its result, and the cells for the median, p99 and
/// worst delay in ms. A delay runs from when the event was due, so a writer that is held hides none.
pub fn beside<T>(
    period: Duration,
    mut writer: impl Write + Send,
    message: impl Fn(&str) -> Vec<u8> + Send,
    reader: impl Read + Send + 'static,
    neighbour: impl FnOnce() -> T,
) -> (T, String) {
    let (start, is_over, (arrive, arrivals)) =
        (Instant::now(), &Arc::new(AtomicBool::new(false)), mpsc::channel());
    spawn(move || listen(reader, |number| _ = arrive.send((start + period * number).elapsed())));
    let (sent, result) = std::thread::scope(|threads| {
        let sending = threads.spawn(move || {
            let send = |number: u32| {
                sleep((start + period * number).saturating_duration_since(Instant::now()));
                writer.write_all(&message(&format!("{MARK}{number:0DIGITS$}"))).unwrap();
            };
            (0..).take_while(|_| !is_over.load(Relaxed)).map(send).count()
        });
        sleep(10 * PERIOD);
        let result = neighbour();
        sleep(10 * PERIOD);
        is_over.store(true, Relaxed);
        (sending.join().unwrap(), result)
    });
    let next =
        |_| arrivals.recv_timeout(Duration::from_secs(60)).expect("the probe to lose nothing");
    let mut delays = Vec::from_iter((0..sent).map(next));
    delays.sort_unstable();
    let cells = [sent / 2, sent * 99 / 100, sent - 1]
        .map(|at| format!("{:.1}", delays[at].as_secs_f64() * 1e3));
    (result, cells.join(" | "))
}

/// It only looks for the mark, so it reads any publisher's protocol, and as fast as they can write.
fn listen(mut reader: impl Read, mut arrived: impl FnMut(u32)) {
    let (mut buffer, mut kept) = (vec![0; 256 << 10], 0);
    while let Ok(len @ 1..) = reader.read(&mut buffer[kept..]) {
        let seen = &buffer[..kept + len];
        let numbers = memchr::memmem::find_iter(seen, MARK)
            .filter_map(|at| seen[at + MARK.len()..].get(..DIGITS));
        numbers.for_each(|digits| arrived(str::from_utf8(digits).unwrap().parse().unwrap()));
        let end = seen.len();
        kept = end.min(MARK.len() + DIGITS - 1);
        buffer.copy_within(end - kept..end, 0);
    }
}
