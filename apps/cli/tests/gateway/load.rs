//! Large events, and clients that take much room.

use serde_json::json;

use crate::rig::filler;
use crate::start;

const MIB: usize = 1 << 20;

#[test]
fn waits_and_streams_share_one_rendering_of_an_event() {
    let (daemon, gateway) = start("");
    let mut streams = Vec::from_iter((0..5).map(|_| gateway.admin.events("/events")));
    let waits = Vec::from_iter((0..40).map(|_| gateway.admin.start("GET", "/wait?tag=a", b"")));
    gateway.await_used("waits", 40);
    daemon.writer().send_all([filler("a", 0, 10 * MIB)]);
    let replies = Vec::from_iter(waits.into_iter().map(|wait| wait.reply().expect(200)));
    assert!(gateway.stats()["pools"]["buffer_bytes"]["peak"].as_u64() < Some(11 << 20));
    let mut texts = replies.into_iter().map(|mut reply| reply.text());
    let first = texts.next().unwrap();
    assert!(first.len() > 10 * MIB && texts.all(|text| text == first));
    assert!(streams.iter_mut().all(|it| it.event().field("data") == Some(first.trim_end())));
    drop(streams);
    gateway.await_idle();
}

#[test]
fn an_event_whose_text_would_not_fit_is_given_up_within_the_budgets() {
    let (daemon, gateway) = start("budget = '32MiB'\nbuffers = '8MiB'");
    let mut stream = gateway.admin.events("/events");
    let waits = ["application/json", "application/x-yaml"]
        .map(|it| gateway.admin.with("Accept", it).start("GET", "/wait?tag=a", b""));
    gateway.await_used("waits", 2);
    let (mut writer, before) = (daemon.writer(), gateway.process.peak_anonymous_memory());
    writer.send("a", json!({"pad": "\u{1}".repeat(12 * MIB)}));
    writer.send("b", json!({}));
    waits.into_iter().for_each(|wait| wait.reply().refused(503, "raise `buffers`"));
    assert_eq!([(); 2].map(|()| stream.event().tag()), ["tagbus/lost", "b"]);
    let growth = gateway.process.peak_anonymous_memory().saturating_sub(before);
    assert!(growth < 40 * MIB, "{growth}");
}

#[test]
fn unfinished_uploads_leave_room_for_a_streams_events() {
    let (daemon, gateway) = start("buffers = '8MiB'\nmax_body = '1MiB'");
    let request =
        gateway.admin.with("Content-Type", "text/plain").request("POST", "/hook", &[b' '; MIB]);
    let mut uploads = Vec::new();
    crate::rig::until("they have their room", || {
        uploads.push(gateway.admin.connect().send(&request[..request.len() - 1]));

        gateway.admin.connect().send(&request).reply().status == 503
    });
    let mut stream = gateway.admin.events("/events?tag=a");
    daemon.writer().send_all([filler("a", 0, 3 * MIB)]);
    assert_eq!(stream.event().tag(), "a");
}
