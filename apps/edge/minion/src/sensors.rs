//! Readings: from an interrupt, on a schedule, and on demand.

use core::time::Duration;

use board::interrupt;
use embassy_time::Instant;
use protocol::{Reading, Sensor};
use tagbus_core::{Error, Schedule};

use crate::bus::{BUS, Event};
use crate::state;

#[interrupt]
fn TIMER1() {
    board::pulse::acknowledge();
    state::update(|state| crate::state::add(&mut state.pulses, 1));
    if let Ok(event) = Event::encode(protocol::PULSE, &state::get().pulses) {
        // Each pulse carries the total, so one that is refused is made good by the next.
        _ = BUS.publish_from_interrupt(event);
    }
}

pub fn read(sensor: Sensor) -> Reading {
    let (state, uptime_ms) = (state::get(), Instant::now().as_millis());
    let value = match sensor {
        Sensor::Pulses => state.pulses.into(),
        Sensor::UptimeMs => uptime_ms,
    };
    Reading {
        sensor,
        value,
        unix_ms: state.boot_unix_ms.map(|boot| boot.saturating_add(uptime_ms)),
    }
}

pub async fn report() -> Result<(), Error> {
    let scope = BUS.scope("readings")?;
    let schedule = Schedule::every(Duration::from_millis(200))
        .splay(Duration::from_millis(100), board::random());
    let mut ticks = scope.every(schedule)?;
    loop {
        ticks.tick().await?;
        crate::bus::publish(protocol::READING, &read(Sensor::UptimeMs));
    }
}
