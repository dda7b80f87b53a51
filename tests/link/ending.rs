//! A link whose bus stops while it still has events for its peer.

use std::pin::pin;

use embedded_io_adapters::tokio_1::FromTokio;
use tagbus_core::link::{Link, Notice, Options, Stopped};
use tagbus_core::{Ended, Event, Gap, Limits, Overflow, Pattern, Queue};
use tagbus_std::simulated::{Bus, Simulated};
use tagbus_tests::{millis, secs};
use tagbus_tokio::link;
use tokio::io::{BufWriter, duplex, split};
use tokio::time::{Instant, sleep};

use crate::wired::{Talker, Wired, settle, wired};

type End = Wired<Link<Simulated<Event>, Pattern<'static>>>;

/// The first has published ten events that the second wants.
fn with_ten_queued() -> [(Bus, End); 2] {
    let [mut near, mut far] = ["nothing", "x"].map(|tag| {
        let bus = Bus::new(Limits::default());
        let link = Link::new(bus.scope("link").unwrap(), Pattern::exact(tag), Options::DEFAULT);
        (bus, wired(link.unwrap()))
    });
    settle(&mut near.1, &mut far.1);
    (0..10).for_each(|_| _ = near.0.publish(Event::new("x", vec![])));
    [near, far]
}

const REASONS: [Ended; 2] = [Ended::Shutdown, Ended::Drained];

fn stop(bus: &Bus, reason: Ended) {
    if reason == Ended::Shutdown { bus.shutdown() } else { bus.drain(None).unwrap() }
}

#[test]
fn all_that_was_accepted_before_a_shutdown_or_a_drain_is_sent() {
    for reason in REASONS {
        let [(near, mut a), (_far, mut b)] = with_ten_queued();
        stop(&near, reason);
        settle(&mut a, &mut b);
        assert_eq!((a.ended, a.link.stats().stranded), (Some(reason), 0));
        assert_eq!((b.link.stats().received, b.notices), (10, vec![Notice::Up]));
    }
}

#[test]
fn what_a_held_peer_does_not_take_is_counted_here_and_is_a_gap_there() {
    for reason in REASONS {
        let [(near, mut a), (far, mut b)] = with_ten_queued();
        let mut stuck = far.subscribe("x", Queue::new(1).overflow(Overflow::Hold)).unwrap();
        stop(&near, reason);
        settle(&mut a, &mut b);
        assert_eq!(a.ended, None);
        for _ in 0..4 {
            near.host().advance(secs(1));
            far.host().advance(secs(1));
            settle(&mut a, &mut b);
        }
        while stuck.try_recv().unwrap().is_some() {
            b.speak();
        }
        let (sender, receiver) = (a.link.stats(), b.link.stats());
        assert_eq!((a.ended, sender.sent + sender.stranded), (Some(reason), 10));
        assert_eq!(receiver.received, sender.sent);
        assert_eq!(b.notices, [Notice::Up, Notice::Gap(Gap::Lost(sender.stranded))]);
    }
}

#[test]
fn a_link_that_is_down_ends_at_once_and_counts_what_it_had() {
    for reason in REASONS {
        let [(near, mut a), _far] = with_ten_queued();
        a.link.handle_cut();
        stop(&near, reason);
        a.speak();
        assert_eq!((a.ended, a.link.stats().stranded), (Some(reason), 10));
    }
}

fn on_tokio(
    tag: &'static str,
) -> (tagbus_tokio::Bus, Link<tagbus_tokio::Tokio<Event>, &'static str>) {
    let bus = tagbus_tokio::Bus::new(Limits::default());
    let link = Link::new(bus.scope("link").unwrap(), tag, Options::DEFAULT).unwrap();
    (bus, link)
}

#[tokio::test(start_paused = true)]
async fn either_way_of_running_gets_the_last_events_through_and_reads_them() {
    for (buffer, sender_is_embedded, receiver_is_embedded) in
        [7, 4096].into_iter().flat_map(|len| [(len, false, true), (len, true, false)])
    {
        let ((near, a), (_far, b)) = (on_tokio("nothing"), on_tokio("x"));
        let run = async |mut link: Link<_, _>, stream, is_embedded| {
            let stream = BufWriter::new(stream);
            let has_ended = if is_embedded {
                let (reader, writer) = split(stream);
                let stopped =
                    link.run_split(FromTokio::new(reader), FromTokio::new(writer), |_| ());
                matches!(stopped.await, Stopped::Ended(Ended::Shutdown))
            } else {
                matches!(
                    link::run(&mut link, stream, |_| ()).await,
                    Stopped::Ended(Ended::Shutdown)
                )
            };
            (has_ended, link.stats().received)
        };
        let (up, down) = duplex(buffer);
        let publish = async {
            sleep(millis(100)).await;
            (0..10).for_each(|_| _ = near.publish(Event::new("x", vec![1; 80])));
            near.shutdown();
        };
        let ends = tokio::join!(
            run(a, up, sender_is_embedded),
            run(b, down, receiver_is_embedded),
            publish
        );
        assert_eq!(ends, ((true, 0), (false, 10), ()), "{buffer} bytes, {sender_is_embedded}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_has_fallen_silent_is_given_three_heartbeats() {
    let ((near, mut a), (_far, mut b)) = (on_tokio("nothing"), on_tokio("x"));
    let (up, down) = duplex(4096);
    let mut silent = pin!(link::run(&mut b, down, |_| ()));
    let shut_down = async {
        _ = tokio::time::timeout(millis(100), &mut silent).await;
        (0..10).for_each(|_| _ = near.publish(Event::new("x", vec![])));
        near.shutdown();
        Instant::now()
    };
    let (stopped, start) = tokio::join!(link::run(&mut a, up, |_| ()), shut_down);
    assert!(matches!(stopped, Stopped::Ended(Ended::Shutdown)) && start.elapsed().as_secs() == 3);
    assert_eq!((a.stats().sent, a.stats().stranded), (4, 6));
}

#[test]
fn a_peer_that_keeps_taking_events_is_waited_for_however_long_it_takes() {
    let [(near, mut a), (_far, mut b)] = with_ten_queued();
    near.shutdown();
    while a.ended.is_none() {
        crate::wired::exchange(&mut a, &mut b, || true);
        near.host().advance(secs(1));
    }
    assert_eq!((a.link.stats().sent, a.link.stats().stranded), (10, 0));
}

#[test]
fn a_peer_that_restarts_meanwhile_does_not_change_the_reason() {
    let ([(near, mut a), _], [_, (far, mut restarted)]) = (with_ten_queued(), with_ten_queued());
    near.shutdown();
    restarted.link =
        Link::new(far.scope("again").unwrap(), Pattern::ALL, Options::DEFAULT).unwrap();
    settle(&mut a, &mut restarted);
    assert_eq!(a.ended, Some(Ended::Shutdown));
}

#[test]
fn what_overflows_is_counted_while_the_queue_is_still_there() {
    let [(near, a), _] = with_ten_queued();
    (0..1020).for_each(|_| _ = near.publish(Event::new("x", vec![])));
    assert_eq!(a.link.stats().overflowed, 6);
}
