//! Ends each job on the bus with one `tagbus/job/<jid>/done` event.

use std::collections::HashSet;
use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tagbus_salt::internal::{Job, JobData, JobTag};
use tagbus_salt::{Data, Event};
use tagbus_service::lock;
use tokio::sync::Semaphore;
use tracing::warn;

use crate::Config;
use crate::hub::Hub;

/// A job takes about as much memory as this many names, so it counts as at least that many.
const PLACES_MIN: u32 = 50;

pub(crate) fn open_max(config: &Config) -> usize {
    if config.job_done { config.max_job_minions.div_ceil(PLACES_MIN) as usize } else { 0 }
}

pub(crate) struct Jobs {
    open: Mutex<HashSet<String>>,
    /// One for each minion that an open job expects.
    places: Arc<Semaphore>,
    site_gaps: AtomicU64,
}

impl Jobs {
    pub(crate) fn new(config: &Config) -> Self {
        let places = config.max_job_minions.max(PLACES_MIN) as usize;
        Self {
            open: Mutex::default(),
            places: Arc::new(Semaphore::new(places)),
            site_gaps: 0.into(),
        }
    }

    /// Returns for any open job may be among what did not arrive from another site.
    #[cfg(feature = "nats")]
    pub(crate) fn note_site_gap(&self) {
        self.site_gaps.fetch_add(1, Relaxed);
    }
}

impl Hub {
    /// If `event` announces a job, listens for its returns before the event is published.
    pub(crate) fn follow_job(self: &Arc<Self>, event: &Event) {
        if let Some(JobTag::New { jid }) = JobTag::parse(event.tag())
            && !lock(&self.jobs.open).contains(jid)
            && let Err(error) = self.open_job(jid, event.payload())
        {
            warn!(jid = tagbus_service::excerpt(jid, 64), "a job will get no done event: {error}");
        }
    }

    fn open_job(self: &Arc<Self>, jid: &str, data: &Data) -> Result<(), Box<dyn Error>> {
        let data = JobData::read(data)?;
        let places = u32::try_from(data.expected().count())?.max(PLACES_MIN);
        let places = (self.jobs.places.clone().try_acquire_many_owned(places))
            .map_err(|_| "too many are open; raise max_job_minions or lower job_timeout")?;
        let scope = self.bus.scope("job")?;
        let mut job = Job::open(&scope, jid, self.config.job_timeout)?;
        job.limit_unexpected(places.num_permits());
        job.announce(&data, data.stamp())?;
        lock(&self.jobs.open).insert(jid.into());

        let (hub, site_gaps) = (self.clone(), self.jobs.site_gaps.load(Relaxed));
        tokio::spawn(async move {
            while job.next().await.is_some() {}
            let mut summary = job.into_summary();
            if hub.jobs.site_gaps.load(Relaxed) != site_gaps {
                summary.doubt();
            }
            lock(&hub.jobs.open).remove(&summary.jid);
            let done = Event::new(
                format!("tagbus/job/{}/done", summary.jid),
                Data::from_serde(&summary).stamped(),
            );
            if let Err(error) = hub.publish_whole(&scope, done).await {
                warn!(jid = summary.jid, "a job gets no done event: {error}");
            }
            drop((scope, places));
        });
        Ok(())
    }
}
