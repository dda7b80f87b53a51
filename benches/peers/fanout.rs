//! Events for each of `size` subscribers. An operation is one delivery.

use std::cell::Cell;
use std::pin::pin;
use std::task::Poll;

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::pubsub::PubSubChannel;
use tagbus_benches::{Answer, poll, ready, returns, task_waker};
use tagbus_tokio::{Bus, Limits, Pattern, Queue, Subscription};
use tokio::sync::broadcast::{Receiver, Sender};
use tokio::sync::watch;

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side};

const BROADCAST: &str = "tokio broadcast";
const BATCH: usize = 64;

/// Publishes `burst` events, and then has each reader take them and return their sum.
fn in_bursts<R: 'static>(
    burst: usize,
    (publish, mut readers): (impl Fn(Answer) + 'static, Vec<R>),
    mut read: impl FnMut(&mut R) -> u64 + 'static,
) -> Side {
    let (answers, deliveries) = (returns(BATCH), burst * readers.len());
    let bursts = OPERATIONS_PER_ROUND.div_ceil(deliveries);
    Box::new(move |stopwatch| {
        stopwatch.time(bursts * deliveries, || {
            let mut sum = 0;
            for answers in answers.chunks(burst).cycle().take(bursts) {
                answers.iter().copied().for_each(&publish);
                sum += readers.iter_mut().map(&mut read).sum::<u64>();
            }
            sum
        })
    })
}

/// Makes each reader a task that calls `next` in a loop, and is woken for every event.
fn as_tasks<R: 'static>(
    (publish, readers): (impl Fn(Answer) + 'static, Vec<R>),
    next: impl AsyncFn(&mut R) -> u64 + Copy + 'static,
) -> Side {
    let last = &*Box::leak(Box::new(Cell::new(0)));
    let task = |mut reader| {
        Box::pin(async move {
            loop {
                last.set(next(&mut reader).await);
            }
        })
    };
    in_bursts(
        1,
        (publish, readers.into_iter().map(|it| (task(it), task_waker())).collect()),
        move |(task, waker)| {
            let _: Poll<()> = poll(task.as_mut(), waker);
            last.take()
        },
    )
}

fn subscriptions(size: usize, history: usize) -> (impl Fn(Answer), Vec<Subscription<Answer>>) {
    let scope = Bus::new(Limits::default().history_events(history)).scope("readers").unwrap();
    let subscribe = |_| scope.subscribe(Pattern::prefix("salt/job/"), BATCH).unwrap();
    let readers = (0..size).map(subscribe).collect();
    (move |answer| _ = scope.bus().publish(answer).unwrap(), readers)
}

fn receivers(size: usize) -> (impl Fn(Answer), Vec<Receiver<Answer>>) {
    let sender = Sender::new(BATCH);
    let readers = (0..size).map(|_| sender.subscribe()).collect();
    (move |answer| _ = sender.send(answer).unwrap(), readers)
}

fn our_tasks(size: usize, history: usize) -> Side {
    as_tasks(subscriptions(size, history), async |it| it.recv().await.unwrap().value)
}

/// Each subscriber is waiting when the event comes.
pub fn waiting(size: usize, history: usize) -> Contest {
    let peer = as_tasks(receivers(size), async |it| it.recv().await.unwrap().value);
    Contest::new(our_tasks(size, history), BROADCAST, peer)
}

pub fn embassy(size: usize) -> Contest {
    type Channel = PubSubChannel<CriticalSectionRawMutex, Answer, BATCH, 100, 0>;
    let channel = &*Box::leak(Box::new(Channel::new()));
    let readers = (0..size).map(|_| channel.subscriber().unwrap()).collect();
    let publish = |answer| channel.immediate_publisher().try_publish(answer).unwrap();
    let peer = as_tasks((publish, readers), async |it| it.next_message_pure().await.value);
    Contest::new(our_tasks(size, 0), "embassy PubSubChannel", peer)
}

/// Each subscriber finds the event when it next looks, so nobody is woken.
pub fn busy(size: usize) -> Contest {
    let (our_waker, peer_waker) = (task_waker(), task_waker());
    let ours = in_bursts(1, subscriptions(size, 0), move |it| {
        ready(poll(pin!(it.recv()), &our_waker)).unwrap().value
    });
    let peer = in_bursts(1, receivers(size), move |it| {
        ready(poll(pin!(it.recv()), &peer_waker)).unwrap().value
    });
    Contest::new(ours, BROADCAST, peer)
}

pub fn batched(size: usize, history: usize) -> Contest {
    let mut batch = Vec::with_capacity(BATCH);
    let ours = in_bursts(BATCH, subscriptions(size, history), move |it| {
        it.try_recv_many(&mut batch, BATCH).unwrap();
        batch.drain(..).map(|delivery| delivery.value).sum()
    });
    let peer = in_bursts(BATCH, receivers(size), |it| {
        (0..BATCH).map(|_| it.try_recv().unwrap().value).sum()
    });
    Contest::new(ours, BROADCAST, peer)
}

/// One tag's last value, for readers that are waiting when it changes.
pub fn last_value(size: usize) -> Contest {
    let (bus, first) = (Bus::new(Limits::default()), returns(1)[0]);
    let subscribe = |_| bus.subscribe(first.tag, Queue::latest(1).with_retained()).unwrap();
    let readers = (0..size).map(subscribe).collect();
    let publish = move |it| _ = bus.publish_retained(Answer { tag: first.tag, ..it }).unwrap();
    let ours = as_tasks((publish, readers), async |it| it.recv().await.unwrap().value);

    let sender = watch::Sender::new(first);
    let readers = (0..size).map(|_| sender.subscribe()).collect();
    let peer = as_tasks((move |it| sender.send(it).unwrap(), readers), async |it| {
        it.changed().await.unwrap();
        it.borrow_and_update().value
    });
    Contest::new(ours, "tokio watch", peer)
}
