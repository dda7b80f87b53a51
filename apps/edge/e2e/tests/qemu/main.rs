//! The firmware on an emulated micro:bit, checked from a tokio host.

mod calls;
mod rig;

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use protocol::{Job, Reading, Return, Sensor, Start, Traffic, Usage};
use tagbus_tokio::link::Notice;
use tagbus_tokio::{Event, Gap, Queue};

use crate::rig::{Device, Host, PATIENCE};

fn used(usage: &Usage) -> [usize; Usage::POOLS.len()] {
    usage.pools.map(|gauge| gauge.used)
}

fn is_at_rest(usage: &Usage) -> bool {
    // No event and no queue entry.
    used(usage)[6..] == [0, 0]
}

fn accounted(traffic: Traffic) -> u32 {
    traffic.data_received + traffic.data_lost + traffic.link_lost
}

fn send_data(host: &Host, count: u32) {
    for number in 0..count {
        host.bus
            .publish(Event::encode(format!("{}sample", protocol::DATA), &number).unwrap())
            .unwrap();
    }
}

#[tokio::test]
async fn it_answers_jobs_reports_on_a_schedule_and_publishes_from_its_interrupt() {
    let mut device = Device::boot();
    let mut host = Host::attach(&mut device).await;
    let [mut pulses, mut readings] = [protocol::PULSE, protocol::READING]
        .map(|tag| host.scope.subscribe(tag, Queue::SHARED).unwrap());
    assert!(pulses.set_deadline(PATIENCE) && readings.set_deadline(PATIENCE));
    assert_eq!(host.run(Job::Ping).await, Return::Pong);
    assert_eq!(host.try_raw(vec![99], PATIENCE).await, Some(Return::Failed));

    let mut uptimes = Vec::new();
    for _ in 0..12 {
        uptimes.push(readings.recv().await.unwrap().decode::<Reading>().unwrap().value);
    }
    let intervals = || uptimes.windows(2).map(|pair| pair[1] - pair[0]);
    assert!(
        uptimes[11] - uptimes[0] >= 1500
            && intervals().max().unwrap() - intervals().min().unwrap() > 20,
        "{uptimes:?}"
    );

    let counts: Vec<u32> = std::iter::from_fn(|| pulses.try_recv().unwrap())
        .map(|pulse| pulse.decode().unwrap())
        .collect();
    assert!(counts.len() >= 10 && counts.is_sorted_by(|a, b| a < b), "{counts:?}");
    let mut read = async |divisor| match host
        .run(Job::Read { sensor: Sensor::Pulses, divisor: NonZeroU32::new(divisor).unwrap() })
        .await
    {
        Return::Reading(reading) => reading.value,
        other => panic!("{other:?}"),
    };
    let (fifths, whole) = (read(5).await, read(1).await);
    assert!((u64::from(counts[counts.len() - 1]) / 5..=whole / 5).contains(&fifths));
}

#[tokio::test]
async fn its_requests_are_answered_or_time_out() {
    const NOON: u64 = 1_798_200_000_000;
    let mut device = Device::boot();
    let mut host = Host::attach(&mut device).await;
    let before = host.usage_when(is_at_rest).await;
    assert_eq!(host.run(Job::SetClock { timeout_ms: 50 }).await, Return::TimedOut);

    let (request, bus) = (host.scope.wait(protocol::ASK_TIME, PATIENCE).unwrap(), host.bus.clone());
    tokio::spawn(async move {
        let request = request.await.unwrap();
        // The reply comes behind more jobs than the minion's queue holds.
        for id in 0..4 {
            bus.publish(Event::encode(format!("{}x{id}", protocol::JOB), &Job::Ping).unwrap())
                .unwrap();
        }
        bus.publish(Event::encode(request.decode::<&str>().unwrap(), &NOON).unwrap()).unwrap();
    });
    assert_eq!(host.run(Job::SetClock { timeout_ms: 50_000 }).await, Return::ClockSet);
    let reading = host.run(Job::Read { sensor: Sensor::UptimeMs, divisor: NonZeroU32::MIN }).await;
    assert!(
        matches!(reading, Return::Reading(Reading { unix_ms: Some(time), .. }) if (NOON..NOON + 60_000).contains(&time))
    );
    assert_eq!(used(&host.usage_when(is_at_rest).await), used(&before));
}

#[tokio::test]
async fn ten_thousand_round_trips_leave_its_pools_as_they_were() {
    let mut device = Device::boot();
    let mut host = Host::attach(&mut device).await;
    let before = host.usage_when(is_at_rest).await;
    for _ in 0..10_000 {
        assert_eq!(host.run(Job::Ping).await, Return::Pong);
    }
    let after = host.usage_when(is_at_rest).await;
    assert_eq!((used(&after), after.traffic), (used(&before), Traffic::default()));
    println!("deepest stack: {} bytes", after.stack_bytes);
}

#[tokio::test]
async fn in_a_flood_received_and_lost_add_up_to_sent() {
    let mut device = Device::boot();
    let mut host = Host::attach(&mut device).await;
    send_data(&host, 20_000);
    let traffic = host
        .usage_when(|usage| accounted(usage.traffic) >= 20_000 && is_at_rest(usage))
        .await
        .traffic;
    assert!(accounted(traffic) == 20_000 && traffic.data_received > 0, "{traffic:?}");
    // All that the link lost overflowed the host's queue: the UART was never overrun.
    let overflowed = |notice: &Notice| matches!(notice, Notice::Stats(stats) if stats.overflowed == traffic.link_lost.into());
    host.notices_when(|notices| notices.iter().any(overflowed)).await;
    assert!(traffic.link_lost > 0);
}

#[tokio::test]
async fn corrupted_bytes_cost_only_their_frames_and_are_counted() {
    let mut device = Device::boot();
    let mut host = Host::attach(&mut device).await;
    host.is_noisy.store(true, SeqCst);
    send_data(&host, 300);
    let has_lost = |notice: &Notice| matches!(notice, Notice::Gap(Gap::Lost(_)));
    let has_sent = |notice: &Notice| matches!(notice, Notice::Stats(stats) if stats.sent == 300 && stats.corrupt_frames > 0);
    host.notices_when(|notices| notices.iter().any(has_lost) && notices.iter().any(has_sent)).await;
    host.is_noisy.store(false, SeqCst);
    // The last damage may still be on its way, and a return must not queue behind it.
    tokio::time::sleep(Duration::from_millis(1500)).await;

    let traffic =
        host.usage_when(|usage| accounted(usage.traffic) >= 300 && is_at_rest(usage)).await.traffic;
    assert!(
        accounted(traffic) == 300 && traffic.link_lost > 0 && traffic.restarts == 0,
        "{traffic:?}"
    );
}

#[tokio::test]
async fn it_finds_a_host_that_has_restarted() {
    let mut device = Device::boot();
    let mut first = Host::attach(&mut device).await;
    let (start, before) = (first.start, first.usage_when(is_at_rest).await);
    drop(first);

    let mut second = Host::attach(&mut device).await;
    let after = second.usage_when(is_at_rest).await;
    assert_eq!((second.start, after.traffic.restarts, used(&after)), (start, 1, used(&before)));
    assert!(second.notices.borrow().contains(&Notice::Gap(Gap::Restarted)));
}

#[tokio::test]
async fn the_host_finds_it_again_after_a_reset() {
    let mut device = Device::boot();
    let mut host = Host::attach(&mut device).await;
    let start = host.scope.wait(protocol::START, PATIENCE).unwrap();
    send_data(&host, 1000);
    device.reset().await;

    assert_ne!(start.await.unwrap().decode::<Start>().unwrap(), host.start);
    assert_eq!(host.run(Job::Ping).await, Return::Pong);
    let mut notices = host.notices.borrow().clone();
    notices.retain(|notice| !matches!(notice, Notice::Stats(_) | Notice::Gap(Gap::Lost(_))));
    // It may have published before the link was first up.
    notices.retain(|&notice| notice != Notice::Gap(Gap::Uncounted));
    assert_eq!(notices, [Notice::Up, Notice::Down, Notice::Gap(Gap::Restarted), Notice::Up]);
}

#[tokio::test]
async fn the_polling_loop_sleeps_until_each_interrupt_and_its_deadline() {
    // Time follows the count of instructions, so the output does not depend on the machine.
    let options = ["-serial", "stdio", "-no-reboot", "-icount", "shift=6,sleep=off"];
    let output = rig::boot("polling").args(options).output().await.unwrap();
    let expected = "sleep\npulse\n".repeat(3) + "sleep\ndone\n";
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        expected,
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
