//! Many threads on one bus, behind the adapters' lock and behind std's mutex.
//!
//! Each thread waits for a tag of its own, publishes it, and takes the event, over and over.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tagbus_benches::{Answer, returns};
use tagbus_core::__private::Lock;
use tagbus_core::adapter::BusState;
use tagbus_core::raw::Heap;
use tagbus_core::{Bus, Host, Limits};

const THREADS: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];

/// The sides take turns, so that both meet the same noise.
const TURNS: usize = 5;
const TURN_TIME: Duration = Duration::from_millis(500);

/// One cycle in this many is timed, so that the clock is a small part of the work.
const TIMED_EVERY: usize = 7;

type State = BusState<Answer, Heap>;

trait AnyLock: Sync {
    fn new(state: State) -> Self;
    fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R;
}

impl AnyLock for Lock<State> {
    fn new(state: State) -> Self {
        Lock::new(state)
    }

    fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        Lock::with(self, work)
    }
}

impl AnyLock for Mutex<State> {
    fn new(state: State) -> Self {
        Mutex::new(state)
    }

    fn with<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        work(&mut self.lock().unwrap())
    }
}

/// A host that is nothing but a lock. No wait here has a deadline.
struct Behind<'a, L>(&'a L);

impl<L> Clone for Behind<'_, L> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<L: AnyLock> Host for Behind<'_, L> {
    type Event = Answer;
    type Storage = Heap;

    const TICKS_PER_SECOND: u32 = 1;

    fn now(&self) -> tagbus_core::Instant {
        tagbus_core::Instant::ZERO
    }

    fn lock<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.0.with(work)
    }
}

/// A cycle's CPU time and its 99th percentile, in nanoseconds, and the cycles of the thread that
/// did the fewest, in percent of an even share.
type Figures = [f64; 3];

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

fn run<L: AnyLock>(answers: &[Answer]) -> Figures {
    let lock = L::new(BusState::with_limits(Limits::default()).unwrap());
    let (start, is_over) = (Barrier::new(answers.len() + 1), AtomicBool::new(false));
    let work = |answer: Answer| {
        let scope = Bus::from_host(Behind(&lock)).scope("thread").unwrap();
        let cycle = || {
            let mut wait = scope.wait(answer.tag, None).unwrap();
            scope.bus().publish(answer).unwrap();
            assert_eq!(wait.try_take().unwrap().unwrap().value, answer.value);
        };
        let mut times = Vec::new();
        start.wait();
        while !is_over.load(Relaxed) {
            (1..TIMED_EVERY).for_each(|_| cycle());
            let before = Instant::now();
            cycle();
            times.push(before.elapsed());
        }
        times
    };
    let (cpu, times) = std::thread::scope(|threads| {
        let running = Vec::from_iter(answers.iter().map(|&it| threads.spawn(move || work(it))));
        let before = cpu_time();
        start.wait();
        std::thread::sleep(TURN_TIME);
        is_over.store(true, Relaxed);
        let times = Vec::from_iter(running.into_iter().map(|thread| thread.join().unwrap()));
        (cpu_time() - before, times)
    });
    let fewest = times.iter().map(Vec::len).min().unwrap();
    let mut times = times.concat();
    times.sort();
    [
        cpu.as_nanos() as f64 / (times.len() * TIMED_EVERY) as f64,
        times[times.len() * 99 / 100].as_nanos() as f64,
        100.0 * (fewest * answers.len()) as f64 / times.len() as f64,
    ]
}

fn medians(turns: &[Figures]) -> Figures {
    std::array::from_fn(|figure| {
        let mut values = Vec::from_iter(turns.iter().map(|turn| turn[figure]));
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

pub fn print() {
    println!("{:7} {:>23} {:>23} {:>17}", "", "CPU for a cycle, ns", "p99, ns", "least share, %");
    let columns = format!("{:>8} {:>8}", "tagbus", "std");
    println!("threads {columns} ratio {columns} ratio {columns}");
    for threads in THREADS {
        let answers = returns(threads);
        let (ours, std): (Vec<_>, Vec<_>) =
            (0..TURNS).map(|_| (run::<Lock<State>>(answers), run::<Mutex<State>>(answers))).unzip();
        let ([cpu, p99, share], [std_cpu, std_p99, std_share]) = (medians(&ours), medians(&std));
        println!(
            "{threads:7} {cpu:8.0} {std_cpu:8.0} {:5.2} {p99:8.0} {std_p99:8.0} {:5.2} {share:8.0} {std_share:8.0}",
            cpu / std_cpu,
            p99 / std_p99
        );
    }
}
