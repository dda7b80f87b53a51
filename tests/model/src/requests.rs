//! Requests by key, on a bus whose executor and clock are the script. On the heap, its clock may be lazy.
//!
//! - An id is never given twice, and only one that is pending can be finished.
//! - A response has its own reply if that came in time, and otherwise a reason.
//! - A deadline is never early, and is late only on a lazy clock, by no more than its slack.
//! - No task sleeps if a poll would get it further.
//! - Every value is dropped, and nothing is left in any pool.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use tagbus_core::raw::{Router, Storage};
use tagbus_core::{Bus, Ended, Error, Host, Pool, Requests, Response, inline_storage};

use crate::choices::Choices;
use crate::driver::Woken;
use crate::scripted::Scripted;

inline_storage! {
    struct Pools { waits: 8, step_budget: 1 }
}

inline_storage! {
    struct Flat { waits: 8 }
}

/// The id that it answers, and a count of the values that are alive.
type Value = (u64, Arc<()>);

const CAPACITY: usize = 4;
/// The shortest duration that a slack of one tick may put off, and the waits that turn the clock lazy.
const LONG: u64 = 100;
const BURST: usize = 33;

struct Request<'a, S: Storage> {
    id: u64,
    response: Response<'a, Scripted<S>, Value, CAPACITY>,
    /// It times out at one of these two ticks.
    due: [u64; 2],
    has_reply: bool,
    woken: Arc<Woken>,
}

struct Connection<'a, S: Storage> {
    bus: &'a Bus<Scripted<S>>,
    table: &'a Requests<Scripted<S>, Value, CAPACITY>,
    requests: Vec<Request<'a, S>>,
    is_closed: bool,
    /// The ids of this connection and of all before it.
    ids: &'a mut BTreeSet<u64>,
    values: &'a Arc<()>,
}

pub fn check(mut choices: Choices<'_>) {
    #[cfg(feature = "heap")]
    if !choices.one_in(3) {
        let limits = tagbus_core::Limits::SMALL.step_budget(choices.among(&[1, 64]));
        let bus =
            Scripted::with_slack(Router::with_limits(limits).unwrap(), choices.among(&[0, 1, 1]));
        return run(&bus, &mut choices);
    }
    if choices.one_in(2) {
        return run(&Scripted::bus(Router::<_, Flat>::new()), &mut choices);
    }
    run(&Scripted::bus(Router::<_, Pools>::new()), &mut choices);
}

fn run<S: Storage>(bus: &Bus<Scripted<S>>, choices: &mut Choices<'_>) {
    let (ids, values) = (&mut BTreeSet::new(), &Arc::new(()));
    while !choices.is_finished() {
        let scope = bus.scope("connection").unwrap();
        let table = scope.inline_requests().unwrap();
        let mut connection =
            Connection { bus, table: &table, requests: Vec::new(), is_closed: false, ids, values };
        while !(choices.is_finished() || connection.is_closed && choices.one_in(8)) {
            if choices.one_in(200) {
                if choices.one_in(2) {
                    scope.close()
                } else {
                    table.close()
                }
                connection.is_closed = true;
            }
            connection.act(choices);
        }
    }
    assert!(
        Pool::ALL.iter().all(|&pool| bus.gauge(pool).used == 0) && Arc::strong_count(values) == 1
    );
}

impl<S: Storage> Connection<'_, S> {
    fn act(&mut self, choices: &mut Choices<'_>) {
        match (choices.below(16), choices.recent(self.requests.len())) {
            (0..=3, _) => self.start(choices.among(&[
                None,
                Some(0),
                Some(3),
                Some(LONG - 1),
                Some(LONG),
                Some(LONG),
            ])),
            (4, _) if choices.one_in(2) => {
                (0..BURST).for_each(|_| drop(self.table.start(Duration::from_secs(LONG))))
            }
            (5, Some(place)) if choices.one_in(4) => drop(self.requests.remove(place)),
            (6, Some(place)) => self.finish(self.requests[place].id),
            (7, _) => {
                let known = self.ids.iter().rev().nth(choices.below(8)).copied().unwrap_or(0);
                self.finish(known ^ choices.among(&[0, 0, 1, 1 << 40]));
            }
            (8..=11, Some(place)) => self.poll(place),
            (12.., _) => (0..choices.among(&[1, 1, 2, 30])).for_each(|_| self.tick()),
            _ => {}
        }
    }

    fn start(&mut self, ticks: Option<u64>) {
        let started = self.table.start(ticks.map(Duration::from_secs));
        let refusal = match self.requests.len() {
            _ if self.is_closed => Some(Ended::Closed.into()),
            CAPACITY => Some(Error::RequestsFull { capacity: CAPACITY }),
            _ => None,
        };
        assert_eq!(started.as_ref().err(), refusal.as_ref());
        let Ok((id, response)) = started else { return };
        assert!(self.ids.insert(id), "{id} is given twice");
        let earliest = ticks.map_or(u64::MAX, |ticks| self.now() + ticks);
        let slack = if ticks >= Some(LONG) { self.bus.host().clock_slack() } else { 0 };
        let (due, woken) = ([earliest, earliest + slack], Arc::new(Woken(true.into())));
        self.requests.push(Request { id, response, due, has_reply: false, woken });
    }

    fn finish(&mut self, id: u64) {
        let (now, finished) = (self.now(), self.table.finish(id, (id, self.values.clone())));
        let request = self.requests.iter_mut().find(|it| it.id == id && !it.has_reply);
        match (finished, request.filter(|_| !self.is_closed)) {
            (Ok(()), Some(request)) => {
                assert!(now < request.due[1], "a late reply is taken");
                request.has_reply = true;
            }
            (Ok(()), None) => panic!("{id} is not pending"),
            (Err(stray), request) => {
                assert!(stray.value.0 == id && request.is_none_or(|it| now >= it.due[0]));
            }
        }
    }

    fn poll(&mut self, place: usize) {
        let (now, request) = (self.now(), &mut self.requests[place]);
        let was_woken = request.woken.0.swap(false, Relaxed);
        let waker = request.woken.clone().into();
        let Poll::Ready(outcome) =
            Pin::new(&mut request.response).poll(&mut Context::from_waker(&waker))
        else {
            return assert!(!request.has_reply && !self.is_closed && now < request.due[1]);
        };
        let expected = match (request.has_reply, self.is_closed) {
            (true, _) => Ok(request.id),
            (_, true) => Err(Ended::Closed),
            _ => Err(Ended::TimedOut),
        };
        assert_eq!((outcome.map(|value| value.0), was_woken), (expected, true));
        assert!(expected != Err(Ended::TimedOut) || now >= request.due[0], "a deadline is early");
        self.requests.remove(place);
    }

    /// Looks at half of the requests that are about due. The others are left for a late reply.
    fn tick(&mut self) {
        self.bus.host().advance(1);
        for place in (0..self.requests.len()).rev() {
            if self.requests[place].due[0].abs_diff(self.now()) <= 1
                && self.requests[place].id.count_ones().is_multiple_of(2)
            {
                self.poll(place);
            }
        }
    }

    fn now(&self) -> u64 {
        self.bus.host().now().ticks()
    }
}
