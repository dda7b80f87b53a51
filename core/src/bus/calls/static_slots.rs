//! Room for calls in a `static`, for a server with no heap.

use core::cell::RefCell;
use core::fmt;
use core::panic::RefUnwindSafe;

use critical_section::Mutex;

use super::endpoint::Endpoint;
use super::server::Server;
use crate::arena::{Blank, Id};
use crate::bus::handle::Bus;
use crate::bus::host::Host;
use crate::bus::scope::Scope;
use crate::router::catch_panic;
use crate::router::mailbox::{AnyTable, Lent, Loan, Mailbox, Slot, Table, check_capacity};
use crate::types::Error;
use crate::types::sizes::Count;

/// Room for `N` calls with requests `Q` and replies `R`, for [`Bus::serve_in`].
///
/// ```
/// use tagbus_core::{CallSlots, Clock, Endpoint, StaticBus, inline_storage};
///
/// # struct Millis;
/// # impl Clock for Millis {
/// #     const TICKS_PER_SECOND: u32 = 1000;
/// #     fn ticks() -> u64 { 0 }
/// # }
/// inline_storage!(struct Pools { endpoints: 1 });
/// static BUS: StaticBus<&str, Pools, Millis> = StaticBus::new();
///
/// const READ_PIN: Endpoint<u8, bool> = Endpoint::new("pin/read");
/// static READS: CallSlots<u8, bool, 2> = CallSlots::new();
///
/// let mut reads = BUS.bus().serve_in(READ_PIN, &READS)?;
/// while let Some((pin, caller)) = reads.try_next()? {
///     caller.reply(pin == 7);
/// }
/// # Ok::<(), tagbus_core::Error>(())
/// ```
pub struct CallSlots<Q, R, const N: usize>(Mutex<RefCell<Inner<Q, R, N>>>);

struct Inner<Q, R, const N: usize> {
    table: Table<[Slot<Q, R>; N]>,
    is_lent: bool,
}

impl<Q, R, const N: usize> CallSlots<Q, R, N> {
    /// Slots that no server has.
    pub const fn new() -> Self {
        Self(Mutex::new(RefCell::new(Inner { table: Table::new(N), is_lent: false })))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Inner<Q, R, N>) -> T) -> T {
        critical_section::with(|section| work(&mut self.0.borrow_ref_mut(section)))
    }
}

impl<Q: Send + 'static, R: Send + 'static, const N: usize> CallSlots<Q, R, N> {
    fn lend(&'static self) -> Result<Mailbox, Error> {
        check_capacity(N)?;
        if self.with(|inner| core::mem::replace(&mut inner.is_lent, true)) {
            return Err(Error::AlreadyServed);
        }
        Ok(Mailbox::Lent(Loan(self)))
    }
}

impl<Q: Send + 'static, R: Send + 'static, const N: usize> Lent for CallSlots<Q, R, N> {
    fn with_table(&self, work: &mut dyn FnMut(&mut dyn AnyTable)) {
        self.with(|inner| work(&mut inner.table));
    }

    fn give_back(&self) {
        // One at a time, so that each is dropped outside the critical section.
        for id in (0..N as Count).map(Id) {
            let slot =
                self.with(|inner| core::mem::replace(&mut inner.table.slots[id], Slot::BLANK));
            catch_panic(|| drop(slot));
        }
        self.with(|inner| {
            inner.table.slots.forget_all();
            inner.is_lent = false;
        });
    }
}

/// No user code runs while it is borrowed.
impl<Q, R, const N: usize> RefUnwindSafe for CallSlots<Q, R, N> {}

impl<Q, R, const N: usize> Default for CallSlots<Q, R, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Q, R, const N: usize> fmt::Debug for CallSlots<Q, R, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallSlots").finish_non_exhaustive()
    }
}

impl<H: Host> Bus<H> {
    /// Serves an endpoint as `Bus::serve` does, with no heap. Inline storage needs room for
    /// [`endpoints`](crate::Limits::endpoints).
    ///
    /// The slots can be used again once this server and all its calls have gone.
    ///
    /// # Errors
    /// If the endpoint or the slots have a server, `N` is zero, there is no room, or the bus has ended.
    pub fn serve_in<Q: Send + 'static, R: Send + 'static, const N: usize>(
        &self,
        endpoint: Endpoint<Q, R>,
        slots: &'static CallSlots<Q, R, N>,
    ) -> Result<Server<H, Q, R>, Error> {
        Server::start(self.scope(endpoint.name())?, endpoint, slots.lend()?)
    }
}

impl<H: Host> Scope<H> {
    /// As [`Bus::serve_in`], inside this scope.
    ///
    /// # Errors
    /// As for [`Bus::serve_in`], and if this scope has ended.
    pub fn serve_in<Q: Send + 'static, R: Send + 'static, const N: usize>(
        &self,
        endpoint: Endpoint<Q, R>,
        slots: &'static CallSlots<Q, R, N>,
    ) -> Result<Server<H, Q, R>, Error> {
        Server::start(self.scope(endpoint.name())?, endpoint, slots.lend()?)
    }
}
