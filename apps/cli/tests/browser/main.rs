//! The status page, in headless Chromium.

mod driver;
#[path = "../rig/mod.rs"]
mod rig;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use tagbus_salt::{Decoder, Event};

use self::driver::Browser;
use self::rig::{Daemon, Gateway, SimulatedMaster, TOKEN, event, filler, until};

const ENTER: char = '\u{e007}';

fn signed_in(gateway: &Gateway) -> Browser {
    let browser = Browser::open(&format!("{}/ui", gateway.url()));
    browser.type_in("#by-token input", &format!("{TOKEN}{ENTER}"));
    browser.await_text("#state", "live");
    browser
}

fn recording() -> Vec<Event> {
    let mut bytes =
        bytes::BytesMut::from(&include_bytes!("../../../salt/captures/3008.4.pub.bin")[..]);
    let mut decoder = Decoder::default();
    std::iter::from_fn(|| decoder.decode(&mut bytes).unwrap()).collect()
}

#[test]
fn it_shows_a_masters_events_jobs_pools_and_holders() {
    let daemon =
        Daemon::start("[[worker]]\nname = 'alerts'\ncommand = 'cat'\nmax_memory = '100MiB'");
    let _master = SimulatedMaster::start(&daemon, json!({}));
    let gateway = Gateway::on(&daemon, "salt_config = 'salt'");
    let browser = Browser::open(&format!("{}/ui", gateway.url()));
    browser.type_in("[name=username]", "alice");
    browser.type_in("[name=eauth]", "sharedsecret");
    browser.type_in("[name=password]", &format!("wrong{ENTER}"));
    browser.await_text("#sign-in-problem", "does not accept");
    browser.screenshot("sign-in");
    browser.type_in("[name=password]", &format!("sesame{ENTER}"));
    browser.await_text("#state", "live");
    assert_eq!(browser.evaluate("document.cookie"), "");

    let _waits: Vec<_> =
        (0..12).map(|_| gateway.admin.start("GET", "/wait?tag=never", b"")).collect();
    let _stream = gateway.admin.events("/events");
    let mut writer = daemon.writer();
    let old = "2020-01-01T00:00:00.000000";
    writer.send(
        "salt/job/20200101000000000000/new",
        json!({"fun": "state.apply", "minions": ["db-1", "web-1", "web-2"], "_stamp": old}),
    );
    writer.send("salt/job/20200101000000000000/ret/web-1", json!({"retcode": 0}));
    writer.send("salt/job/20200101000000000000/ret/web-2", json!({"retcode": 2}));
    browser.await_text("#jobs tr", "state.apply\t2 / 3\tweb-2\tmissing: db-1");
    writer.send_all(recording());
    browser.await_text("#jobs", "20261225073016552125\ttest.ping\t3 / 3");
    writer.finish();
    browser.await_text("#holders", "TAGBUS_TOKEN: GET /wait\t12 open");
    browser.await_text("#pools", "12 of ");
    browser.await_text("#pools", "worker alerts memory");
    browser.await_text("#pools", "iB of 100 MiB");
    until("the pools have a past", || {
        browser.evaluate("document.querySelector('polyline').points.length").as_u64() > Some(3)
    });
    browser.type_in("#pattern", "salt/job/2026*");
    browser.await_text("#events tr", "salt/job/2026");
    browser.screenshot("status");
    browser.command("window/rect", json!({"width": 500, "height": 1000}));
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.screenshot("narrow");

    daemon.reload("");
    until("the pool's chart has gone", || {
        browser.evaluate("document.querySelector('#pools').innerText.includes('alerts')") == false
    });

    browser.click("#sign-out");
    browser.click("[name=username]");
    assert_eq!(browser.evaluate("document.querySelectorAll('#events tr, #jobs tr').length"), 0);
    assert_eq!(browser.errors(), [Value::Null; 0]);
}

#[test]
fn text_stays_text_and_it_filters_pauses_and_outlasts_a_restart() {
    let mut daemon = Daemon::start("");
    let gateway = Gateway::on(&daemon, "");
    let (browser, mut writer) = (signed_in(&gateway), daemon.writer());
    let markup = "<img src=x onerror=alert(1)>";
    writer.send(&format!("salt/job/{markup}/new"), json!({"fun": markup, "minions": [markup]}));
    browser.await_text("#events", &format!("salt/job/{markup}/new\t{{\"fun\":\"{markup}\""));
    browser.await_text("#jobs", &format!("{markup}\t{markup}\t0 / 1"));
    assert_eq!(browser.evaluate("document.images.length"), 0);

    browser.type_in("#pattern", "app/*");
    browser.await_text("#no-events", "No recent tag matches");
    writer.send_all(["other", "app/one"].map(|tag| event(tag, json!({}))));
    browser.await_text("#events", "app/one");
    browser.click("#pause");
    writer.send("app/two", json!({}));
    browser.await_text("#pause", "Resume (1 new)");
    assert_eq!(browser.text("#events").lines().count(), 1);
    browser.click("#pause");
    browser.await_text("#events tr", "app/two");

    daemon.process.kill();
    browser.await_text("#state", "bus down");
    daemon.kill_and_restart();
    daemon.writer().send("app/three", json!({}));
    browser.await_text("#events", "app/three");
    browser.await_text("#events", "Events may be missing here");
    browser.await_text("#jobs", "unknown: ");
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
        browser.await_text("#jobs tr", &format!("{jid}\ttest.ping\t100 / 100"));
        browser.devtools("HeapProfiler.collectGarbage");
        let nodes = browser.devtools("Memory.getDOMCounters")["nodes"].as_u64().unwrap();
        (browser.devtools("Runtime.getHeapUsage")["usedSize"].as_f64().unwrap(), nodes)
    };
    let (warm, later) = (jobs(100), jobs(400));
    println!("heap and nodes: {warm:?}, and after 40,000 more events {later:?}");
    assert!(later.0 < warm.0 + 500_000.0 && later.1 < 4000);

    let is_flooding = AtomicBool::new(true);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            // It ends by itself too, in case the test fails.
            let events = (0..20_000_000).take_while(|_| is_flooding.load(Relaxed));
            daemon.writer().send_all(events.map(|number| filler("flood", number, 200)));
        });
        browser.await_text("#events", "too fast to show");
        browser.evaluate("void new PerformanceObserver((list) => list.getEntries().forEach((it) => \
            window.longest = Math.max(window.longest ?? 0, it.duration))).observe({type: 'longtask'})");
        until("the table is full", || {
            browser.evaluate("document.querySelectorAll('#events tr').length") == 200
        });
        browser.screenshot("flood");
        browser.type_in("#pattern", "needle");
        browser.await_text("#events-card", "No recent tag matches");
        daemon.run(&["fire", "needle"]).expect(0);
        browser.await_text("#events", "needle");
        is_flooding.store(false, Relaxed);
    });
    println!("longest task, in ms, if any was over 50: {}", browser.evaluate("window.longest"));
    assert_eq!(browser.errors(), [Value::Null; 0]);
}
