//! Notices another daemon with this site's name. Each would take the other's events for its own,
//! and overwrite its places.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Client;
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::{Instant, interval};

use super::jetstream::Failure;
use super::line::Line;
use super::names;
use super::shared::Shared;

const WORK: &str = "have this site's name to itself";

const INTERVAL: Duration = Duration::from_secs(2);

pub(super) async fn keep(shared: Arc<Shared>, mut line: Line) {
    let ours = Bytes::from(format!("\"{:x}\"", fastrand::u64(..)));
    loop {
        let client = line.up().await;
        let Err(failure) = line.guard(watch(&shared, &client, &ours)).await;
        shared.pause_after(WORK, failure).await;
    }
}

async fn watch(shared: &Shared, client: &Client, ours: &Bytes) -> Result<Infallible, Failure> {
    let subject = names::claim(&shared.config.site);
    let mut claims = client.subscribe(subject.clone()).await.map_err(Failure::other)?;
    let (mut ticks, mut rival_at) = (interval(INTERVAL), None::<Instant>);
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                client.publish(subject.clone(), ours.clone()).await.map_err(Failure::other)?;
                if rival_at.is_none_or(|at| at.elapsed() > 2 * INTERVAL) {
                    shared.note_success(WORK);
                }
            }
            claim = claims.next() => {
                if claim.ok_or(Failure::Interrupted)?.payload != ours {
                    rival_at = Some(Instant::now());
                    shared.note_problem(WORK, "another daemon has it too; give each its own --site");
                }
            }
        }
    }
}
