//! The pairs of adapter and executor that the suite runs on.

use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::executor::ThreadPool;
use tagbus_core::{Bus, Clock, Host, Limits, StaticBus, Tagged, inline_storage};
use tagbus_tests::secs;

pub trait Executor: 'static {
    type Host<E: Tagged + Send + 'static>: Host<Event = E> + Send + Sync + 'static;

    fn block_on(future: impl Future<Output = ()>);

    fn detach(future: impl Future<Output = ()> + Send + 'static);

    fn bus<E: Tagged + Send + 'static>() -> Bus<Self::Host<E>> {
        Self::bus_with(Limits::default())
    }

    fn bus_with<E: Tagged + Send + 'static>(limits: Limits) -> Bus<Self::Host<E>>;

    /// The handle gives the task's output, or goes on with its panic.
    fn spawn<T: Send + 'static>(
        future: impl Future<Output = T> + Send + 'static,
    ) -> futures::future::RemoteHandle<T> {
        let (task, handle) = future.remote_handle();
        Self::detach(task);
        handle
    }
}

/// Turns a lost wake-up into a failure, where it would otherwise hang the run.
pub fn run_watched<X: Executor, F: Future<Output = ()>>(case: impl FnOnce() -> F + Send + 'static) {
    let (finished, watch) = mpsc::channel::<()>();
    let thread = std::thread::spawn(move || {
        let _finished = finished;
        X::block_on(case());
    });
    assert_eq!(
        watch.recv_timeout(secs(120)),
        Err(RecvTimeoutError::Disconnected),
        "the case hangs"
    );
    thread.join().unwrap();
}

pub struct Tokio<const WORKERS: usize>;
pub type TokioOneThread = Tokio<0>;
pub type TokioManyThreads = Tokio<3>;

impl<const WORKERS: usize> Executor for Tokio<WORKERS> {
    type Host<E: Tagged + Send + 'static> = tagbus_tokio::Tokio<E>;

    fn bus_with<E: Tagged + Send + 'static>(limits: Limits) -> Bus<Self::Host<E>> {
        Bus::new(limits)
    }

    fn block_on(future: impl Future<Output = ()>) {
        let runtime = match WORKERS {
            0 => tokio::runtime::Builder::new_current_thread().enable_time().build(),
            _ => tokio::runtime::Builder::new_multi_thread()
                .worker_threads(WORKERS)
                .enable_time()
                .build(),
        };
        runtime.unwrap().block_on(future);
    }

    fn detach(future: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(future);
    }
}

pub struct FuturesPool;

impl Executor for FuturesPool {
    type Host<E: Tagged + Send + 'static> = tagbus_std::Threaded<E>;

    fn bus_with<E: Tagged + Send + 'static>(limits: Limits) -> Bus<Self::Host<E>> {
        Bus::new(limits)
    }

    fn block_on(future: impl Future<Output = ()>) {
        futures::executor::block_on(future);
    }

    fn detach(future: impl Future<Output = ()> + Send + 'static) {
        // One pool to a case: this pool polls a task that wakes itself again on the spot.
        thread_local! {
            static POOL: ThreadPool = ThreadPool::builder().pool_size(3).create().unwrap();
        }
        POOL.with(|pool| pool.spawn_ok(future));
    }
}

pub struct SmolOneThread;

thread_local! {
    static SMOL: smol::LocalExecutor<'static> = const { smol::LocalExecutor::new() };
}

impl Executor for SmolOneThread {
    type Host<E: Tagged + Send + 'static> = tagbus_std::Threaded<E>;

    fn bus_with<E: Tagged + Send + 'static>(limits: Limits) -> Bus<Self::Host<E>> {
        Bus::new(limits)
    }

    fn block_on(future: impl Future<Output = ()>) {
        SMOL.with(|executor| smol::block_on(executor.run(future)));
    }

    fn detach(future: impl Future<Output = ()> + Send + 'static) {
        SMOL.with(|executor| executor.spawn(future).detach());
    }
}

/// A device's bus in the largest storage that is flat, with threads in place of interrupts.
pub struct FlatStaticBus;

inline_storage! {
    pub struct Pools { scopes: 8, waits: 12, subscriptions: 8, timers: 4, patterns: 24, events: 24, queue_entries: 24 }
}

static BOOT: LazyLock<Instant> = LazyLock::new(Instant::now);

impl Clock for FlatStaticBus {
    const TICKS_PER_SECOND: u32 = 1_000_000;

    fn ticks() -> u64 {
        BOOT.elapsed().as_micros() as u64
    }
}

impl Executor for FlatStaticBus {
    type Host<E: Tagged + Send + 'static> = &'static StaticBus<E, Pools, Self>;

    fn bus_with<E: Tagged + Send + 'static>(_: Limits) -> Bus<Self::Host<E>> {
        let bus = Box::leak(Box::new(StaticBus::new())).bus();
        let sleep =
            |at: tagbus_core::Instant| smol::Timer::at(*BOOT + Duration::from_micros(at.ticks()));
        std::thread::spawn(move || smol::block_on(bus.drive_with(sleep)));
        bus
    }

    fn block_on(future: impl Future<Output = ()>) {
        FuturesPool::block_on(future);
    }

    fn detach(future: impl Future<Output = ()> + Send + 'static) {
        FuturesPool::detach(future);
    }
}
