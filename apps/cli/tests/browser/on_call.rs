//! From an alert to its cause, on a real master.

use serde_json::{Value, json};

use crate::driver::{Browser, ENTER, TAB};
use crate::lab::Lab;
use crate::rig::{Gateway, until};

#[test]
fn a_failed_job_leads_to_its_minion_and_its_output() {
    let users = json!({"sharedsecret": "sesame", "external_auth": {"sharedsecret": {"alice": [".*", "@runner"]}}});
    let mut lab = Lab::new("3008.4", users);
    std::fs::write(lab.path("tagbus.toml"), "[[process]]\nname = 'MWorker'\nmax_memory = '300MiB'\n[gateway]\nlisten = 0\njob_timeout = '20s'").unwrap();
    let unit = lab.set_up_with("tagbus", &["--config", "tagbus.toml"]);
    let gateway =
        Gateway::start(&mut lab.command(&Vec::from_iter(unit.iter().map(String::as_str))));
    lab.start_all();
    let run = |words: &[&str]| {
        lab.run(&[&["tagbus", "run", "--json"], words].concat()).last_json()["jid"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    run(&["-L", "web-1,db-2", "test.version"]);
    run(&["*", "test.ping"]);
    let jid = run(&[
        "*",
        "cmd.run",
        "python_shell=True",
        "template=jinja",
        "echo checking; test {{ grains.id }} = db-1",
    ]);
    let states = run(&["web-1", "state.apply", "mixed"]);

    // A colleague's link leads through the sign-in.
    let browser = Browser::open(&format!("{}/ui#view=job&jid={jid}", gateway.url()));
    browser.type_in("[name=username]", "alice");
    browser.type_in("[name=eauth]", "sharedsecret");
    browser.type_in("[name=password]", &format!("wrong{ENTER}"));
    browser.await_text("#notice", "does not accept");
    browser.screenshot("sign-in");
    browser.type_in("[name=password]", &format!("sesame{ENTER}"));
    browser.await_text("#minions tbody", "failed\tweb-1\nsucceeded\tdb-1");
    browser.screenshot("job");
    assert_eq!(browser.evaluate("document.cookie"), "");
    browser.click("#minions a");
    browser.await_text("#output", "checking");
    browser.click("#output-links a:last-child");
    browser.await_text("#output", "\"retcode\": 1");

    browser.go("view=jobs");
    browser.await_text("#jobs", "no answer\ttest.version\tno answer: db-2\t1 / 2");
    let verdicts = || {
        browser.evaluate("[...document.querySelectorAll('#jobs td:first-child')].slice(0, 4).map((it) => it.innerText)")
    };
    assert_eq!(verdicts(), json!(["failed", "failed", "succeeded", "no answer"]));
    browser.command("refresh", json!({}));
    until("a reload gives the same verdicts", || {
        verdicts() == json!(["failed", "failed", "succeeded", "no answer"])
    });
    browser.await_text("#state", "live");
    browser.screenshot("jobs");

    until("Tab reaches the failed minion", || {
        browser.press(TAB);
        browser.evaluate("document.activeElement.innerText") == "web-1"
    });
    browser.press(ENTER);
    browser.await_text("#output", "      Result: False\n     Comment: the disk is full");
    assert_eq!(
        browser.evaluate("location.hash"),
        format!("#view=return&jid={states}&minion=web-1")
    );
    browser.screenshot("return");

    browser.go("view=memory");
    browser.await_text("#roles", "limit 300 MiB");
    browser.await_text("#holders", "MWorker");
    assert!(
        browser.evaluate("document.querySelector('#roles polyline').points.length").as_u64()
            > Some(10)
    );
    browser.screenshot("memory");

    browser.be_a_phone_at_night();
    for (view, selector, text) in [
        ("jobs", "#jobs", "db-2"),
        ("memory", "#processes", "MWorker"),
        ("events", "#events", "salt/job/"),
    ] {
        browser.go(&format!("view={view}"));
        browser.await_text(selector, text);
        let overflowing = "[...document.querySelectorAll('main .bad, main td')].filter((it) => it.getBoundingClientRect().right > 390).length";
        assert_eq!(
            [
                browser.evaluate(overflowing),
                browser.evaluate("document.documentElement.scrollWidth")
            ],
            [0, 390]
        );
        browser.screenshot(&format!("phone-{view}"));
    }
    assert_eq!(
        browser.evaluate("getComputedStyle(document.body).backgroundColor"),
        "rgb(17, 20, 24)"
    );

    browser.click("#sign-out");
    browser.click("[name=username]");
    assert_eq!(
        [
            browser.evaluate("document.querySelectorAll('tbody tr').length"),
            browser.evaluate("location.hash")
        ],
        [json!(0), json!("")]
    );
    assert_eq!(browser.errors(), [Value::Null; 0]);
}
