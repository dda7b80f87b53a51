//! A roll call of worker threads, with no async runtime.

use std::thread;
use std::time::Duration;

use tagbus_std::{Block, Error, Event, GatherOptions, Limits};

type Bus = tagbus_std::Bus<Event<u32>>;
type Scope = tagbus_std::Scope<Event<u32>>;
type Gather = tagbus_std::Gather<Event<u32>>;

fn start_worker(bus: &Bus, name: &str, load: u32) -> Result<(), Error> {
    let (scope, answer) = (bus.scope("worker")?, Event::new(format!("roll/here/{name}"), load));
    let call = scope.wait("roll/call", None)?;
    thread::spawn(move || -> Result<_, Error> {
        call.block()?;
        Ok(scope.send(answer).block()?)
    });
    Ok(())
}

/// The scope is the caller's, since the gather ends when that is dropped.
fn call_roll(scope: &Scope, names: &[String]) -> Result<Gather, Error> {
    let options = GatherOptions::new(Duration::from_secs(30)).stall(Duration::from_secs(1));
    let roll = scope.gather("roll/here/", names, options)?;
    scope.bus().publish(Event::new("roll/call", 0))?;
    Ok(roll)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::new(Limits::default());
    start_worker(&bus, "ash", 3)?;
    start_worker(&bus, "elm", 4)?;

    let scope = bus.scope("roll call")?;
    let mut roll = call_roll(&scope, &["ash", "elm", "oak"].map(String::from))?;
    let mut load = 0;
    while let Some(reply) = roll.next().block() {
        load += reply?.payload();
    }
    println!("the load is {load}; no answer from {:?}", roll.missing());
    Ok(())
}
