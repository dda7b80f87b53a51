//! Delays on a runtime with two workers, with 10,000 other requests pending.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tagbus_benches::{Answer, Locked, TIMEOUT, Table, returns};
use tagbus_tokio::{Bus, Ended, Limits, Pool};
use tokio::sync::mpsc;
use tokio::time::timeout;

const SAMPLES: usize = 20_000;
const PENDING: usize = 10_000;
/// The sides take turns, so that both meet the same noise.
const TURNS: usize = 20;

/// A task waits, and a thread outside the runtime answers once that task is asleep.
fn wake_ups<F: Future<Output: Send> + Send + 'static>(
    answers: &'static [Answer],
    ask: impl Fn(&'static str) -> F + Send + 'static,
    answer: impl Fn(Answer),
) -> Vec<Duration> {
    let (asked, mut has_asked) = mpsc::unbounded_channel();
    let task = tokio::spawn(async move {
        let mut woken = Vec::with_capacity(answers.len());
        for answer in answers {
            let waiting = ask(answer.tag);
            asked.send(()).unwrap();
            waiting.await;
            woken.push(Instant::now());
        }
        woken
    });
    let published = Vec::from_iter(answers.iter().map(|&next| {
        has_asked.blocking_recv().unwrap();
        std::thread::sleep(Duration::from_micros(50));
        let now = Instant::now();
        answer(next);
        now
    }));
    let woken = tokio::runtime::Handle::current().block_on(task).unwrap();
    woken.into_iter().zip(published).map(|(woken, published)| woken - published).collect()
}

/// Tasks whose deadlines are scattered over 200 ms, and that get no answer.
fn lateness<F: Future<Output = ()> + Send + 'static>(
    answers: &'static [Answer],
    give_up: impl Fn(&'static str, Duration) -> F,
) -> Vec<Duration> {
    let mut rng = fastrand::Rng::with_seed(1);
    let tasks = Vec::from_iter(answers.iter().map(|answer| {
        let patience = Duration::from_micros(rng.u64(20_000..220_000));
        let (due, waiting) = (Instant::now() + patience, give_up(answer.tag, patience));
        tokio::spawn(async move {
            waiting.await;
            Instant::now().checked_duration_since(due).expect("no deadline is early")
        })
    }));
    let runtime = tokio::runtime::Handle::current();
    tasks.into_iter().map(|task| runtime.block_on(task).unwrap()).collect()
}

/// While one thread closes a scope with a million waits, the time that another takes to wait for
/// an event of its own, publish it and take it.
fn cycles_during_teardown() -> Vec<Duration> {
    let (own, answers) = returns(1_000_001).split_first().unwrap();
    let bus = Bus::<Answer>::new(Limits::default().waits(answers.len() + 1));
    let bystander = bus.scope("bystander").unwrap();
    let (scope, is_closed) = (bus.scope("requests").unwrap(), AtomicBool::new(false));
    answers.iter().for_each(|answer| std::mem::forget(scope.wait(answer.tag, None).unwrap()));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let start = Instant::now();
            scope.close();
            println!("closing a scope with 1,000,000 waits takes {:.0?}", start.elapsed());
            is_closed.store(true, Relaxed);
        });
        let call = || {
            let start = Instant::now();
            let mut wait = bystander.wait(own.tag, None).unwrap();
            assert!(bus.publish(*own).is_ok() && wait.try_take().unwrap().is_some());
            let delay = start.elapsed();
            let is_halfway = (1..answers.len()).contains(&bus.gauge(Pool::Waits).used);
            while start.elapsed() < delay + Duration::from_micros(5) {}
            is_halfway.then_some(delay)
        };
        std::iter::from_fn(|| (!is_closed.load(Relaxed)).then(call)).flatten().collect()
    })
}

pub fn print() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_time()
        .build()
        .unwrap();
    let _inside = runtime.enter();
    let (others, answers) = returns(PENDING + SAMPLES).split_at(PENDING);
    let scope = Arc::new(Bus::new(Limits::default()).scope("requests").unwrap());
    let table = Arc::new(<Locked as Table>::new(PENDING + SAMPLES));
    for other in others {
        runtime.spawn(scope.wait(other.tag, TIMEOUT).unwrap());
        runtime.spawn(timeout(TIMEOUT, table.ask(other.tag)));
    }

    let mut rows = [
        "publish to task: tagbus",
        "publish to task: the idiom",
        "deadline to task: tagbus",
        "deadline to task: the idiom",
    ]
    .map(|name| (name, Vec::new()));
    for answers in answers.chunks(SAMPLES / TURNS) {
        let (for_task, table_for_task) = (scope.clone(), table.clone());
        let ask = move |tag| for_task.wait(tag, TIMEOUT).unwrap();
        rows[0].1.extend(wake_ups(answers, ask, |answer| _ = scope.bus().publish(answer).unwrap()));
        let ask = move |tag| timeout(TIMEOUT, table_for_task.ask(tag));
        rows[1].1.extend(wake_ups(answers, ask, |answer| table.answer(answer)));
        rows[2].1.extend(lateness(answers, |tag, patience| {
            let wait = scope.wait(tag, patience).unwrap();
            async { assert_eq!(wait.await.err(), Some(Ended::TimedOut)) }
        }));
        rows[3].1.extend(lateness(answers, |tag, patience| {
            let (wait, table) = (timeout(patience, table.ask(tag)), table.clone());
            async move { assert!(wait.await.is_err() && table.lock().unwrap().remove(tag).is_some()) }
        }));
    }

    let teardown = ("a cycle, during a long teardown", cycles_during_teardown());
    println!("{:40} {:>9} {:>9} {:>9} {:>9}", "microseconds", "median", "p99", "p99.9", "samples");
    for (name, mut delays) in rows.into_iter().chain([teardown]) {
        delays.sort();
        let at = |share: f64| {
            delays
                .get((delays.len() as f64 * share) as usize)
                .map_or(f64::NAN, |it| it.as_secs_f64() * 1e6)
        };
        println!(
            "{name:40} {:>9.1} {:>9.1} {:>9.1} {:>9}",
            at(0.5),
            at(0.99),
            at(0.999),
            delays.len()
        );
    }
}
