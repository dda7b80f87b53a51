//! What the benchmarks share: events shaped like Salt's, and the idiom that tagbus replaces.

use std::borrow::Borrow;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use hashbrown::HashMap;
use tagbus_tokio::raw::{Heap, Router};
use tagbus_tokio::{Instant, Limits, Quota, ScopeId, Tagged};
use tokio::sync::oneshot;

/// No request in a benchmark waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(600);

/// The events that a bus keeps, in the cases with history.
pub const HISTORY: usize = 1000;

/// The name of the usual hand-written table of requests.
pub const IDIOM: &str = "Mutex<HashMap> + oneshot + timeout";

/// An event that costs nothing to make or to clone, so that only the routing is measured.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// Built beforehand, and lent to every side.
    pub tag: &'static str,
    /// It goes into the digest by which the sides are compared.
    pub value: u64,
}

impl Tagged for Answer {
    #[inline]
    fn tag(&self) -> &str {
        self.tag
    }
}

/// The id of job `n`, for `n` under 100 million. Like Salt's, it is a time in 20 digits.
pub fn jid(n: usize) -> String {
    format!("202612250730{:08}", n * 7919 % 100_000_000)
}

/// The name of minion `n`.
pub fn minion(n: usize) -> String {
    format!("{}-{n:02}", ["web", "dbs", "app"][n % 3])
}

/// Answers with the values `0..count`, and the tags that `tag` gives those.
pub fn answers(count: usize, tag: impl Fn(usize) -> String) -> &'static [Answer] {
    Vec::from_iter((0..count).map(|n| Answer { tag: tag(n).leak(), value: n as u64 })).leak()
}

/// One return to each of `count` jobs. Each tag has 40 bytes.
pub fn returns(count: usize) -> &'static [Answer] {
    answers(count, |n| format!("salt/job/{}/ret/{}", jid(n), minion(n % 100)))
}

/// The bare state machine, and a scope in it.
pub fn router(limits: Limits) -> (Router<Answer, Heap>, ScopeId) {
    let mut router = Router::with_limits(limits).unwrap();
    router.seed(1, 0x9e37_79b9_7f4a_7c15);
    let scope = router.open_scope(None, "bench".into(), Quota::UNLIMITED, Instant::NEVER).unwrap();
    (router, scope)
}

/// A waker that is reference-counted, as a task's is.
pub fn task_waker() -> Waker {
    // A cache line each, so that two threads do not share one.
    #[repr(align(128))]
    struct Task;

    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }
    Arc::new(Task).into()
}

/// Polls `future` once.
#[inline]
pub fn poll<F: Future>(future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(waker))
}

/// The output of a future that must have one.
#[inline]
pub fn ready<T>(poll: Poll<T>) -> T {
    let Poll::Ready(output) = poll else { panic!("it is not ready") };
    output
}

/// The idiom's table, which pairs each pending tag with a oneshot.
pub trait Table: Send + Sync + 'static {
    /// A table with room for `pending` requests. It never has to rehash.
    fn new(pending: usize) -> Self;
    /// Enters a request.
    fn ask(&self, tag: &'static str) -> oneshot::Receiver<Answer>;
    /// Removes a request, and answers it outside the lock.
    fn answer(&self, answer: Answer);
}

/// The usual [`Table`]. It has to own its keys, unless all tags live for ever.
pub type Locked<K = Box<str>> = Mutex<HashMap<K, oneshot::Sender<Answer>>>;

impl<K: From<&'static str> + Borrow<str> + Hash + Eq + Send + 'static> Table for Locked<K> {
    fn new(pending: usize) -> Self {
        Mutex::new(HashMap::with_capacity(2 * pending))
    }

    #[inline]
    fn ask(&self, tag: &'static str) -> oneshot::Receiver<Answer> {
        let (key, (sender, receiver)) = (K::from(tag), oneshot::channel());
        self.lock().unwrap().insert(key, sender);
        receiver
    }

    #[inline]
    fn answer(&self, answer: Answer) {
        let entry = self.lock().unwrap().remove_entry(answer.tag);
        entry.unwrap().1.send(answer).unwrap();
    }
}

/// A [`Table`] with a lock for each shard.
pub type Sharded =
    dashmap::DashMap<Box<str>, oneshot::Sender<Answer>, hashbrown::DefaultHashBuilder>;

impl Table for Sharded {
    fn new(pending: usize) -> Self {
        Self::with_capacity_and_hasher(2 * pending, Default::default())
    }

    #[inline]
    fn ask(&self, tag: &'static str) -> oneshot::Receiver<Answer> {
        let (sender, receiver) = oneshot::channel();
        self.insert(tag.into(), sender);
        receiver
    }

    #[inline]
    fn answer(&self, answer: Answer) {
        self.remove(answer.tag).unwrap().1.send(answer).unwrap();
    }
}
