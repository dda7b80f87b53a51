//! Pings the minions that match a glob. Run it on a master, as root or as the master's user.

use tagbus_salt::client::{Master, Order, Start, Target};
use tagbus_tokio::{Bus, Limits};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let glob = std::env::args().nth(1).unwrap_or("*".into());
    let master = Master::locate(None, None)?;
    let bus = Bus::<tagbus_salt::Event>::new(Limits::default());

    let (mut feed, feeding) = (master.feed(&[], Start::Now).await?, bus.scope("master")?);
    tokio::spawn(async move { feed.run(&feeding, |notice| eprintln!("{notice}")).await });

    let scope = bus.scope("ping")?;
    let mut run = master.run(&scope, &Order::new(Target::glob(&glob), "test.ping", &[])?).await?;
    while let Some(reply) = run.next().await? {
        println!("{} has returned", reply.sender());
    }
    let job = run.into_summary();
    println!("missing: {:?}, unknown: {:?}", job.missing, job.unknown);
    Ok(())
}
