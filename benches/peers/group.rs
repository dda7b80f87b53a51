//! Jobs for `size` workers, of which one gets each. An operation is one job.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use tagbus_benches::{Answer, poll, returns};
use tagbus_tokio::{Bus, Limits, Overflow, Pattern, Queue};

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side};

const QUEUE: usize = 100;

thread_local! {
    static RUNNABLE: RefCell<VecDeque<usize>> = RefCell::default();
}

struct Schedule(usize);

impl Wake for Schedule {
    fn wake(self: Arc<Self>) {
        RUNNABLE.with_borrow_mut(|runnable| runnable.push_back(self.0));
    }
}

/// Submits `burst` jobs, and then runs the workers that are woken until none is.
fn as_tasks<W: 'static>(
    burst: usize,
    submit: impl Fn(Answer) + 'static,
    workers: Vec<W>,
    next: impl AsyncFn(&mut W) -> u64 + Copy + 'static,
) -> Side {
    let (jobs, sum) = (returns(burst), &*Box::leak(Box::new(Cell::new(0))));
    let start = |(number, mut worker)| {
        let mut task = Box::pin(async move {
            loop {
                let job = next(&mut worker).await;
                sum.set(sum.get() + job + 1);
            }
        });
        let waker = Waker::from(Arc::new(Schedule(number)));
        let _: Poll<()> = poll(task.as_mut(), &waker);
        (task, waker)
    };
    // An earlier case has woken its workers by closing their queue.
    RUNNABLE.take();
    let mut tasks = Vec::from_iter(workers.into_iter().enumerate().map(start));
    Box::new(move |stopwatch| {
        stopwatch.time(OPERATIONS_PER_ROUND, || {
            for _ in 0..OPERATIONS_PER_ROUND / burst {
                jobs.iter().copied().for_each(&submit);
                while let Some(number) = RUNNABLE.with_borrow_mut(VecDeque::pop_front) {
                    let (task, waker) = &mut tasks[number];
                    _ = poll(task.as_mut(), waker);
                }
            }
            sum.take()
        })
    })
}

fn share(size: usize, burst: usize) -> Contest {
    let (bus, queue) = (Bus::new(Limits::default()), Queue::new(QUEUE).overflow(Overflow::Hold));
    let first = bus.subscribe(Pattern::prefix("salt/job/"), queue).unwrap().into_worker().unwrap();
    let workers = (0..size).map(|_| first.try_clone().unwrap()).collect();
    let submit = move |job| _ = bus.publish(job).unwrap();
    let ours = as_tasks(burst, submit, workers, async |it| it.recv().await.unwrap().value);

    let (sender, receiver) = async_channel::bounded(QUEUE);
    let submit = move |job| sender.try_send(job).unwrap();
    let peer =
        as_tasks(burst, submit, vec![receiver; size], async |it| it.recv().await.unwrap().value);
    Contest::new(ours, "async-channel", peer)
}

/// The workers are all waiting when a job comes.
pub fn waiting(size: usize) -> Contest {
    share(size, 1)
}

/// Jobs come faster than workers wake.
pub fn busy(size: usize) -> Contest {
    share(size, 50)
}
