//! Where a follower's place is kept.
//!
//! A note beside the sockets is written before the events are published, so a daemon that is
//! killed repeats none. A copy goes to NATS each second, for a site that has lost its notes.

use std::time::Duration;

use async_nats::Client;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use super::ledger::Place;
use crate::bridge::jetstream::{Failure, Stored, Time, ask};
use crate::bridge::names;
use crate::bridge::note::Note;
use crate::bridge::shared::Shared;
use crate::bridge::stream::Stream;
use crate::config::Config;

const COPY_INTERVAL: Duration = Duration::from_secs(1);

/// A copy is not acknowledged, so it is sent again though nothing has changed.
const COPY_AGE_MAX: Duration = Duration::from_secs(30);

pub(super) struct Bookmark {
    note: Note,
    stream: String,
    subject: String,
    noted: Option<Place>,
    copied: Option<(Place, Instant)>,
}

impl Bookmark {
    pub(super) fn in_stream_of(origin: &str, shared: &Shared) -> Self {
        let site = &shared.config.site;
        let (stream, subject) = (names::place_stream(site), names::place(site, origin));
        Self { note: Note::on(origin, shared), stream, subject, noted: None, copied: None }
    }

    /// The later of the two, since the site may have run elsewhere meanwhile.
    pub(super) async fn load(&self, client: &Client) -> Result<Option<Place>, Failure> {
        let copy = Stored::last_under(client, &self.stream, &self.subject).await?;
        let places = [copy.and_then(|it| it.json()), self.note.read()].into_iter().flatten();
        Ok(places.max_by_key(|place: &Place| (place.time_ns, place.slot, place.mark.lost)))
    }

    pub(super) fn note(&mut self, place: Place) {
        if self.noted.replace(place) != Some(place) {
            self.note.write(&place);
        }
    }

    pub(super) async fn copy_if_due(
        &mut self,
        client: &Client,
        place: Place,
    ) -> Result<(), Failure> {
        let wait = |old| if old == place { COPY_AGE_MAX } else { COPY_INTERVAL };
        if self.copied.is_none_or(|(old, at)| at.elapsed() >= wait(old)) {
            self.copied = Some((place, Instant::now()));
            let sending = client.publish(self.subject.clone(), json!(place).to_string().into());
            sending.await.map_err(Failure::other)?;
        }
        Ok(())
    }

    pub(super) async fn copy(&self, client: &Client, place: Place) -> Result<(), Failure> {
        ask::<IgnoredAny>(client, self.subject.clone(), json!(place)).await.map(drop)
    }
}

/// When this site first started, by the servers' clock, which its own need not agree with.
pub(super) async fn first_start(
    client: &Client,
    config: &Config,
    started: Instant,
) -> Result<Time, Failure> {
    #[derive(Serialize, Deserialize)]
    struct Record {
        since_ns: u64,
    }

    Stream::of_places(client, config).await?;
    let site = &config.site;
    let (stream, subject) = (names::place_stream(site), names::place(site, site));
    let read = || Stored::last_under(client, &stream, &subject);
    if let Some(Record { since_ns }) = read().await?.and_then(|it| it.json()) {
        return Ok(Time(since_ns));
    }
    // An empty record is stamped before it is acknowledged, so this errs on the early side.
    ask::<IgnoredAny>(client, subject.clone(), json!({})).await?;
    let uptime_ns = started.elapsed().as_nanos() as u64;
    let since_ns = read().await?.ok_or(Failure::Silence)?.time.0.saturating_sub(uptime_ns);
    ask::<IgnoredAny>(client, subject.clone(), json!(Record { since_ns })).await?;
    Ok(Time(since_ns))
}
