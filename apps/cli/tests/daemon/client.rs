//! The client library, as a program other than `tagbus` would use it.

use serde_json::json;
use tagbus_salt::client::{Master, Notice, Order, Run, Start, Target};
use tagbus_std::{Block, Bus, Ended, Limits};

use crate::rig::{Daemon, PATIENCE, SimulatedMaster, event};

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

#[test]
fn a_run_calls_a_minion_missing_only_if_its_feed_has_had_no_break() {
    let (mut daemon, runtime) = (Daemon::start(""), tokio::runtime::Runtime::new().unwrap());
    let salt = SimulatedMaster::start(&daemon, json!({}));
    salt.state.lock().unwrap().takes_key = true;
    let [master, unfed] =
        [(); 2].map(|()| Master::locate(None, Some(&daemon.home.path().join("salt"))).unwrap());
    let bus = Bus::<tagbus_salt::Event>::new(Limits::default());
    let (feeding, scope) = (bus.scope("master").unwrap(), bus.scope("test").unwrap());
    let mut feed = runtime.block_on(master.feed(&[], Start::Now)).unwrap();
    let (notify, notices) = std::sync::mpsc::channel();
    runtime.spawn(async move { feed.run(&feeding, |notice| _ = notify.send(notice)).await });

    let order = || Order::new(Target::glob("web-9"), "test.ping", &[]).unwrap();
    let runs = [(); 2].map(|()| runtime.block_on(master.run(&scope, &order())).unwrap());
    let silent_of = |mut run: Run<_>| {
        run.stop_waiting();
        assert!(runtime.block_on(run.next()).unwrap().is_none());
        let job = run.into_summary();
        (job.missing.len(), job.unknown.len())
    };
    let [undisturbed, disturbed] = runs;
    assert_eq!(silent_of(undisturbed), (1, 0));
    drop(runtime.block_on(unfed.feed(&[], Start::Now)).unwrap());
    assert_eq!(silent_of(runtime.block_on(unfed.run(&scope, &order())).unwrap()), (0, 1));
    daemon.kill_and_restart();
    while notices.recv_timeout(PATIENCE).unwrap() != Notice::Reconnected {}
    assert_eq!(silent_of(disturbed), (0, 1));
}
