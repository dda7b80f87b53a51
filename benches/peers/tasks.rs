//! The request cycle with a real task for each request, in waves of `size`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tagbus_benches::{Answer, IDIOM, Locked, TIMEOUT, Table, returns};
use tagbus_tokio::{Bus, Limits};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side};
use crate::runtime;

/// The tasks that have registered. They all run on one thread.
static ASKING: AtomicUsize = AtomicUsize::new(0);

fn note_asking() {
    ASKING.store(ASKING.load(Relaxed) + 1, Relaxed);
}

fn in_waves<F: Future<Output = u64> + Send + 'static>(
    runtime: Runtime,
    answers: &'static [Answer],
    task: impl Fn(&'static str) -> F + 'static,
    answer: impl Fn(Answer) + 'static,
) -> Side {
    let waves = OPERATIONS_PER_ROUND.div_ceil(answers.len());
    let mut tasks = Vec::with_capacity(answers.len());
    Box::new(move |stopwatch| {
        stopwatch.time(waves * answers.len(), || {
            runtime.block_on(async {
                let mut sum = 0;
                for _ in 0..waves {
                    ASKING.store(0, Relaxed);
                    tasks.extend(answers.iter().map(|answer| tokio::spawn(task(answer.tag))));
                    while ASKING.load(Relaxed) < answers.len() {
                        tokio::task::yield_now().await;
                    }
                    answers.iter().copied().for_each(&answer);
                    for task in tasks.drain(..) {
                        sum += task.await.unwrap();
                    }
                }
                sum
            })
        })
    })
}

pub fn cycle(size: usize) -> Contest {
    let (answers, our_runtime) = (returns(size), runtime());
    let bus = our_runtime.block_on(async { Bus::<Answer>::new(Limits::default().waits(size)) });
    let scope = Arc::new(bus.scope("requests").unwrap());
    let request = move |tag| {
        let scope = scope.clone();
        async move {
            let wait = scope.wait(tag, TIMEOUT).unwrap();
            note_asking();
            wait.await.unwrap().value
        }
    };
    let ours =
        in_waves(our_runtime, answers, request, move |answer| _ = bus.publish(answer).unwrap());

    let table = Arc::new(<Locked as Table>::new(size));
    let for_tasks = table.clone();
    let request = move |tag| {
        let table = for_tasks.clone();
        async move {
            let receiver = table.ask(tag);
            note_asking();
            timeout(TIMEOUT, receiver).await.unwrap().unwrap().value
        }
    };
    Contest::new(
        ours,
        IDIOM,
        in_waves(runtime(), answers, request, move |answer| table.answer(answer)),
    )
}
