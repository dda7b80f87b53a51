//! The status page, in headless Chromium.

mod driver;
#[expect(dead_code, reason = "the tests with Salt use the rest")]
#[path = "../salt/lab.rs"]
mod lab;
mod on_call;
#[path = "../rig/mod.rs"]
mod rig;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::process::Signal;
use serde_json::{Value, json};

use self::driver::{Browser, ENTER};
use self::rig::{Daemon, Gateway, TOKEN, event, filler, free_port, until};

fn signed_in(gateway: &Gateway) -> Browser {
    let browser = Browser::open(&format!("{}/ui", gateway.url()));
    browser.type_in("#by-token input", &format!("{TOKEN}{ENTER}"));
    browser.await_text("#state", "live");
    browser
}

#[test]
fn text_stays_text_and_events_can_be_filtered_paused_and_opened_whole() {
    let daemon = Daemon::start("");
    let gateway = Gateway::on(&daemon, "");
    let (browser, mut writer) = (signed_in(&gateway), daemon.writer());
    let markup = "<img src=x onerror=alert(1)>";
    writer.send(&format!("salt/job/{markup}/new"), json!({"fun": markup, "minions": [markup]}));
    browser.await_text("#jobs", &format!("running\t{markup}\tno answer yet: {markup}\t0 / 1"));
    browser.go("view=events");
    browser.await_text("#events", &format!("salt/job/{markup}/new\t{{\"fun\":\"{markup}\""));
    assert_eq!(browser.evaluate("document.images.length"), 0);

    browser.type_in("#pattern", "app/*");
    browser.await_text("#events-note", "No recent tag matches");
    assert_eq!(browser.evaluate("location.hash"), "#view=events&tag=app%2F*");
    writer.send_all(["other", "app/one"].map(|tag| event(tag, json!({}))));
    browser.await_text("#events", "app/one");
    browser.click("#pause");
    writer.send("app/two", json!({"first": "x".repeat(5000), "last": true}));
    browser.await_text("#events-note", "Held still, with 1 new");
    assert_eq!(browser.rows("#events"), 1);
    browser.click("#pause");
    browser.await_text("#events tbody tr", "app/two");
    browser.screenshot("events");
    browser.click("#events tbody a");
    browser.await_text("#output", "\n  \"last\": true\n");
    assert_eq!(browser.errors(), [Value::Null; 0]);
}

#[test]
fn rows_stay_in_their_places_while_they_are_read() {
    let daemon = Daemon::start("");
    let gateway = Gateway::on(&daemon, "");
    let (browser, mut writer) = (signed_in(&gateway), daemon.writer());
    writer.send("salt/job/1/new", json!({"fun": "first", "minions": ["a"]}));
    browser.point_at("#jobs tbody tr");
    writer.send("salt/job/2/new", json!({"fun": "second", "minions": ["a"]}));
    writer.send("salt/job/1/ret/a", json!({"retcode": 1}));
    browser.await_text("#jobs tbody tr", "failed\tfirst");
    browser.await_text("#jobs caption", "Held still");
    browser.point_at("h1");
    browser.await_text("#jobs tbody tr", "second");
}

#[test]
fn it_says_what_it_does_not_know() {
    let mut daemon = Daemon::start(&format!(
        "[nats]\nurl = 'nats://127.0.0.1:{}'\nsite = 'east'\nexport = 'app/*'",
        free_port()
    ));
    let narrow = "[[token]]\nname = 'app'\nsecret = 'app-secret'\nread = ['app/*']";
    let mut gateway = Gateway::on(&daemon, &format!("job_timeout = '20s'\n{narrow}"));
    let browser = signed_in(&gateway);
    browser.click("#alerts a");
    browser.await_text("#bridge", "This is east: not connected");
    browser.screenshot("sites");
    daemon.process.signal(Signal::STOP);
    browser.await_text("#state", "bus down");
    daemon.process.signal(Signal::CONT);
    browser.await_text("#state", "live");

    browser.go("view=jobs");
    daemon.writer().send("salt/job/1/new", json!({"fun": "test.ping", "minions": ["a"]}));
    browser.await_text("#jobs", "no answer yet: a");
    daemon.kill_and_restart();
    browser.await_text("#jobs", "not known: a");
    browser.go("view=events");
    browser.await_text("#events", "Events may be missing here");

    browser.click("#sign-out");
    browser.type_in("#by-token input", &format!("app-secret{ENTER}"));
    browser.await_text("#jobs-note", "No such jobs");
    browser.go("view=events&tag=salt/*");
    browser.await_text("#view-problem", "may read only");
    gateway.stranger.with_token("app-secret").post("/logout", json!({})).expect(200);
    browser.await_text("#notice", "You have been signed out");

    browser.type_in("#by-token input", &format!("{TOKEN}{ENTER}"));
    browser.await_text("#state", "live");
    gateway.process.kill();
    browser.await_text("#state", "cannot be reached; as of 20");
    browser.click("#sign-out");
    browser.await_text("#notice", "You are still signed in");
    assert_eq!(browser.errors(), [Value::Null; 0]);
}

#[test]
fn it_works_in_a_flood_and_does_not_grow() {
    let daemon = Daemon::start("");
    let gateway = Gateway::on(&daemon, "");
    let browser = signed_in(&gateway);
    let mut jid = 0;
    let mut jobs = |count| {
        let (mut writer, minions) =
            (daemon.writer(), Vec::from_iter((0..100).map(|it| format!("minion-{it}"))));
        for _ in 0..count {
            jid += 1;
            writer.send(
                &format!("salt/job/{jid}/new"),
                json!({"fun": "test.ping", "minions": minions}),
            );
            writer.send_all(
                minions.iter().map(|id| filler(&format!("salt/job/{jid}/ret/{id}"), 0, 300)),
            );
        }
        until("the last job has succeeded", || {
            let newest = browser.text("#jobs tbody tr");
            newest.starts_with("succeeded") && newest.ends_with(&format!("\t{jid}"))
        });
        browser.memory()
    };
    let (warm, later) = (jobs(200), jobs(400));
    println!("heap and nodes: {warm:?}, and after 40,000 more events {later:?}");
    assert!(later.0 < warm.0 + 500_000 && later.1 < warm.1 + 100);

    browser.go("view=events");
    let is_flooding = AtomicBool::new(true);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            // It ends by itself too, in case the test fails.
            let events = (0..20_000_000).take_while(|_| is_flooding.load(Relaxed));
            daemon.writer().send_all(events.map(|number| filler("flood", number, 200)));
        });
        browser.await_text("#events", "too fast to show");
        let memory_after = |rows: u64| {
            let dropped = || {
                String::from_iter(
                    browser.text("#events-note").chars().skip(20).filter(char::is_ascii_digit),
                )
            };
            until("rows have been dropped", || dropped().parse().unwrap_or(0) >= rows);
            browser.memory()
        };
        let (warm, later) = (memory_after(400), memory_after(1600));
        println!("heap and nodes in a flood: {warm:?}, and then {later:?}");
        assert!(later.0 < warm.0 + 500_000 && browser.rows("#events") == 200);
        browser.type_in("#pattern", "needle");
        browser.await_text("#events-note", "No recent tag matches");
        daemon.run(&["fire", "needle"]).expect(0);
        browser.await_text("#events", "needle");
        is_flooding.store(false, Relaxed);
    });
    assert_eq!(browser.errors(), [Value::Null; 0]);
}
