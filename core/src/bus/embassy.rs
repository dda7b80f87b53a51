//! The clock and the driver of a bus on embassy.

use embassy_time::{Instant, TICK_HZ, Timer};

use super::handle::Bus;
use super::static_bus::{Clock, StaticBus};
use crate::arena::InlineStorage;
use crate::types::Tagged;

/// Embassy's clock, at whatever rate the firmware has chosen for it.
///
/// ```no_run
/// use tagbus_core::{Embassy, StaticBus, inline_storage};
///
/// inline_storage!(struct Pools { waits: 8 });
/// static BUS: StaticBus<&str, Pools, Embassy> = StaticBus::new();
///
/// // Spawn this, with `#[embassy_executor::task]`.
/// async fn deadlines() {
///     BUS.bus().run_deadlines().await
/// }
/// ```
#[derive(Debug)]
pub struct Embassy;

impl Clock for Embassy {
    const TICKS_PER_SECOND: u32 = {
        assert!(TICK_HZ <= u32::MAX as u64, "embassy's tick rate must be under 4.29 GHz");
        TICK_HZ as u32
    };

    #[inline]
    fn ticks() -> u64 {
        Instant::now().as_ticks()
    }
}

impl<E: Tagged, S: InlineStorage> Bus<&StaticBus<E, S, Embassy>> {
    /// Drives the bus with embassy's timer until it is shut down. One task has to run this.
    ///
    /// # Cancel safety
    /// As for [`drive_with`](Self::drive_with).
    pub fn run_deadlines(&self) -> impl Future<Output = ()> {
        self.drive_with(|at| Timer::at(Instant::from_ticks(at.ticks())))
    }
}
