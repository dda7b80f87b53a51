//! The one way by which events get onto the bus.

use std::sync::{Arc, Mutex};

use tagbus_salt::Event;
use tagbus_salt::internal::{JobTag, Traffic};
use tagbus_service::lock;
use tagbus_tokio::{Error, Tagged};
use tracing::warn;

use crate::bus::{Scope, Sending};
use crate::heap::Heap;
use crate::holds::clock::Cause;
use crate::intake::{Intake, ROOM_MIN, Room};
use crate::jobs::Jobs;
use crate::processes::Processes;

pub(crate) struct Inlet {
    pub(crate) intake: Intake,
    pub(crate) heap: Heap,
    pub(crate) traffic: Mutex<Traffic>,
    pub(crate) processes: Processes,
    /// With `job_done`.
    pub(crate) jobs: Option<Jobs>,
}

impl Inlet {
    /// Publishes an event whose tag Salt can carry, waiting while there is no room for it.
    /// `room` is what its frame had reserved, and `adjust` may keep it from a subscription.
    pub(crate) async fn publish(
        &self,
        scope: &Scope,
        event: Event,
        room: Room,
        adjust: impl FnOnce(Sending) -> Sending,
    ) -> Result<(), Error> {
        lock(&self.traffic).count(&event);
        self.processes.see(&event);
        let jobs = self.jobs.as_ref().filter(|_| JobTag::parse(event.tag()).is_some());
        let of_job = jobs.map(|jobs| (jobs, event.clone()));
        // The rest of `room` is its turn, which ends only once the event is in the store.
        let sending = match room.reservation {
            Some(reservation) => reservation.send(event),
            None => scope.send(event),
        };
        let sent = self.intake.clock.time(Cause::Store, adjust(sending.deadline(None))).await;
        sent.map_err(|refused| refused.error)?;
        if let Some((jobs, event)) = &of_job
            && let Some(tag) = JobTag::parse(event.tag())
        {
            jobs.see(tag, event.payload());
        }
        Ok(())
    }

    /// Publishes an event that did not come as a frame. It may be large, so it is held to the
    /// limits of one.
    pub(crate) async fn publish_whole(
        &self,
        scope: &Scope,
        event: Event,
        adjust: impl FnOnce(Sending) -> Sending,
    ) -> Result<(), String> {
        let (mut room, weight) = (Room::default(), event.weight());
        if event.payload().as_msgpack().len() > self.intake.frame_len_max {
            return Err("it would be larger than max_frame".into());
        } else if weight > ROOM_MIN {
            self.intake
                .grow(&mut room, weight, weight, scope)
                .await
                .map_err(|it| it.to_string())?;
        }
        self.publish(scope, event, room, adjust).await.map_err(|error| error.to_string())
    }

    pub(crate) async fn end_jobs(self: Arc<Self>, scope: Scope) {
        while let Some(jobs) = &self.jobs {
            let done = jobs.next_done().await;
            if let Err(error) = self.publish_whole(&scope, done.clone(), |it| it).await {
                warn!(tag = done.tag(), "a job gets no done event: {error}");
            }
        }
    }
}
