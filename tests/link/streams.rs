//! The tokio end against the `embedded-io-async` end.

use std::sync::mpsc;

use embedded_io_adapters::tokio_1::FromTokio;
use tagbus_tests::{in_use, secs};
use tagbus_tokio::link::{self, Notice, Options, Stopped};
use tagbus_tokio::{Bus, Ended, Event, Limits, Pattern};

use crate::Small;

#[tokio::test(start_paused = true)]
async fn requests_cross_a_narrow_stream_and_the_link_outlives_it() {
    let (host, device) =
        (Bus::<Event>::new(Limits::default()), Bus::<Small>::new(Limits::default()));
    let mut host_end =
        link::Link::new(host.scope("link").unwrap(), Pattern::prefix("pong"), Options::DEFAULT)
            .unwrap();
    let mut device_end = tagbus_core::link::Link::<_, _>::new(
        device.scope("link").unwrap(),
        "ping",
        Options::DEFAULT,
    )
    .unwrap();
    let responder = device.scope("responder").unwrap();
    let mut pings = responder.subscribe("ping", 1).unwrap();
    tokio::spawn(async move {
        while let Ok(ping) = pings.recv().await {
            responder.bus().publish(Small::new("pong", ping.payload()).unwrap()).unwrap();
        }
    });

    let (scope, (told, notices)) = (host.scope("test").unwrap(), mpsc::channel());
    for stream_number in 0..3 {
        let (near, far) = tokio::io::duplex(7);
        let (reader, writer) = tokio::io::split(far);
        let asking = async {
            tokio::time::sleep(secs(2)).await;
            for number in 0..300u32 {
                let pong = scope.wait("pong", secs(1)).unwrap();
                host.publish(Event::encode("ping", &number).unwrap()).unwrap();
                assert_eq!(pong.await.unwrap().decode(), Ok(number), "stream {stream_number}");
            }
        };
        let device_side = async {
            tokio::select! {
                stopped = device_end.run(FromTokio::new(reader), FromTokio::new(writer), |_| ()) => panic!("{stopped}"),
                () = asking => {}
            }
        };
        let host_side = link::run(&mut host_end, near, |notice| told.send(notice).unwrap());
        assert!(matches!(
            tokio::join!(host_side, device_side).0,
            Stopped::Closed | Stopped::Failed(_)
        ));
        assert_eq!(
            Vec::from_iter(notices.try_iter().filter(|notice| !matches!(notice, Notice::Stats(_)))),
            [Notice::Up, Notice::Down]
        );
    }
    assert_eq!((host_end.stats().received, host_end.stats().lost), (900, 0));

    let (near, _far) = tokio::io::duplex(7);
    let running = tokio::spawn(async move { link::run(&mut host_end, near, |_| ()).await });
    tokio::time::sleep(secs(10)).await;
    host.shutdown();
    assert!(matches!(running.await.unwrap(), Stopped::Ended(Ended::Shutdown)));
    drop(scope);
    assert_eq!(in_use(&host), []);
}

#[test]
fn a_stream_that_is_always_ready_does_not_keep_the_task() {
    let bus = tagbus_std::simulated::Bus::<Small>::new(Limits::default());
    let scope = bus.scope("link").unwrap();
    let mut link = tagbus_core::link::Link::<_, _>::new(scope, "a", Options::DEFAULT).unwrap();
    let noise = FromTokio::new(tokio::io::AsyncReadExt::take(tokio::io::repeat(0), 10_000));
    let mut running = std::pin::pin!(link.run(noise, FromTokio::new(tokio::io::sink()), |_| {}));
    assert!(tagbus_tests::Task::default().poll(&mut running).is_pending());
}
