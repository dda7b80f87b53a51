//! Asks two peers, of which one answers.

use std::time::Duration;

use tagbus_tokio::{Bus, Event, Limits};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::new(Limits::default());
    let mut job = bus.gather("job/42/ret/", ["web-1", "db-1"], Duration::from_millis(50))?;

    bus.publish(Event::new("job/42/ret/web-1", "pong"))?; // the gather already listens
    while let Some(reply) = job.next().await.transpose()? {
        println!("{} says {}", reply.sender(), reply.payload());
    }
    println!("no answer from {:?}", job.missing());
    Ok(()) // however this function ends, nothing stays behind
}
