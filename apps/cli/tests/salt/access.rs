//! What each route shows `carol`, who may only ping `web-1`.

use serde_json::json;

use crate::lab::Lab;
use crate::rig::http::Client;
use crate::rig::{Gateway, TOKEN};

const SECRET: &str = "the-database-password";

pub fn check(lab: &Lab) {
    for follows_acl in [false, true] {
        std::fs::write(lab.path("narrow.toml"), format!("events_follow_acl = {follows_acl}"))
            .unwrap();
        let mut command =
            lab.command(&["tagbus", "gateway", "--listen", "0", "--config", "narrow.toml"]);
        let gateway = Gateway::start(command.env("TAGBUS_TOKEN", TOKEN));
        let mut witness = gateway.admin.events("/events?tag=salt/job/*/ret/*");
        let mut run = |minion, function: &[&str]| {
            let job = lab
                .run(&[&["tagbus", "run", "--json", minion], function].concat())
                .expect(0)
                .last_json();
            let jid = job["jid"].as_str().unwrap().to_owned();
            let id = std::iter::repeat_with(|| witness.event())
                .find(|it| it.tag().contains(&jid))
                .unwrap();
            (jid, id.field("id").unwrap().split('-').next().unwrap().to_owned())
        };

        let (earlier, epoch) = run("db-1", &["test.echo", SECRET]);
        let token = gateway.log_in("carol");
        let mut socket = gateway.stranger.websocket(&token);
        let later = run("db-1", &["test.echo", "said-later"]).0;
        let own = run("web-1", &["test.ping"]).0;

        let (carol, jobs) = (gateway.stranger.with_token(&token), [&*earlier, &later]);
        let mut shown = replies(&carol, &epoch, jobs, &own);
        while !shown.ends_with("all\n") {
            let message = socket.message().unwrap().to_string();
            shown += &message;
            shown += if message.contains(&format!("{own}/ret")) { "all\n" } else { "" };
        }
        assert_eq!(
            [shown.contains(SECRET), shown.contains("said-later")],
            [false, !follows_acl],
            "{shown}"
        );

        let alice = gateway.stranger.with_token(&gateway.log_in("alice"));
        assert!(
            replies(&alice, &epoch, jobs, &own).contains(SECRET),
            "her runners could read it anyway"
        );
    }
}

/// All that the routes say, up to the return of the job `last`.
fn replies(user: &Client, epoch: &str, jobs: [&str; 2], last: &str) -> String {
    let mut shown = String::new();
    for path in [format!("/events?after={epoch}-0"), "/events?after=1-0".into(), "/ui/feed".into()]
    {
        let mut stream = user.get(&path).expect(200);
        loop {
            let data = stream.block().unwrap().field("data").unwrap_or_default().to_owned();
            shown += &data;
            if data.contains(&format!("{last}/ret")) {
                break;
            }
        }
    }
    let of_jobs = jobs.iter().flat_map(|jid| {
        [
            format!("/gather?jid={jid}&timeout=200ms"),
            format!("/jobs/{jid}"),
            format!("/ui/return?jid={jid}&minion=db-1&whole"),
        ]
    });
    for path in of_jobs.chain(
        ["/wait?tag=*&timeout=100ms", "/jobs", "/ui/jobs", "/stats", "/metrics"].map(String::from),
    ) {
        shown += &user.get(&path).text();
    }
    shown.extend(
        (1..20).map(|sequence| user.get(&format!("/ui/event?id={epoch}-{sequence}")).text()),
    );
    let reuse = json!({"client": "local", "tgt": "web-1", "fun": "test.ping", "jid": jobs[0], "timeout": 1, "gather_job_timeout": 1});
    shown + &user.post("/", reuse).text()
}
