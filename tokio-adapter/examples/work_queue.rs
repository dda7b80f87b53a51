//! Three workers share a queue of jobs, which holds the producer back when it is full.

use std::time::Duration;

use tagbus_tokio::{Bus, Event, Limits, Overflow, Queue, Worker};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::new(Limits::default());
    let service = bus.scope("thumbnails")?;
    let worker =
        service.subscribe("job", Queue::new(10).overflow(Overflow::Hold))?.into_worker()?;
    let workers = [worker.try_clone()?, worker.try_clone()?, worker].map(work).map(tokio::spawn);

    for millis in 1..=30 {
        service.send(Event::new("job", Duration::from_millis(millis))).await?;
    }
    // The workers take no new jobs, and end when they have finished those that are queued.
    service.drain(Duration::from_secs(10))?;
    let counts = futures::future::try_join_all(workers).await?;
    println!("{} workers did {} jobs", counts.len(), counts.iter().sum::<u32>());
    Ok(())
}

async fn work(mut jobs: Worker<Event<Duration>>) -> u32 {
    let mut count = 0;
    while let Ok(job) = jobs.recv().await {
        tokio::time::sleep(*job.payload()).await;
        count += 1;
    }
    count
}
