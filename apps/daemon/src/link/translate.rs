//! Between the firmware's typed payloads and Salt's msgpack.

use std::num::NonZeroU32;

use serde_json::{Value as Json, json};
use tagbus_edge_protocol as protocol;
use tagbus_edge_protocol::{Job, Reading, Return, Sensor, Start, Usage};
use tagbus_salt::{Data, Value};
use tagbus_tokio::Event as DeviceEvent;

const FUNCTIONS: &str = "test.ping, sensor.read, bus.usage and clock.set";

/// Salt's exit code for a function that a minion does not have.
const NOT_AVAILABLE: u8 = 254;

/// A job's result, and its exit code.
pub(super) type Outcome = (Json, u8);

/// The device's job for a Salt function, or the outcome that says why there is none.
pub(super) fn job(fun: &str, arg: Option<Value<'_>>) -> Result<Job, Outcome> {
    let items = || arg.into_iter().flat_map(Value::items);
    let argument = |place: usize, name: &str| {
        let by_name =
            items().filter(|item| item.get("__kwarg__").is_some()).find_map(|it| it.get(name));
        by_name.or_else(|| items().filter(|item| item.get("__kwarg__").is_none()).nth(place))
    };
    let number = |place, name, default| {
        let given = argument(place, name).map_or(Some(default), |it| it.as_i64()?.try_into().ok());
        given
            .and_then(NonZeroU32::new)
            .ok_or_else(|| (json!(format!("{name} must be a positive number")), 1))
    };
    Ok(match fun {
        "test.ping" => Job::Ping,
        "bus.usage" => Job::Usage,
        "clock.set" => Job::SetClock { timeout_ms: number(0, "timeout_ms", 2000)?.get() },
        "sensor.read" => Job::Read {
            sensor: match argument(0, "sensor").and_then(Value::as_str) {
                Some("pulses") => Sensor::Pulses,
                Some("uptime_ms") => Sensor::UptimeMs,
                _ => return Err((json!("the sensor must be pulses or uptime_ms"), 1)),
            },
            divisor: number(1, "divisor", 1)?,
        },
        _ => {
            return Err((
                json!(format!("'{fun}' is not available. An edge minion has {FUNCTIONS}.")),
                NOT_AVAILABLE,
            ));
        }
    })
}

pub(super) fn outcome(event: &DeviceEvent) -> Outcome {
    match event.decode() {
        Ok(Return::Pong | Return::ClockSet) => (json!(true), 0),
        Ok(Return::Reading(it)) => (reading(it), 0),
        Ok(Return::Usage(Usage { pools, traffic, stack_bytes })) => {
            let pools =
                Usage::POOLS.iter().zip(pools).map(|(pool, gauge)| (pool.name(), json!(gauge)));
            (
                json!({"pools": Json::from_iter(pools), "traffic": traffic, "stack_bytes": stack_bytes}),
                0,
            )
        }
        Ok(Return::TimedOut) => (json!("the device timed out"), 1),
        Ok(Return::Failed) => (json!("the device could not do the job"), 1),
        Err(error) => (json!(format!("the device's return cannot be read: {error}")), 1),
    }
}

/// The data for an event of the device's. A payload of no known type stays bytes.
pub(super) fn data(event: &DeviceEvent, id: &str) -> Data {
    let fields = match event.tag() {
        protocol::READING => event.decode().ok().map(reading),
        protocol::START => event.decode().ok().map(|start: Start| json!(start)),
        protocol::PULSE => event.decode().ok().map(|count: u32| json!({"count": count})),
        _ => None,
    };
    match fields {
        Some(mut fields) => {
            fields["id"] = json!(id);
            Data::from_serde(&fields)
        }
        None => Data::from_serde(&Untyped { id, payload: event.payload() }),
    }
}

fn reading(Reading { sensor, value, unix_ms }: Reading) -> Json {
    let sensor = match sensor {
        Sensor::Pulses => "pulses",
        Sensor::UptimeMs => "uptime_ms",
    };
    json!({"sensor": sensor, "value": value, "unix_ms": unix_ms})
}

#[derive(serde::Serialize)]
struct Untyped<'a> {
    id: &'a str,
    #[serde(serialize_with = "as_bytes")]
    payload: &'a [u8],
}

fn as_bytes<S: serde::Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_bytes(bytes)
}
