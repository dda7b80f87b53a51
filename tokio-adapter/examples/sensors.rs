//! A display that starts late and reads slowly, and still shows each room's present temperature.

use tagbus_tokio::{Bus, Event, Limits, Pattern, Queue};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus = Bus::new(Limits::default());
    bus.publish_retained(Event::new("home/cellar/temperature", 12))?;
    bus.publish_retained(Event::new("home/hall/humidity", 40))?;

    // It starts with the retained readings, and then keeps the newest of up to 100 rooms.
    let rooms = Pattern::topic("home/+/temperature")?;
    let mut readings = bus.subscribe(rooms, Queue::latest(100).with_retained())?;

    for celsius in 0..=21 {
        bus.publish_retained(Event::new("home/hall/temperature", celsius))?;
        bus.publish_retained(Event::new("home/attic/temperature", celsius + 5))?;
    }
    bus.drain(None)?; // so that the loop ends once it has read all there is

    while let Ok(reading) = readings.recv().await {
        let room = rooms.captures(reading.tag()).next().unwrap_or_default();
        println!("{room}: {} °C", reading.payload());
    }
    Ok(())
}
