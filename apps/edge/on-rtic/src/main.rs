//! A bus under RTIC: a hardware task publishes, one software task listens, and another runs the deadlines.

#![no_std]
#![no_main]

use core::time::Duration;

use rtic_monotonics::systick::prelude::*;
use tagbus_core::{Clock, StaticBus, inline_storage};

systick_monotonic!(Mono, 1000);

impl Clock for Mono {
    const TICKS_PER_SECOND: u32 = 1000;

    fn ticks() -> u64 {
        Mono::now().as_ticks()
    }
}

inline_storage!(struct Pools { waits: 4 });

static BUS: StaticBus<&str, Pools, Mono> = StaticBus::new();

#[rtic::app(device = nrf51_pac, dispatchers = [SWI0])]
mod app {
    use super::*;

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(cx: init::Context) -> (Shared, Local) {
        Mono::start(cx.core.SYST, 16_000_000);
        _ = (deadlines::spawn(), watch::spawn());
        (Shared {}, Local {})
    }

    #[task(priority = 1)]
    async fn deadlines(_: deadlines::Context) {
        let instant = <Mono as Timebase>::Instant::from_ticks;
        BUS.bus().drive_with(|at| Mono::delay_until(instant(at.ticks()))).await;
    }

    #[task(priority = 1)]
    async fn watch(_: watch::Context) {
        while let Ok(pressed) = BUS.bus().wait("button", Duration::from_secs(60)) {
            _ = BUS.bus().publish(if pressed.await.is_ok() { "light/on" } else { "light/off" });
        }
    }

    #[task(binds = GPIOTE, priority = 2)]
    fn button(_: button::Context) {
        _ = BUS.bus().publish_from_interrupt("button");
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    cortex_m::peripheral::SCB::sys_reset()
}
