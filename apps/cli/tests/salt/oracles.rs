//! Masters' configs against `salt.config`, and cron lines against croniter.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use tagbus_reactor::Times;
use tagbus_salt::internal::MasterConfig;

use crate::lab::Lab;

/// Each is tried as the main file, and as an included one.
const CONFIGS: &[&str] = &[
    "",
    "# nothing\n",
    "---\nret_port: 1\n...\n",
    "\u{feff}ret_port: 1\r\n\r\nuser: salt\r\n",
    "ret_port: 1\ruser: salt\r",
    "sock_dir: '/run/x'# note",
    "sock_dir: \"/run/x\"   # note",
    "sock_dir: /run/x/\nroot_dir: /r",
    "sock_dir: /r/sock\nroot_dir: /r/",
    "sock_dir: run\nroot_dir: /r\ncachedir: cache",
    "sock_dir: /a/directory/whose/path/is/much/longer/than/the/caches",
    "cachedir: /c",
    "ext_job_cache: False",
    "ext_job_cache:",
    "ext_job_cache: redis",
    "a: &a {ret_port: 1}\nb: &b {user: salt}\n<<: [*a, *b]",
    "a: &a {ret_port: 1}\nb: &b {ret_port: 2}\n<<: [*a, *b]",
    "a: &a {ret_port: 1, user: a}\n<<: *a\nuser: b",
    "ret_port: 1\nret_port: 2",
    "ret_port: 1\nbroken: [",
    "ret_port: 1\n\tuser: salt",
    "ret_port: 1\n  user: salt",
    "ret_port: 1\nuser: *nobody",
    "ret_port: 1\n---\nuser: salt",
    "ret_port:1",
    "- ret_port: 1",
    "ret_port: '1'\ntimeout: 2.5",
    "ret_port: 010\ntimeout: 1:30",
    "ret_port: !!int 7\nuser: !!str 007",
    "ret_port: 1\nfile_roots: {base: [\n/srv/a,\n/srv/b\n]}",
    "ret_port: 1\nnote: 'one\ntwo'",
    "ret_port:\t1\t# after tabs",
    "user: >-\n  salt\n",
    "order_masters: yes\nipc_mode: tcp\ntcp_master_pub_port: 9",
    "order_masters: 'False'\ntransport: tcp",
    "Ret_Port: 1",
];

fn ask(lab: &Lab, script: &str, questions: Value) -> Vec<Value> {
    std::fs::write(lab.path("questions.json"), questions.to_string()).unwrap();
    lab.script(script, &["questions.json"]).finish().expect(0).json()
}

pub fn check_configs(release: &'static str) {
    let lab = Lab::new(release, json!({}));
    let cases = Vec::from_iter(
        CONFIGS.iter().flat_map(|text| ["master", "master.d/a.conf"].map(|file| (file, text))),
    );
    let dirs = Vec::from_iter(cases.iter().enumerate().map(|(number, (file, text))| {
        let dir = lab.path(&number.to_string());
        std::fs::create_dir_all(dir.join("master.d")).unwrap();
        std::fs::write(dir.join("master"), "user: main").unwrap();
        std::fs::write(dir.join(file), text).unwrap();
        dir
    }));
    let answers = ask(&lab, "read_configs.py", json!(dirs));
    assert_eq!(answers.len(), dirs.len());
    let differences = cases.iter().zip(&dirs).zip(answers).filter_map(|((case, dir), salts)| {
        let plain = |path: &std::path::Path| std::path::PathBuf::from_iter(path.components());
        let ours = MasterConfig::find(Some(dir)).ok().map(|it| {
            json!([
                plain(&it.sock_dir),
                plain(&it.cache_dir),
                it.request_address.port(),
                it.user,
                it.timeout.as_secs_f64(),
                it.ext_job_cache,
                it.has_syndics(),
                it.transport,
                it.tcp_ports.map(|ports| ports.0),
            ])
        });
        (json!(ours) != salts).then(|| format!("{case:?}: {} and not {salts}\n", json!(ours)))
    });
    assert_eq!(String::from_iter(differences), "");
}

fn cron_field(random: &mut fastrand::Rng, (first, last): (u8, u8)) -> String {
    let [low, high] = [(); 2].map(|()| random.u8(first..=last));
    let step = random.u8(1..=last / 2);
    match random.u8(..10) {
        0 => low.to_string(),
        1 => format!("{low},{high}"),
        // Croniter reads `5-5` as every value, and we do not.
        2 | 3 if low == high => low.to_string(),
        2 => format!("{low}-{high}"),
        3 => format!("{low}-{high}/{step}"),
        4 => format!("{low}/{step}"),
        5 => format!("*/{step}"),
        _ => "*".into(),
    }
}

#[test]
fn cron_lines_run_when_croniter_says() {
    let chosen = [
        "0 3 * * L5",
        "0 22-2 * * *",
        "0 0 * * 1/2",
        "0 0 L * *",
        "0 0 25-L * *",
        "0 0 15W * *",
        "0 0 * * FRI#3",
        "0 0 * * 1-5#2",
        "0 0 * NOV-feb sat-MON",
        "0 0 1 * mon",
        "0 0 ? * 7",
        "0 0 * * 0-7",
        "0 0 * * 5-7",
        "@midnight",
        "@weekly",
        "@annually",
        "60 * * * *",
        "0 0 0 * *",
        "*/0 * * * *",
        "0 0 30 2 *",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let ranges = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 7)];
    let made = (0..1000).map(|_| ranges.map(|range| cron_field(&mut random, range)).join(" "));
    let lines = Vec::from_iter(chosen.map(String::from).into_iter().chain(made));
    let answers = ask(&Lab::new("3008.4", json!({})), "read_cron_lines.py", json!(lines));
    assert_eq!(answers.len(), lines.len());
    let differences = lines.iter().zip(answers).filter_map(|(line, salts)| {
        let ours = json!(Times::parse(line, Some("UTC")).ok().map(|times| {
            let start = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
            let runs = std::iter::successors(times.after(start), |&time| {
                times.after(time + Duration::from_secs(40_000))
            });
            Vec::from_iter(
                runs.take(20).map(|time| time.duration_since(UNIX_EPOCH).unwrap().as_secs()),
            )
        }));
        (ours != salts).then(|| format!("{line}: {ours} and not {salts}\n"))
    });
    assert_eq!(String::from_iter(differences), "");
}
