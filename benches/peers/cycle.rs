//! The request cycle, with `size` requests pending throughout.
//!
//! One operation registers a request with a deadline and polls it, as its task would, then
//! publishes the answer to the oldest request and takes that answer.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use foldhash::fast::RandomState;
use tagbus_tokio::{Bus, Deferred, Heap, Instant, Limits, Quota, Router, Tagged};
use tokio::sync::oneshot;
use tokio::time::{Timeout, timeout};

use crate::race::{Row, race};

const TIMEOUT: Duration = Duration::from_secs(60);
const IDIOM: &str = "Mutex<HashMap> + oneshot + timeout";

#[derive(Clone, Copy)]
struct Answer {
    tag: &'static str,
    value: u64,
}

impl Tagged for Answer {
    fn tag(&self) -> &str {
        self.tag
    }
}

/// Tags are built beforehand, and lent to each side.
#[derive(Clone, Copy)]
struct Requests {
    tags: &'static [&'static str],
    newest: usize,
}

impl Requests {
    fn new(size: usize) -> Self {
        let tag = |n: usize| {
            &*format!("salt/job/202612250730{:08}/ret/web-{:02}", n * 7919 % 100_000_000, n % 100)
                .leak()
        };
        Self { tags: (0..=size).map(tag).collect::<Vec<_>>().leak(), newest: size }
    }

    /// The place and tag of a new request, and the place of the oldest with its answer.
    fn next(&mut self) -> ((usize, &'static str), (usize, Answer)) {
        let new = self.newest;
        self.newest = if new + 1 == self.tags.len() { 0 } else { new + 1 };
        let answer = Answer { tag: self.tags[self.newest], value: self.newest as u64 };
        ((new, self.tags[new]), (self.newest, answer))
    }

    /// Fills the table, and returns the operation to time.
    fn cycle<T>(
        mut self,
        mut table: T,
        ask: impl Fn(&mut T, usize, &'static str),
        answer: impl Fn(&mut T, usize, Answer) -> u64,
    ) -> impl FnMut() -> u64 {
        (0..self.newest).for_each(|place| ask(&mut table, place, self.tags[place]));
        move || {
            let ((new, tag), (oldest, value)) = self.next();
            ask(&mut table, new, tag);
            answer(&mut table, oldest, value)
        }
    }
}

/// A waker that is reference-counted, as a task's is.
struct Task;

impl Wake for Task {
    fn wake(self: Arc<Self>) {}
}

fn poll<F: Future>(future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(waker))
}

fn against_idiom<K: Key, F: FnMut() -> u64>(
    case: &'static str,
    size: usize,
    ours: impl FnOnce(Requests, Waker) -> F,
) -> Row {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _inside = runtime.enter();
    let (requests, waker) = (Requests::new(size), Waker::from(Arc::new(Task)));
    let (ours_ns, peer_ns) = race(ours(requests, waker.clone()), idiom::<K>(requests, &waker));
    Row { case, size, peer: IDIOM, ours_ns, peer_ns }
}

/// A table of requests has to own its keys, as `Box<str>`, unless its tags live for ever.
trait Key: From<&'static str> + Borrow<str> + Hash + Eq {}

impl<K: From<&'static str> + Borrow<str> + Hash + Eq> Key for K {}

fn idiom<K: Key>(requests: Requests, waker: &Waker) -> impl FnMut() -> u64 {
    type Pending = Pin<Box<Option<Timeout<oneshot::Receiver<Answer>>>>>;
    let table = HashMap::with_capacity_and_hasher(2 * requests.tags.len(), RandomState::default());
    let senders = Arc::new(Mutex::new(table));
    let pending: Vec<Pending> = requests.tags.iter().map(|_| Box::pin(None)).collect();
    requests.cycle(
        (senders, pending),
        |(senders, pending), place, tag| {
            let (sender, receiver) = oneshot::channel();
            senders.lock().unwrap().insert(K::from(tag), sender);
            pending[place].set(Some(timeout(TIMEOUT, receiver)));
            assert!(poll(pending[place].as_mut().as_pin_mut().unwrap(), waker).is_pending());
        },
        |(senders, pending), place, answer| {
            let sender = senders.lock().unwrap().remove(answer.tag);
            assert!(
                sender.is_some_and(|sender: oneshot::Sender<Answer>| sender.send(answer).is_ok())
            );
            let Poll::Ready(Ok(Ok(answer))) =
                poll(pending[place].as_mut().as_pin_mut().unwrap(), waker)
            else {
                panic!("no answer");
            };
            pending[place].set(None);
            answer.value
        },
    )
}

/// The state machine alone, which has no lock, clock or waker.
pub fn core(size: usize) -> Row {
    against_idiom::<Box<str>, _>("cycle-core", size, |requests, _| {
        let mut router =
            Router::<Answer, Heap>::with_limits(Limits::default().waits(size + 1)).unwrap();
        let scope =
            router.open_scope(None, "requests".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
        requests.cycle(
            (router, Deferred::new(), vec![None; size + 1]),
            move |(router, _, keys), place, tag| {
                router.advance(router.now().plus(100));
                let deadline = router.now().plus(TIMEOUT.as_nanos() as u64);
                keys[place] = Some(router.wait(scope, tag, None, deadline).unwrap());
            },
            |(router, deferred, keys), place, answer| {
                router.publish(answer, deferred).unwrap();
                while router.step(deferred) {}
                let Poll::Ready(Ok(answer)) = router.take(keys[place].unwrap()) else {
                    panic!("no answer")
                };
                answer.value
            },
        )
    })
}

pub fn tokio(size: usize) -> Row {
    through_tokio::<Box<str>>("cycle-tokio", size)
}

/// The idiom at its best, in a program that makes up no tag at run time.
pub fn tokio_static_keys(size: usize) -> Row {
    through_tokio::<&str>("cycle-tokio/static-keys", size)
}

fn through_tokio<K: Key>(case: &'static str, size: usize) -> Row {
    against_idiom::<K, _>(case, size, |requests, waker| {
        let scope = Bus::new(Limits::default().waits(size + 1)).scope("requests").unwrap();
        requests.cycle(
            (scope, waker, (0..=size).map(|_| None).collect::<Vec<_>>()),
            |(scope, waker, pending), place, tag| {
                let wait = pending[place].insert(scope.wait(tag, TIMEOUT).unwrap());
                assert!(poll(Pin::new(wait), waker).is_pending());
            },
            |(scope, waker, pending), place, answer| {
                scope.bus().publish(answer).unwrap();
                let mut wait = pending[place].take().unwrap();
                let Poll::Ready(Ok(answer)) = poll(Pin::new(&mut wait), waker) else {
                    panic!("no answer")
                };
                answer.value
            },
        )
    })
}
