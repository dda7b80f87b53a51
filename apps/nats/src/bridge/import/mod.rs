//! Finds the other sites, and starts a `follower` for each.

mod common;
mod follower;
mod inlet;
mod ledger;
mod parts;
mod places;
mod pull;
mod reading;
mod start;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use async_nats::Client;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::json;
use tagbus_salt::Event;
use tagbus_service::lock;
use tagbus_tokio::Scope;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, interval};
use tracing::{info, warn};

use self::common::{Imports, LISTING_INTERVAL};
use self::follower::Follower;
use super::jetstream::{Failure, call};
use super::line::Line;
use super::names;
use super::shared::{Daemon, Shared, Status};
use super::stream::Stream;

const WORK: &str = "look for other sites";

const SITES_MAX: usize = 256;

struct Finder<D> {
    imports: Arc<Imports<D>>,
    line: Line,
    statuses: HashMap<String, watch::Sender<Option<Status>>>,
}

pub(super) fn start(
    shared: &Arc<Shared>,
    scope: &Arc<Scope<Event>>,
    mut line: Line,
    daemon: impl Daemon,
) {
    let (ours, scope, started) = (shared.clone(), scope.clone(), Instant::now());
    let finding = async move {
        let since = loop {
            let client = line.up().await;
            match line.guard(places::first_start(&client, &ours.config, started)).await {
                Ok(since) => break since,
                Err(failure) => ours.pause_after(WORK, failure).await,
            }
        };
        let assembly = Arc::new(Semaphore::new(ours.event_len_max()));
        let imports = Imports { shared: ours.clone(), daemon, scope, started, since, assembly };
        let mut finder =
            Finder { imports: imports.into(), line: line.clone(), statuses: HashMap::new() };
        loop {
            let client = line.up().await;
            let Err(failure) = line.guard(finder.watch(&client)).await;
            ours.pause_after(WORK, failure).await;
        }
    };
    tokio::spawn(shared.home.stopping.clone().run_until_cancelled_owned(finding));
}

impl<D: Daemon> Finder<D> {
    async fn watch(&mut self, client: &Client) -> Result<Infallible, Failure> {
        let mut statuses = client.subscribe(names::status("*")).await.map_err(Failure::other)?;
        let mut listings = interval(LISTING_INTERVAL);
        loop {
            tokio::select! {
                _ = listings.tick() => self.list(client).await?,
                message = statuses.next() => {
                    let message = message.ok_or(Failure::Interrupted)?;
                    if let Some(site) = names::site_of_status(&message.subject)
                        && let Ok(status) = serde_json::from_slice(&message.payload)
                    {
                        self.hear(site, status);
                    }
                }
            }
        }
    }

    fn hear(&mut self, site: &str, status: Status) {
        if let Some(follower) = self.follow(site) {
            _ = follower.send(Some(status));
            lock(&self.imports.shared.heard_at).insert(site.into(), Instant::now());
        }
    }

    async fn list(&mut self, client: &Client) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Names {
            streams: Option<Vec<String>>,
        }

        let Names { streams } =
            call(client, "STREAM.NAMES", json!({"subject": names::all_events("*")})).await?;
        for site in streams.iter().flatten().filter_map(|name| names::site_of_stream(name)) {
            self.follow(site);
        }
        let shared = &self.imports.shared;
        Stream::of_places(client, &shared.config).await?;
        shared.note_success(WORK);
        Ok(())
    }

    fn follow(&mut self, site: &str) -> Option<&watch::Sender<Option<Status>>> {
        let shared = &self.imports.shared;
        if site != shared.config.site && !self.statuses.contains_key(site) {
            if self.statuses.len() == SITES_MAX {
                warn!(site, "NATS: passing over a site, since there are more than {SITES_MAX}");
                return None;
            }
            info!(site, "NATS: importing from a site");
            let (sender, statuses) = watch::channel(None);
            let follower = Follower::new(self.imports.clone(), site, self.line.clone(), statuses);
            shared.home.inbound.spawn(follower.run());
            self.statuses.insert(site.into(), sender);
        }
        self.statuses.get(site)
    }
}
