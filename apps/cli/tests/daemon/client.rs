//! The client library, as a program other than `tagbus` would use it.

use serde_json::json;
use tagbus_salt::client::Master;
use tagbus_salt::native::Start;
use tagbus_std::{Block, Bus, Ended, Limits};

use crate::rig::{Daemon, PATIENCE, event};

#[test]
fn a_blocking_bus_can_be_attached_and_a_feed_can_be_resumed() {
    let (daemon, runtime) = (Daemon::start(""), tokio::runtime::Runtime::new().unwrap());
    let mut master = Master::locate(Some(&daemon.dir()), None).unwrap();
    let bus = Bus::<tagbus_salt::Event>::new(Limits::default());
    let (feeding, scope) = (bus.scope("master").unwrap(), bus.scope("test").unwrap());
    let feeding_id = feeding.id();
    let mut feed = runtime.block_on(master.feed(&[], Start::Now)).unwrap();
    let fed = runtime.spawn(async move {
        (feed.run(&feeding, |notice| panic!("{notice}")).await, feed.position())
    });

    let [first, second] = [1, 2].map(|number| event("deploy", json!({"number": number})));
    let deployed = scope.wait("deploy", PATIENCE).unwrap();
    runtime.block_on(master.fire(std::slice::from_ref(&first))).unwrap();
    assert_eq!(deployed.block().unwrap().event, first);

    bus.close_scope(feeding_id);
    let (ended, position) = runtime.block_on(fed).unwrap();
    assert_eq!(ended, Ok(Ended::Closed));
    runtime.block_on(async {
        master.fire(std::slice::from_ref(&second)).await.unwrap();
        let mut resumed = master.feed(&[], Start::After(position.unwrap())).await.unwrap();
        assert_eq!(resumed.next().await, Ok(second));
    });
}
