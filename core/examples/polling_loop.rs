//! A device's main loop, with no heap and no executor. Only `board` and the printing need a host.

use core::time::Duration;

use tagbus_core::{Error, InlineEvent, Pattern, RecvError, StaticBus, inline_storage};

inline_storage! {
    struct Pools { waits: 2, subscriptions: 1, timers: 1, events: 4 }
}

type Event = InlineEvent<16, 4>;
type Device = StaticBus<Event, Pools, board::Milliseconds>;
type Scope = tagbus_core::Scope<&'static Device>;

static DEVICE: Device = StaticBus::new();

fn run(scope: &Scope) -> Result<(), Error> {
    let mut presses = scope.subscribe(Pattern::prefix("button/"), 2)?;
    let mut blink = scope.every(Duration::from_millis(100))?;
    let mut ack = scope.wait("radio/ack", Duration::from_millis(250))?;
    loop {
        loop {
            match presses.try_recv() {
                Ok(Some(press)) => println!("{}", press.tag()),
                Ok(None) => break,
                Err(RecvError::Gap(gap)) => println!("{gap}"),
                Err(RecvError::Ended(reason)) => return Err(reason.into()),
            }
        }
        if blink.try_tick()?.is_some() {
            println!("blink");
        }
        if ack.try_take()?.is_some() {
            return Ok(());
        }
        scope.bus().idle(board::sleep_until);
        board::take_interrupts();
    }
}

fn on_button(tag: &str) {
    if let Ok(event) = Event::new(tag, &[]) {
        _ = DEVICE.bus().publish_from_interrupt(event);
    }
}

fn main() -> Result<(), Error> {
    if let Err(reason) = run(&DEVICE.bus().scope("main")?) {
        println!("no ack: {reason}");
    }
    Ok(())
}

/// Stands in for the hardware: sleeping moves the clock, and three buttons are pressed at once.
mod board {
    use std::sync::Once;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    static NOW: AtomicU64 = AtomicU64::new(0);

    pub struct Milliseconds;

    impl tagbus_core::Clock for Milliseconds {
        const TICKS_PER_SECOND: u32 = 1000;

        fn ticks() -> u64 {
            NOW.load(Relaxed)
        }
    }

    pub fn sleep_until(time: tagbus_core::Instant) {
        NOW.store(time.ticks(), Relaxed);
    }

    pub fn take_interrupts() {
        static PRESSED: Once = Once::new();
        PRESSED.call_once(|| {
            ["button/a", "button/b", "button/c"].into_iter().for_each(super::on_button)
        });
    }
}
