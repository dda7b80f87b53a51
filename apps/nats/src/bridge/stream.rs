//! Looking a stream up, and making it if there is none.

use std::time::Duration;

use async_nats::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::info;

use super::jetstream::{Failure, NO_STREAM, NOT_CLUSTERED, Time, call};
use super::names;
use crate::config::Config;

const SIZE_DEFAULT: usize = 256 << 20;
const AGE_DEFAULT: Duration = Duration::from_secs(24 * 3600);
const REPLICAS_DEFAULT: u8 = 3;
const PLACES_SIZE: usize = 1 << 20;

#[derive(Deserialize)]
pub(super) struct Stream {
    pub(super) created: Time,
    pub(super) state: State,
    config: Value,
}

#[derive(Deserialize)]
pub(super) struct State {
    #[serde(rename = "first_seq")]
    pub(super) first_slot: u64,
    #[serde(rename = "first_ts")]
    pub(super) first_time: Time,
    #[serde(rename = "last_seq")]
    pub(super) last_slot: u64,
    #[serde(rename = "last_ts")]
    last_time: Time,
}

impl Stream {
    pub(super) async fn find(client: &Client, name: &str) -> Result<Self, Failure> {
        let mut stream: Self = call(client, &format!("STREAM.INFO.{name}"), json!({})).await?;
        // After a change of limits and a restart, a server gives the time of the change.
        let State { first_time, last_time, last_slot, .. } = stream.state;
        let stored =
            [first_time.0, last_time.0].into_iter().filter(|&time| time > 0 && last_slot > 0);
        stream.created = Time(stored.fold(stream.created.0, u64::min));
        Ok(stream)
    }

    /// This site's stream of events, with those of its limits that the config sets.
    pub(super) async fn of_events(client: &Client, config: &Config) -> Result<Self, Failure> {
        let (name, subject) = (names::event_stream(&config.site), names::all_events(&config.site));
        let nanos = |age: Duration| age.as_nanos() as u64;
        let wanted = json!({
            "name": name,
            "subjects": [subject],
            "max_bytes": config.stream_size.unwrap_or(SIZE_DEFAULT),
            "max_age": nanos(config.stream_age.unwrap_or(AGE_DEFAULT)),
        });
        let stream = Self::find_or_make(client, &name, wanted, config).await?;
        let has = |key: &str, value: Value| stream.config[key] == value;
        if !(has("subjects", json!([subject])) && has("retention", "limits".into())) {
            return Err(Failure::Other(format!(
                "the stream {name} must have the one subject {subject} and the retention `limits`; change or delete it"
            )));
        }

        let mut changed = stream.config.clone();
        let limits = [
            ("max_bytes", config.stream_size.map(Value::from)),
            ("max_age", config.stream_age.map(|age| nanos(age).into())),
            ("num_replicas", config.replicas.map(Value::from)),
        ];
        for (key, value) in limits {
            changed[key] = value.unwrap_or_else(|| changed[key].take());
        }
        if changed == stream.config {
            return Ok(stream);
        }
        // It may not be longer than the age, and no message of ours uses it.
        changed["duplicate_window"] = 0.into();
        let stream = call(client, &format!("STREAM.UPDATE.{name}"), changed).await?;
        info!(stream = name, "NATS: gave the stream the config's limits");
        Ok(stream)
    }

    /// This site's stream of places, which keeps the last of each.
    pub(super) async fn of_places(client: &Client, config: &Config) -> Result<Self, Failure> {
        let name = names::place_stream(&config.site);
        let wanted = json!({
            "name": name,
            "subjects": [names::place(&config.site, "*")],
            "max_bytes": PLACES_SIZE,
            "max_msgs_per_subject": 1,
        });
        Self::find_or_make(client, &name, wanted, config).await
    }

    async fn find_or_make(
        client: &Client,
        name: &str,
        mut wanted: Value,
        config: &Config,
    ) -> Result<Self, Failure> {
        match Self::find(client, name).await {
            Err(failure) if failure.is(NO_STREAM) => {}
            found => return found,
        }
        let create = format!("STREAM.CREATE.{name}");
        (wanted["storage"], wanted["discard"]) = ("file".into(), "old".into());
        wanted["num_replicas"] = config.replicas.unwrap_or(REPLICAS_DEFAULT).into();
        let stream: Self = match call(client, &create, wanted.clone()).await {
            Err(failure) if failure.is(NOT_CLUSTERED) && config.replicas.is_none() => {
                wanted["num_replicas"] = 1.into();
                call(client, &create, wanted).await?
            }
            made => made?,
        };
        let replicas = stream.config["num_replicas"].as_u64();
        info!(stream = name, replicas, "NATS: made a stream");
        Ok(stream)
    }

    /// The longest message that it takes, and has room to keep a few of.
    pub(super) fn message_len_max(&self) -> usize {
        let limit =
            |key: &str| self.config[key].as_u64().filter(|&len| len > 0).unwrap_or(u64::MAX);
        limit("max_msg_size").min(limit("max_bytes") / 4).try_into().unwrap_or(usize::MAX)
    }
}
