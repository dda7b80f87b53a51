//! What the minion does for its host.

use core::time::Duration;

use embassy_time::Instant;
use protocol::{Job, Reading, Return, Usage};
use tagbus_core::{Ended, Error, Gap, Overflow, Pattern, Queue, RecvError};

use crate::{BUS, Event, add, sensors, state};

/// Does jobs one at a time. The queue holds the link back, so no job is dropped here.
pub async fn serve() -> Result<(), Error> {
    let scope = BUS.scope("jobs")?;
    let mut jobs =
        scope.subscribe(Pattern::prefix(protocol::JOB), Queue::new(2).overflow(Overflow::Hold))?;
    while let Ok(job) = jobs.recv().await {
        let result = match job.decode() {
            Ok(job) => run(job).await,
            Err(_) => Return::Failed,
        };
        // An id that fits a job's tag may still be too long for a return's.
        let mut tag = heapless::String::<40>::new();
        if [protocol::RETURN, &job.tag()[protocol::JOB.len()..]]
            .iter()
            .all(|part| tag.push_str(part).is_ok())
        {
            crate::publish(&tag, &result);
        }
    }
    Ok(())
}

async fn run(job: Job) -> Return {
    match job {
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
            set_clock(Duration::from_millis(timeout_ms.into())).await.unwrap_or(Return::Failed)
        }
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
