//! The request cycle, with `size` requests pending throughout.
//!
//! One operation registers a request with a deadline and polls it, as its task would, then
//! publishes the answer to the oldest request and takes that answer.

use std::pin::Pin;
use std::sync::Arc;
use std::thread;

use hashbrown::HashMap;
use tagbus_benches::{
    Answer, IDIOM, Locked, Sharded, TIMEOUT, Table, answers, poll, ready, returns, router,
    task_waker,
};
use tagbus_tokio::raw::Deferred;
use tagbus_tokio::{Bus, Limits};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::race::{Contest, OPERATIONS_PER_ROUND, Side, digest, repeat};

/// Asks for all of `answers` but one, and returns the operation to time. Each request has the
/// place of its answer.
fn cycle<T>(
    answers: &'static [Answer],
    mut table: T,
    ask: impl Fn(&mut T, usize, &'static str),
    answer: impl Fn(&mut T, usize, Answer) -> u64,
) -> impl FnMut() -> u64 {
    let mut vacant = answers.len() - 1;
    (0..vacant).for_each(|place| ask(&mut table, place, answers[place].tag));
    move || {
        ask(&mut table, vacant, answers[vacant].tag);
        vacant = if vacant + 1 == answers.len() { 0 } else { vacant + 1 };
        answer(&mut table, vacant, answers[vacant])
    }
}

fn idiom<T: Table>(table: Arc<T>, answers: &'static [Answer]) -> impl FnMut() -> u64 {
    let pending: Vec<_> = answers.iter().map(|_| Box::pin(None)).collect();
    cycle(
        answers,
        (table, pending, task_waker()),
        |(table, pending, waker), place, tag| {
            pending[place].set(Some(timeout(TIMEOUT, table.ask(tag))));
            assert!(poll(pending[place].as_mut().as_pin_mut().unwrap(), waker).is_pending());
        },
        |(table, pending, waker), place, answer| {
            table.answer(answer);
            let answer = ready(poll(pending[place].as_mut().as_pin_mut().unwrap(), waker));
            pending[place].set(None);
            answer.unwrap().unwrap().value
        },
    )
}

fn against_idiom<T: Table>(answers: &'static [Answer], ours: Side) -> Contest {
    Contest::new(ours, IDIOM, repeat(idiom(Arc::new(T::new(answers.len())), answers)))
}

/// The state machine alone, which has no lock, clock or waker.
fn on_router(answers: &'static [Answer]) -> Side {
    let (router, scope) = router(Limits::default().waits(answers.len()));
    repeat(cycle(
        answers,
        (router, Deferred::new(), vec![None; answers.len()]),
        move |(router, _, keys), place, tag| {
            router.advance(router.now().plus(100));
            let deadline = router.now().plus(TIMEOUT.as_nanos() as u64);
            keys[place] = Some(router.wait(scope, tag, None, deadline).unwrap());
        },
        |(router, deferred, keys), place, answer| {
            router.publish(answer, deferred).unwrap();
            while router.step(deferred) {}
            ready(router.take(keys[place].unwrap())).unwrap().value
        },
    ))
}

fn on_bus(bus: &Bus<Answer>, answers: &'static [Answer]) -> impl FnMut() -> u64 + use<> {
    cycle(
        answers,
        (
            bus.scope("requests").unwrap(),
            Vec::from_iter(answers.iter().map(|_| None)),
            task_waker(),
        ),
        |(scope, pending, waker), place, tag| {
            let wait = pending[place].insert(scope.wait(tag, TIMEOUT).unwrap());
            assert!(poll(Pin::new(wait), waker).is_pending());
        },
        |(scope, pending, waker), place, answer| {
            scope.bus().publish(answer).unwrap();
            let answer = ready(poll(Pin::new(pending[place].as_mut().unwrap()), waker));
            pending[place] = None;
            answer.unwrap().value
        },
    )
}

pub fn core(size: usize) -> Contest {
    let answers = returns(size + 1);
    against_idiom::<Locked>(answers, on_router(answers))
}

/// The least that any table could do: no deadline, no owner, and keys that it only borrows.
pub fn floor(size: usize) -> Contest {
    let answers = returns(size + 1);
    let bare = cycle(
        answers,
        HashMap::with_capacity(2 * answers.len()),
        |table, place, tag| assert!(table.insert(tag, place as u64).is_none()),
        |table, _, answer| table.remove(answer.tag).unwrap(),
    );
    Contest::new(on_router(answers), "hashbrown insert + remove", repeat(bare))
}

pub fn tokio<T: Table>(size: usize) -> Contest {
    let (answers, bus) = (returns(size + 1), Bus::new(Limits::default().waits(size + 1)));
    against_idiom::<T>(answers, repeat(on_bus(&bus, answers)))
}

/// Tags of 64 bytes, which take a second chunk.
pub fn tokio_long_tags(size: usize) -> Contest {
    let short = returns(size + 1);
    let long = answers(size + 1, |n| format!("{}.eu-central.corp.example", short[n].tag));
    let bus = Bus::new(Limits::default().waits(size + 1));
    against_idiom::<Locked>(long, repeat(on_bus(&bus, long)))
}

pub fn threads(size: usize) -> Contest {
    on_two_threads::<Locked>(size, IDIOM)
}

pub fn threads_sharded(size: usize) -> Contest {
    on_two_threads::<Sharded>(size, "DashMap + oneshot + timeout")
}

fn on_two_threads<T: Table>(size: usize, name: &'static str) -> Contest {
    fn together(mut operations: [impl FnMut() -> u64 + Send + 'static; 2]) -> Side {
        let runtime = Handle::current();
        Box::new(move |stopwatch| {
            stopwatch.time(2 * OPERATIONS_PER_ROUND, || {
                thread::scope(|threads| {
                    let running = operations.each_mut().map(|operation| {
                        threads.spawn(|| {
                            let _inside = runtime.enter();
                            digest((0..OPERATIONS_PER_ROUND).map(|_| operation()))
                        })
                    });
                    digest(running.into_iter().map(|thread| thread.join().unwrap()))
                })
            })
        })
    }
    let halves = <[_; 2]>::from(returns(size + 2).split_at(size / 2 + 1));
    let (bus, table) = (Bus::new(Limits::default().waits(size + 2)), Arc::new(T::new(size + 2)));
    let ours = together(halves.map(|half| on_bus(&bus, half)));
    Contest::new(ours, name, together(halves.map(|half| idiom(table.clone(), half))))
}
