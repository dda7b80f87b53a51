//! What all of the daemon's tasks share, and the one way by which events get onto the bus.

use std::sync::Arc;

use tagbus_salt::Event;
use tagbus_tokio::Error;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::admission::Admission;
use crate::budget::Shares;
use crate::clients::Clients;
use crate::heap::Heap;
use crate::jobs::Jobs;
use crate::site::Site;
use crate::stats::Counters;
use crate::writer::Intake;
use crate::{Bus, Config, Reservation, Scope};

pub(crate) struct Hub {
    pub(crate) bus: Bus,
    pub(crate) config: Config,
    pub(crate) site: Site,
    pub(crate) shares: Shares,
    pub(crate) admission: Admission,
    pub(crate) intake: Intake,
    pub(crate) heap: Heap,
    pub(crate) clients: Clients,
    pub(crate) counters: Counters,
    pub(crate) jobs: Jobs,
    pub(crate) stopping: CancellationToken,
    /// The time for stopping is running out, so no reader may hold writers any longer.
    pub(crate) hurrying: CancellationToken,
    /// The tasks that may yet publish, and those that only deliver.
    pub(crate) inbound: TaskTracker,
    pub(crate) outbound: TaskTracker,
}

impl Hub {
    pub(crate) fn start(site: Site, config: Config) -> Result<Arc<Self>, crate::Error> {
        let shares = Shares::of(&config);
        Ok(Arc::new(Self {
            bus: Bus::try_new(shares.limits(&config))?,
            admission: Admission::default(),
            intake: Intake::new(&shares),
            heap: Heap::new(config.budget),
            clients: Clients::default(),
            counters: Counters::new(),
            jobs: Jobs::new(&config),
            stopping: CancellationToken::new(),
            hurrying: CancellationToken::new(),
            inbound: TaskTracker::new(),
            outbound: TaskTracker::new(),
            config,
            site,
            shares,
        }))
    }

    /// Publishes an event whose tag Salt can carry, waiting while there is no room for it.
    /// `room` is what its frame had reserved.
    pub(crate) async fn publish(
        self: &Arc<Self>,
        scope: &Scope,
        event: Event,
        room: Vec<Reservation>,
    ) -> Result<(), Error> {
        self.counters.note_event(&event);
        if self.config.job_done {
            self.follow_job(&event);
        }
        self.admit(scope, event, room).await
    }
}
