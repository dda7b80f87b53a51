//! Jobs and returns as events, which is how the daemon and any host of the first release send them.

use embassy_futures::join::join;
use protocol::Return;
use tagbus_core::{Error, Host, Overflow, Pattern, Queue, Worker};

use crate::bus::{BUS, Event};
use crate::jobs;

/// The queue holds the link back, so no job is dropped here. A second worker keeps it moving while
/// the first awaits the host's time, which comes behind the jobs that are held.
pub async fn serve() -> Result<(), Error> {
    let queue = Queue::new(2).overflow(Overflow::Hold);
    let worker = BUS.subscribe(Pattern::prefix(protocol::JOB), queue)?.into_worker()?;
    join(work(worker.try_clone()?), work(worker)).await;
    Ok(())
}

async fn work(mut worker: Worker<impl Host<Event = Event>>) {
    while let Ok(job) = worker.recv().await {
        // An id that fits a job's tag may still be too long for a return's.
        let mut tag = heapless::String::<28>::new();
        let parts = [protocol::RETURN, &job.tag()[protocol::JOB.len()..]];
        if parts.iter().all(|part| tag.push_str(part).is_ok()) {
            match job.decode() {
                Ok(job) => crate::bus::publish(&tag, &jobs::run(job).await),
                Err(_) => crate::bus::publish(&tag, &Return::Failed),
            }
        }
    }
}
