//! What the minion does for its host.

use embassy_time::{Duration, Instant, Timer};
use protocol::{Job, Reading, Return, Usage};
use tagbus_core::{CallSlots, Ended, Error, Gap, Pattern, RecvError};

use crate::bus::{BUS, Event};
use crate::sensors;
use crate::state::{self, add};

pub async fn serve() -> Result<(), Error> {
    static JOBS: CallSlots<Job, Return, 2> = CallSlots::new();
    let mut jobs = BUS.serve_in(protocol::RUN, &JOBS)?;
    while let Some((job, caller)) = jobs.next().await {
        caller.reply(run(job).await);
    }
    Ok(())
}

pub async fn run(job: Job) -> Return {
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
            match ask_time(Instant::now() + Duration::from_millis(timeout_ms.into())).await {
                Ok(now) => {
                    state::update(|state| {
                        state.boot_unix_ms = now.checked_sub(Instant::now().as_millis())
                    });
                    Return::ClockSet
                }
                Err(Error::Ended(Ended::TimedOut)) => Return::TimedOut,
                Err(_) => Return::Failed,
            }
        }
    }
}

async fn ask_time(deadline: Instant) -> Result<u64, Error> {
    match BUS.call(protocol::TIME, (), deadline).await.map_err(Error::from) {
        Err(Error::Ended(Ended::Unheard)) => {}
        time => return time,
    }
    // This host takes no calls.
    let scope = BUS.scope("ask time")?;
    let ask = |reply_tag: &str| {
        Event::encode(protocol::ASK_TIME, reply_tag)
            .unwrap_or_else(|_| panic!("a reply tag fits a payload"))
    };
    scope.request(deadline, ask)?.await?.decode().map_err(|_| Ended::WrongTypes.into())
}

/// Takes a millisecond over each event, so a host can easily send too many.
pub async fn work_off_data() -> Result<(), Error> {
    let mut data = BUS.subscribe(Pattern::prefix(protocol::DATA), 2)?;
    loop {
        match data.recv().await {
            Ok(_) => {
                Timer::after_millis(1).await;
                state::update(|state| add(&mut state.traffic.data_received, 1));
            }
            Err(RecvError::Gap(Gap::Lost(events))) => {
                state::update(|state| add(&mut state.traffic.data_lost, events))
            }
            Err(_) => return Ok(()),
        }
    }
}
