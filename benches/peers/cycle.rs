//! The request cycle, with `size` requests pending throughout.
//!
//! One operation registers a request with a deadline and polls it, as its task would, then
//! publishes the answer to the oldest request and takes that answer.

use std::pin::Pin;
use std::sync::Arc;

use hashbrown::HashMap;
use tagbus_benches::{
    Answer, HISTORY, IDIOM, Locked, Sharded, TIMEOUT, Table, answers, poll, ready, returns, router,
    task_waker,
};
use tagbus_tokio::raw::Deferred;
use tagbus_tokio::{Bus, Limits, Pattern};
use tokio::time::timeout;

use crate::race::{Contest, Side, apart, repeat, together};

/// Asks for all of `answers` but one, and returns the operation to time. Each request has the
/// place of its answer.
pub fn cycle<T>(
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

/// The store keeps the newest answers, as the daemon's does.
pub fn tokio_with_history(size: usize) -> Contest {
    let limits = Limits::default().waits(size + 1).history_events(HISTORY);
    let answers = returns(size + 1);
    against_idiom::<Locked>(answers, repeat(on_bus(&Bus::new(limits), answers)))
}

/// As in a server: each request has a scope, and others follow some of the bus. The idiom has neither.
pub fn scoped(size: usize) -> Contest {
    const GLOBS: [&str; 5] =
        ["salt/auth*", "salt/job/*/new", "salt/minion/*/start", "salt/beacon/*/load/*", "*/error"];
    let answers = returns(size + 1);
    let bus = Bus::new(Limits::default().waits(size + 1).scopes(size + 2));
    let server = bus.scope("server").unwrap();
    let others = GLOBS.map(|glob| server.subscribe(Pattern::glob(glob), 16).unwrap());
    let ours = cycle(
        answers,
        (server, others, Vec::from_iter(answers.iter().map(|_| None)), task_waker()),
        |(server, _, pending, waker), place, tag| {
            let scope = server.scope("request").unwrap();
            let (wait, _) = pending[place].insert((scope.wait(tag, TIMEOUT).unwrap(), scope));
            assert!(poll(Pin::new(wait), waker).is_pending());
        },
        |(server, _, pending, waker), place, answer| {
            server.bus().publish(answer).unwrap();
            let answer = ready(poll(Pin::new(&mut pending[place].as_mut().unwrap().0), waker));
            pending[place] = None;
            answer.unwrap().value
        },
    );
    against_idiom::<Locked>(answers, repeat(ours))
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

/// Each thread has a runtime and a bus to itself, or a runtime and a table.
pub fn threads_apart(size: usize) -> Contest {
    let ours =
        apart(halves(size), |half| on_bus(&Bus::new(Limits::default().waits(half.len())), half));
    let peer =
        apart(halves(size), |half| idiom(Arc::new(<Locked as Table>::new(half.len())), half));
    Contest::new(ours, IDIOM, peer)
}

fn on_two_threads<T: Table>(size: usize, name: &'static str) -> Contest {
    let (bus, table) = (Bus::new(Limits::default().waits(size + 2)), Arc::new(T::new(size + 2)));
    let halves = halves(size);
    let ours = together(halves.map(|half| on_bus(&bus, half)));
    Contest::new(ours, name, together(halves.map(|half| idiom(table.clone(), half))))
}

/// The answers of two threads, which have `size` requests pending between them.
pub fn halves(size: usize) -> [&'static [Answer]; 2] {
    returns(size + 2).split_at(size / 2 + 1).into()
}
