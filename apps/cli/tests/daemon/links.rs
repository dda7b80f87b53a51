//! An edge minion that does not keep to the rules. The real firmware is in the Salt tests.

use serde_json::json;
use tagbus_edge_protocol as protocol;
use tagbus_tokio::link::{self, Link, Options};
use tagbus_tokio::{Bus, Event, Limits, Pattern};

use crate::rig::{Daemon, PATIENCE};

#[test]
fn a_device_publishes_and_sees_only_what_it_may_and_only_under_its_own_id() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _entered = runtime.enter();
    let port = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let daemon = Daemon::start(&format!(
        "[[link]]\nid = 'probe'\naddress = 'tcp:{}'\npublish = ['edge/ret/*', 'edge/o*']\nsee = ['led/*']",
        port.local_addr().unwrap()
    ));
    let device: Bus = Bus::new(Limits::default());
    let scope = device.scope("device").unwrap();
    let mut received =
        scope.subscribe([protocol::JOB, protocol::DATA].map(Pattern::prefix), 9).unwrap();
    received.set_deadline(PATIENCE);
    let mut greedy =
        Link::new(device.scope("link").unwrap(), Pattern::ALL, Options::DEFAULT).unwrap();
    let linked = runtime.spawn(async move {
        loop {
            link::run(&mut greedy, port.accept().await.unwrap().0, drop).await;
        }
    });
    daemon.stats_when(|stats| stats["links"]["probe"] == true);

    let mut listener = daemon.subscribe(&["listen", "--count", "1", "--json"]);
    for tag in
        ["salt/job/7/ret/web-1", "edge/forbidden", "edge/ret/7", "edge/o\n\nforged", "edge/other"]
    {
        device.publish(Event::new(tag, vec![0xff])).unwrap();
    }
    let event = listener.finish().last_json();
    assert_eq!(
        (&event["tag"], &event["data"]["payload"]),
        (&json!("edge/probe/other"), &json!({"$bytes": "ff"}))
    );

    for tag in ["salt/secret", "job/1", "led/red"] {
        daemon.run(&["fire", tag, "payload=lit"]).expect(0);
    }
    let shown = runtime.block_on(received.recv()).unwrap();
    assert_eq!((shown.tag(), &shown.payload()[..]), ("data/led/red", &b"lit"[..]));

    let mut job = daemon.subscribe(&[
        "run",
        "pro*",
        "sensor.read",
        "pulses",
        "divisor=3",
        "--json",
        "-t",
        "60",
    ]);
    let order = runtime.block_on(received.recv()).unwrap();
    let read =
        protocol::Job::Read { sensor: protocol::Sensor::Pulses, divisor: 3.try_into().unwrap() };
    assert_eq!(order.decode(), Ok(read));
    device
        .publish(
            Event::encode(
                order.tag().replace(protocol::JOB, protocol::RETURN),
                &protocol::Return::Failed,
            )
            .unwrap(),
        )
        .unwrap();
    assert_eq!(job.finish().expect(1).last_json()["failed"], json!(["probe"]));
    assert!(
        daemon
            .run(&["run", "probe", "cmd.run", "id"])
            .expect(1)
            .stdout
            .contains("is not available")
    );

    linked.abort();
    daemon.stats_when(|stats| stats["links"]["probe"] == false);
    let unanswered = daemon.run(&["run", "probe", "test.ping", "-t", "200ms", "--json"]).expect(1);
    assert_eq!(unanswered.last_json()["missing"], json!(["probe"]));
}
