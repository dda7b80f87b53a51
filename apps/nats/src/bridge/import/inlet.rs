//! Publishes one site's events and gaps on this site's bus.

use std::sync::Arc;

use tagbus_salt::internal::{Origin, loss};
use tagbus_salt::{Data, Event};
use tracing::warn;

use super::common::Imports;
use super::ledger::{Ledger, Loss};
use crate::bridge::shared::{Daemon, excerpt};
use crate::stats::SiteStats;

pub(super) struct Inlet<D> {
    imports: Arc<Imports<D>>,
    pub(super) site: String,
    origin: Arc<Origin>,
}

impl<D: Daemon> Inlet<D> {
    pub(super) fn new(imports: Arc<Imports<D>>, site: &str) -> Self {
        imports.shared.stats().sites.insert(site.into(), SiteStats::default());
        Self { imports, site: site.into(), origin: Origin::at(site) }
    }

    pub(super) fn count(&self, change: impl FnOnce(&mut SiteStats)) {
        self.imports.shared.stats().sites.get_mut(&self.site).map(change);
    }

    pub(super) async fn import(&self, tag: String, data: Vec<u8>, cause: Option<Box<str>>) {
        let origin = match cause {
            None => self.origin.clone(),
            cause => Arc::new(Origin { site: self.origin.site.clone(), cause }),
        };
        let event = Origin::event(Some(origin), tag, Data::from_msgpack(data));
        match self.publish(event.clone()).await {
            Ok(()) => self.count(|stats| stats.imported += 1),
            Err(problem) => self.refuse(event.tag(), &problem).await,
        }
    }

    pub(super) fn pass_over(&self, subject: &str, what_is_wrong: &str) {
        warn!(subject = excerpt(subject), "NATS: passed over a message that {what_is_wrong}");
        self.count(|stats| stats.bad_messages += 1);
    }

    pub(super) async fn refuse(&self, tag: &str, problem: &str) {
        warn!(site = self.site, tag = excerpt(tag), "NATS: refused to import an event: {problem}");
        self.report(Loss::Refused).await;
    }

    pub(super) async fn report_losses(&self, ledger: &mut Ledger) {
        for loss in std::mem::take(&mut ledger.losses) {
            self.report(loss).await;
        }
    }

    async fn report(&self, loss: Loss) {
        let (count, reason, why) = match loss {
            Loss::Unsent(count) => (Some(count), "unsent", "it could not send them; see its log"),
            Loss::Expired(count) => (
                count,
                "expired",
                "its stream has dropped them; unless it was purged, raise its `stream_size` or `stream_age`",
            ),
            Loss::Refused => (Some(1), "refused", "this site has refused one"),
            Loss::Restarted => (None, "restarted", "it has restarted without its count"),
            Loss::Replaced => (None, "replaced", "its stream has been replaced"),
        };
        warn!(site = self.site, count, "NATS: a gap in a site's events: {why}");
        self.count(|stats| {
            stats.gaps += 1;
            stats.lost = stats.lost.saturating_add(count.unwrap_or(0));
        });
        let event = loss::Loss { count, reason, site: Some(&self.site) }.to_event();
        _ = self.publish(Origin::put_on(event, self.origin.clone())).await;
    }

    async fn publish(&self, event: Event) -> Result<(), String> {
        self.imports.daemon.publish(&self.imports.scope, event).await
    }
}
