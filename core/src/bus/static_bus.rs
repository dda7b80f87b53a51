//! The bus of a device: a `static`, locked by a critical section.

use core::cell::RefCell;
use core::fmt;
use core::marker::PhantomData;

use critical_section::Mutex;

use super::handle::Bus;
use super::host::{BusState, Host};
use crate::arena::InlineStorage;
use crate::router::{Deferred, Goal, Router};
use crate::types::{Error, Instant, Position, Refused, Tagged};

/// A device's clock.
pub trait Clock {
    /// Its rate. Durations are rounded up to whole ticks, and one more is added because the
    /// present tick is already partly over.
    const TICKS_PER_SECOND: u32;

    /// Ticks since it began. It must not wrap, so a 32-bit counter has to be widened.
    ///
    /// It is called from wherever the bus is, including interrupts and critical sections.
    fn ticks() -> u64;
}

/// A bus that lives in a `static`, for events `E`, storage `S` and clock `C`.
///
/// It needs no allocator and no compare-and-swap. It is all zeroes, so it takes no flash.
/// Its deadlines fire when a task runs [`Bus::drive_with`], or a loop calls [`Bus::idle`].
///
/// ```
/// use tagbus_core::{Clock, StaticBus, inline_storage};
///
/// struct Millis;
/// impl Clock for Millis {
///     const TICKS_PER_SECOND: u32 = 1000;
///     fn ticks() -> u64 { 0 /* read the hardware here */ }
/// }
/// inline_storage!(struct Pools { waits: 8 });
/// static BUS: StaticBus<&str, Pools, Millis> = StaticBus::new();
///
/// let scope = BUS.bus().scope("main")?;
/// let mut pressed = scope.wait("button", None)?;
/// BUS.bus().publish_from_interrupt("button")?;
/// while pressed.try_take()?.is_none() {
///     BUS.bus().idle(|_until| { /* sleep */ });
/// }
/// # Ok::<(), tagbus_core::Error>(())
/// ```
pub struct StaticBus<E, S: InlineStorage, C> {
    state: Mutex<RefCell<BusState<E, S>>>,
    clock: PhantomData<fn() -> C>,
}

impl<E: Tagged, S: InlineStorage, C: Clock> StaticBus<E, S, C> {
    /// An empty bus.
    pub const fn new() -> Self {
        Self { state: Mutex::new(RefCell::new(BusState::new(Router::new()))), clock: PhantomData }
    }

    /// A handle to it, which is `Copy` and can be kept in a `const`.
    pub const fn bus(&self) -> Bus<&Self> {
        Bus::from_host(self)
    }

    /// Sets the epoch and the hash key, as [`Router::seed`] does. Call it first thing, if the
    /// device has a source of random numbers or a count of its boots.
    pub fn seed(&self, epoch: u64, hash_key: u64) -> bool {
        self.lock(|state| state.router.seed(epoch, hash_key))
    }
}

impl<E: Tagged, S: InlineStorage, C: Clock> Host for &StaticBus<E, S, C> {
    type Event = E;
    type Storage = S;

    const TICKS_PER_SECOND: u32 = C::TICKS_PER_SECOND;
    const CLOCK_LAG: u64 = 1;

    fn now(&self) -> Instant {
        Instant::from_ticks(C::ticks())
    }

    fn lock<R>(&self, work: impl FnOnce(&mut BusState<E, S>) -> R) -> R {
        critical_section::with(|section| match self.state.borrow(section).try_borrow_mut() {
            Ok(mut state) => work(&mut state),
            Err(_) => panic!("a filter, an event or `idle`'s closure has called the bus"),
        })
    }
}

impl<E: Tagged, S: InlineStorage, C: Clock> Bus<&StaticBus<E, S, C>> {
    /// Publishes in one critical section and one step. The driver, or the polling loop, does
    /// whatever is left.
    ///
    /// # Errors
    /// As for [`publish`](Self::publish), and [`Error::Busy`] if it would take more than one
    /// step to find room for the event, or to learn whether a subscription holds it.
    pub fn publish_from_interrupt(&self, event: E) -> Result<Position, Refused<E>> {
        let (now, mut event, mut deferred) = (self.host.now(), Some(event), Deferred::new());
        let (result, driver) = self.host.lock(|state| {
            state.router.advance(now);
            let mut result = state.router.publish_lent(&mut event, &mut deferred);
            state.step(Goal::EVERYTHING, &mut deferred);
            if matches!(result, Err(Error::Busy)) {
                result = state.router.publish_lent(&mut event, &mut deferred);
            }
            (result, if state.router.has_work() { state.driver.take() } else { None })
        });
        deferred.run();
        if let Some(driver) = driver {
            driver.wake();
        }
        result.map_err(|error| Refused::from_lent(error, event))
    }

    /// The end of each turn of a polling loop: takes a step if there is work, and otherwise
    /// calls `sleep` with the time until which the loop may sleep, or [`Instant::NEVER`].
    ///
    /// `sleep` is called only if nothing has happened on the bus since the last `idle`. It
    /// runs with interrupts off, so none can slip in before the sleep begins, and it must not
    /// call the bus. On Cortex-M it sets an alarm and executes `wfi`, which a pending
    /// interrupt ends even while they are off.
    pub fn idle(&self, sleep: impl FnOnce(Instant)) {
        let (now, mut deferred) = (self.host.now(), Deferred::new());
        self.host.lock(|state| {
            state.router.advance(now);
            if state.router.has_work() {
                state.step(Goal::EVERYTHING, &mut deferred);
            }
            if !core::mem::take(state.router.has_news()) {
                sleep(state.router.next_deadline());
            }
        });
        deferred.run();
    }

    /// As [`idle`](Self::idle), for a loop that must not sleep inside a critical section: one beside a
    /// second core, or under a radio stack that masks the alarm there.
    ///
    /// It returns the time until which the loop may sleep, or `None` if it has to go round again. An
    /// event may come just afterwards, so sleep in a way that remembers it. On Cortex-M that is `wfe`,
    /// which returns at once after an interrupt, or after another core has executed `sev`.
    pub fn may_sleep_until(&self) -> Option<Instant> {
        let mut until = None;
        self.idle(|at| until = Some(at));
        until
    }
}

impl<E: Tagged, S: InlineStorage, C: Clock> Default for StaticBus<E, S, C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E, S: InlineStorage, C> fmt::Debug for StaticBus<E, S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticBus").finish_non_exhaustive()
    }
}
