//! What the minion does for its host.

use core::time::Duration;

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::channel::Channel;
use embassy_time::Instant;
use protocol::{Job, Reading, Return, Usage};
use tagbus_core::{Ended, Error, Gap, Overflow, Pattern, Queue, RecvError};

use crate::{BUS, Event, add, sensors, state};

type ReturnTag = heapless::String<28>;

/// A job that waits for the host. It runs beside the others: in their loop, they would hold
/// the link back, and the host's reply behind them.
static CLOCK_JOB: Channel<CriticalSectionRawMutex, (ReturnTag, Duration), 1> = Channel::new();

/// Does jobs in order. The queue holds the link back, so no job is dropped here.
pub async fn serve() -> Result<(), Error> {
    let scope = BUS.scope("jobs")?;
    let mut jobs =
        scope.subscribe(Pattern::prefix(protocol::JOB), Queue::new(2).overflow(Overflow::Hold))?;
    while let Ok(job) = jobs.recv().await {
        // An id that fits a job's tag may still be too long for a return's.
        let mut tag = ReturnTag::new();
        let parts = [protocol::RETURN, &job.tag()[protocol::JOB.len()..]];
        if parts.iter().all(|part| tag.push_str(part).is_ok())
            && let Some(result) = job.decode().map_or(Some(Return::Failed), |job| run(job, &tag))
        {
            crate::publish(&tag, &result);
        }
    }
    Ok(())
}

/// `None` means that the return comes later.
fn run(job: Job, tag: &ReturnTag) -> Option<Return> {
    Some(match job {
        Job::Ping => Return::Pong,
        Job::Read { sensor, divisor } => {
            let reading = sensors::read(sensor);
            Return::Reading(Reading { value: reading.value / u64::from(divisor.get()), ..reading })
        }
        Job::Usage => Return::Usage(Usage {
            pools: Usage::POOLS.map(|pool| BUS.gauge(pool)),
            traffic: state::get().traffic,
            stack_bytes: board::stack::deepest(),
        }),
        Job::SetClock { timeout_ms } => {
            CLOCK_JOB.try_send((tag.clone(), Duration::from_millis(timeout_ms.into()))).err()?;
            Return::Failed
        }
    })
}

pub async fn serve_clock_jobs() -> ! {
    loop {
        let (tag, timeout) = CLOCK_JOB.receive().await;
        crate::publish(&tag, &set_clock(timeout).await.unwrap_or(Return::Failed));
    }
}

async fn set_clock(timeout: Duration) -> Option<Return> {
    let scope = BUS.scope("set clock").ok()?;
    let ask = |reply_tag: &str| {
        Event::encode(protocol::ASK_TIME, reply_tag)
            .unwrap_or_else(|_| panic!("a reply tag fits a payload"))
    };
    let unix_ms: u64 = match scope.request(timeout, ask).ok()?.await {
        Err(Ended::TimedOut) => return Some(Return::TimedOut),
        reply => reply.ok()?.decode().ok()?,
    };
    state::update(|state| state.boot_unix_ms = unix_ms.checked_sub(Instant::now().as_millis()));
    Some(Return::ClockSet)
}

/// Takes a millisecond over each event, so a host can easily send too many.
pub async fn work_off_data() -> Result<(), Error> {
    let scope = BUS.scope("data")?;
    let mut data = scope.subscribe(Pattern::prefix(protocol::DATA), 2)?;
    loop {
        match data.recv().await {
            Ok(_) => {
                scope.timer(Duration::from_millis(1))?.await?;
                state::update(|state| add(&mut state.traffic.data_received, 1));
            }
            Err(RecvError::Gap(Gap::Lost(events))) => {
                state::update(|state| add(&mut state.traffic.data_lost, events))
            }
            Err(_) => return Ok(()),
        }
    }
}
