//! Typed calls between a tokio program and the firmware.

use std::num::NonZeroU32;

use protocol::{Job, RUN, Return, Sensor, TIME};
use tagbus_tokio::{Bus, Ended, Error};

use crate::rig::{Device, Host, PATIENCE};
use crate::{is_at_rest, used};

/// Far longer than the tests' own patience, so that only a restart can end it.
const SET_CLOCK: Job = Job::SetClock { timeout_ms: 600_000 };

async fn run(bus: Bus, job: Job) -> Result<Return, Error> {
    Ok(bus.call(RUN, job, PATIENCE).await?)
}

/// Has the device call back for the time, and checks that it has taken the answer.
async fn set_clock(host: &Host, unix_ms: u64) {
    let mut asks = host.bus.serve(TIME, 1).unwrap();
    let job = tokio::spawn(run(host.bus.clone(), SET_CLOCK));
    asks.next().await.unwrap().1.reply(unix_ms);
    assert_eq!(job.await.unwrap(), Ok(Return::ClockSet));
    let read = Job::Read { sensor: Sensor::UptimeMs, divisor: NonZeroU32::MIN };
    let Ok(Return::Reading(reading)) = run(host.bus.clone(), read).await else {
        panic!("no reading")
    };
    assert!((unix_ms..unix_ms + 60_000).contains(&reading.unix_ms.unwrap()));
}

#[tokio::test]
async fn it_is_called_and_calls_back_through_a_restart_of_each_end() {
    let mut device = Device::boot();
    let host = Host::attach(&mut device).await;
    set_clock(&host, 1_000_000_000).await;

    // The device restarts while each end has a call from the other.
    let mut asks = host.bus.serve(TIME, 1).unwrap();
    let job = tokio::spawn(run(host.bus.clone(), SET_CLOCK));
    let ((), stale) = asks.next().await.unwrap();
    drop(asks);
    device.reset().await;
    assert_eq!(job.await.unwrap(), Err(Ended::PeerRestarted.into()));
    assert!(stale.is_gone());
    set_clock(&host, 2_000_000_000).await;

    // And so does the host. Its next job is served only once the device's own call has ended.
    let mut asks = host.bus.serve(TIME, 1).unwrap();
    let _job = tokio::spawn(run(host.bus.clone(), SET_CLOCK));
    let _unanswered = asks.next().await.unwrap();
    drop(host);
    set_clock(&Host::attach(&mut device).await, 3_000_000_000).await;
}

#[tokio::test]
async fn more_callers_than_it_has_room_for_are_all_served_and_leave_nothing() {
    let mut device = Device::boot();
    let mut host = Host::attach(&mut device).await;
    let before = host.usage_when(is_at_rest).await;
    let jobs = Vec::from_iter((0..1000).map(|_| tokio::spawn(run(host.bus.clone(), Job::Ping))));
    for job in jobs {
        assert_eq!(job.await.unwrap(), Ok(Return::Pong));
    }
    let Ok(Return::Usage(usage)) = run(host.bus.clone(), Job::Usage).await else {
        panic!("no usage")
    };
    // The statics leave 5,900 bytes of the RAM, and nothing guards the stack's end.
    assert!(usage.stack_bytes < 5300, "the stack has reached {} bytes", usage.stack_bytes);
    assert_eq!(used(&host.usage_when(is_at_rest).await), used(&before));
}
