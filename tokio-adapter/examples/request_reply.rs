//! A service, and a hundred clients that call it at once.

use std::time::Duration;

use tagbus_tokio::{Bus, Endpoint, Limits};

const SQUARE: Endpoint<u64, u64> = Endpoint::new("math/square");
const CUBE: Endpoint<u64, u64> = Endpoint::new("math/cube");
const TIMEOUT: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bus: Bus = Bus::new(Limits::default());

    // There is room for ten calls at a time, and the others wait for their turn.
    let mut calls = bus.serve(SQUARE, 10)?;
    tokio::spawn(async move {
        while let Some((number, caller)) = calls.next().await {
            caller.reply(number * number);
        }
    });

    let squares = (1..=100).map(|number| bus.call(SQUARE, number, TIMEOUT));
    let squares = futures::future::try_join_all(squares).await?;
    println!("the squares add up to {}", squares.iter().sum::<u64>());

    // This fails at once, and not after the timeout.
    if let Err(error) = bus.call(CUBE, 3, TIMEOUT).await {
        println!("{error}");
    }
    Ok(())
}
