//! The request cycle by id, as in a client that multiplexes one connection.

use std::pin::Pin;
use std::sync::{Arc, Mutex};

use hashbrown::HashMap;
use tagbus_benches::{Answer, TIMEOUT, poll, ready, returns, task_waker};
use tagbus_tokio::{Bus, Limits};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::cycle::{self, halves};
use crate::race::{Contest, apart, repeat, together};

const PEER: &str = "Mutex<HashMap<u64>> + oneshot + timeout";

fn bus_for(size: usize) -> Bus {
    Bus::new(Limits::default().waits(size + 2))
}

fn on_table(bus: &Bus, answers: &'static [Answer]) -> impl FnMut() -> u64 + use<> {
    let scope = Box::leak(Box::new(bus.scope("connection").unwrap()));
    let requests = &*Box::leak(Box::new(scope.requests::<Answer>(answers.len()).unwrap()));
    cycle::cycle(
        answers,
        (Vec::from_iter(answers.iter().map(|_| None)), task_waker()),
        |(pending, waker), place, _| {
            let (_, response) = pending[place].insert(requests.start(TIMEOUT).unwrap());
            assert!(poll(Pin::new(response), waker).is_pending());
        },
        |(pending, waker), place, answer| {
            let (id, response) = pending[place].as_mut().unwrap();
            requests.finish(*id, answer).unwrap();
            let answer = ready(poll(Pin::new(response), waker));
            pending[place] = None;
            answer.unwrap().value
        },
    )
}

fn by_hand(answers: &'static [Answer]) -> impl FnMut() -> u64 {
    // The next id is under the table's lock, which spares it an atomic of its own.
    let table = Arc::new(Mutex::new((0u64, HashMap::with_capacity(2 * answers.len()))));
    let pending = Vec::from_iter(answers.iter().map(|_| (0, Box::pin(None))));
    cycle::cycle(
        answers,
        (table, pending, task_waker()),
        |(table, pending, waker), place, _| {
            let ((id, response), (sender, receiver)) = (&mut pending[place], oneshot::channel());
            {
                let (last_id, senders) = &mut *table.lock().unwrap();
                *last_id += 1;
                *id = *last_id;
                senders.insert(*id, sender);
            }
            response.set(Some(timeout(TIMEOUT, receiver)));
            assert!(poll(response.as_mut().as_pin_mut().unwrap(), waker).is_pending());
        },
        |(table, pending, waker), place, answer| {
            let (id, response) = &mut pending[place];
            let sender: oneshot::Sender<Answer> = table.lock().unwrap().1.remove(id).unwrap();
            sender.send(answer).unwrap();
            let answer = ready(poll(response.as_mut().as_pin_mut().unwrap(), waker));
            response.set(None);
            answer.unwrap().unwrap().value
        },
    )
}

pub fn cycle(size: usize) -> Contest {
    let answers = returns(size + 1);
    Contest::new(repeat(on_table(&bus_for(size), answers)), PEER, repeat(by_hand(answers)))
}

/// Two threads have a table each, and the two tables are on one bus.
pub fn threads(size: usize) -> Contest {
    let bus = bus_for(size);
    let ours = together(halves(size).map(|half| on_table(&bus, half)));
    Contest::new(ours, PEER, together(halves(size).map(by_hand)))
}

/// Each thread has a runtime to itself, and its table is on a bus of its own.
pub fn threads_apart(size: usize) -> Contest {
    let ours = apart(halves(size), |half| on_table(&bus_for(size), half));
    Contest::new(ours, PEER, apart(halves(size), by_hand))
}
