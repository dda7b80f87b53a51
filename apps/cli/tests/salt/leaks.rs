//! A master whose external pillar leaks, and a minion whose schedules do.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};
use tagbus_service::salt_processes::census::Census;

use crate::lab::{FILES, Lab};
use crate::rig::{Process, until};

/// Twice what the leaks take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// `db-1` leaks by itself, and the master with each job of `web-1`'s.
pub struct Leaks {
    pub lab: Lab,
    /// The master's, and the minion's.
    pub daemons: Vec<Process>,
    pub jobs: usize,
    pub failed_jobs: usize,
    pub restarts: usize,
}

impl Leaks {
    pub fn new(release: &'static str, pillar_mebibytes: u32, period_s: u32) -> Self {
        let lab = Lab::new(
            release,
            json!({"module_dirs": [format!("{FILES}/extensions")], "ext_pillar": [{"leaky": pillar_mebibytes}]}),
        );
        let schedule = (0..10).map(|it| {
            (format!("chore-{it}"), json!({"function": "leaky.keep", "seconds": period_s}))
        });
        lab.include(
            "db-1",
            json!({"multiprocessing": false, "schedule": Value::from_iter(schedule)}),
        );
        Self { lab, daemons: Vec::new(), jobs: 0, failed_jobs: 0, restarts: 0 }
    }

    /// The daemons run as their units would. From 3008, the master's is its publisher.
    pub fn start_with_daemons(&mut self) {
        self.limit(None);
        let (is_publisher, lab) = (self.lab.release.starts_with("3008"), &mut self.lab);
        let flags = ["--attach", "--config", "master.toml"];
        let units = [
            lab.set_up_with("tagbus", &flags[usize::from(is_publisher)..]),
            lab.set_up_with(
                "tagbus-minion",
                &["--attach", "-c", "db-1", "--config", "minion.toml"],
            ),
        ];
        self.daemons = units
            .iter()
            .map(|unit| lab.start(&Vec::from_iter(unit.iter().map(String::as_str))))
            .collect();
        lab.start_all();
        self.daemons.iter().for_each(|daemon| daemon.await_stderr("listening"));
    }

    /// Sets the limits of a worker and of the minion, in bytes.
    pub fn limit(&self, limits: Option<[u64; 2]>) {
        let tables = limits.map_or_else(Default::default, |[worker, minion]| {
            [
                format!("[[process]]\nname = 'MWorker'\nmax_memory = {worker}\nrecycle = true"),
                format!(
                    "[[process]]\nname = 'Minion'\nmax_memory = {minion}\nrestart = 'touch restart'"
                ),
            ]
        });
        let rule = "[[reaction]]\nname = 'alert'\non = 'tagbus/process/*/growing'\nfire = 'alert'\ndata = '{{ data }}'";
        for (file, table) in ["master.toml", "minion.toml"].into_iter().zip(tables) {
            fs::write(self.lab.path(file), format!("{rule}\n{table}")).unwrap();
        }
        self.daemons.iter().for_each(|daemon| daemon.signal(Signal::HUP));
    }

    /// Runs a job, which compiles the pillar or not, and stands in for systemd.
    pub fn work(&mut self, compiles: bool) {
        let words: &[&str] = if compiles { &["pillar.items"] } else { &["test.ping"] };
        let job = self.lab.run(&[&["tagbus", "run", "web-1", "-t", "30"], words].concat());
        (self.jobs, self.failed_jobs) =
            (self.jobs + 1, self.failed_jobs + usize::from(job.code != 0));
        self.restart_if_asked();
    }

    fn restart_if_asked(&mut self) {
        if fs::remove_file(self.lab.path("restart")).is_ok() {
            self.lab.minions[0].kill();
            (self.lab.minions[0], self.restarts) =
                (self.lab.start_minion("db-1"), self.restarts + 1);
        }
    }

    /// What the largest worker and the minion have resident.
    pub fn sizes(&self) -> [u64; 2] {
        [("master", "MWorker"), ("db-1", "Minion")].map(|(name, role)| {
            let members = Census::new(&self.lab.path(name).join("sock")).take();
            members.iter().filter(|it| it.name == role).map(|it| it.resident).max().unwrap_or(0)
        })
    }

    pub fn recycled_workers(&self) -> usize {
        self.daemons[0].stderr().matches("MWorker is being replaced").count()
    }

    /// About one compile a second, among pings that spread them over the workers.
    fn work_until(&mut self, what: &str, mut is_so: impl FnMut(&Self) -> bool) {
        let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(7));
        while !is_so(self) {
            let round = Instant::now();
            assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}: {:?}", self.sizes());
            self.work(true);
            if random.u8(..4) == 0 {
                self.work(false);
            }
            std::thread::sleep(Duration::from_secs(1).saturating_sub(round.elapsed()));
        }
    }
}

fn check(release: &'static str) {
    let mut leaks = Leaks::new(release, 3, 3);
    leaks.start_with_daemons();
    let alerts = ["master", "db-1"]
        .map(|bus| leaks.lab.start(&["tagbus", "listen", "-c", bus, "alert", "--json"]));
    check_the_minions_bus(&leaks.lab);

    leaks.work_until("both leaks are reported", |_| {
        alerts.iter().all(|it| it.stdout().ends_with('\n'))
    });
    let [worker, minion] = alerts
        .each_ref()
        .map(|it| it.stdout().lines().next().unwrap().parse::<Value>().unwrap()["data"].take());
    println!("{worker}\n{minion}");
    assert_eq!([&worker["name"], &minion["name"]], ["MWorker", "Minion"]);
    assert!(
        worker["grew_with"].as_array().unwrap().iter().any(|it| it["kind"] == "pillar"),
        "{worker}"
    );
    let suspect = &minion["grew_with"][0];
    assert_eq!([&suspect["name"], &suspect["schedules"][9]], ["leaky.keep", "chore-9"], "{minion}");
    check_stats(&leaks.lab);

    let limits = leaks.sizes().map(|size| size + (80 << 20));
    leaks.limit(Some(limits));
    leaks.work_until("both have been replaced", |leaks| {
        let sizes = leaks.sizes();
        assert!(
            sizes[0] <= limits[0] && sizes[1] <= limits[1],
            "{sizes:?} with the limits {limits:?}"
        );
        leaks.recycled_workers() >= 2 && leaks.restarts >= 1
    });
    // It still leaks and runs its schedules, so it can be slow, and can reach its limit again.
    until("the restarted minion answers", || {
        leaks.restart_if_asked();
        leaks.lab.run(&["tagbus", "run", "db-1", "test.ping", "-t", "10"]).code == 0
    });
    assert_eq!(leaks.failed_jobs, 0, "of {}", leaks.jobs);
    // Each leak is told of once, and no other process has been mistaken for one.
    assert_eq!(
        Vec::from_iter(
            leaks.daemons.iter().map(|it| it.stderr().matches("is growing steadily").count())
        ),
        [1, 1]
    );
}

fn check_the_minions_bus(lab: &Lab) {
    let on_minion =
        |words: &[&str]| lab.run(&[&["tagbus"], words, &["-c", "db-1/minion"]].concat());
    let waited =
        on_minion(&["wait", "__schedule_return", "--where", "fun=leaky.keep", "--json"]).expect(0);
    assert!(waited.last_json()["data"]["schedule"].as_str().unwrap().starts_with("chore-"));
    lab.run(&["tagbus", "record", "minion.bin", "--count", "2", "--sock-dir", "db-1/sock"])
        .expect(0);
    assert_eq!(
        lab.run(&["tagbus", "listen", "--from", "minion.bin", "--json"]).expect(0).json().len(),
        2
    );
    on_minion(&["run", "*", "test.ping"]).expect(2).saying("it is a minion's");
}

fn check_stats(lab: &Lab) {
    let stats = |bus| {
        lab.run(&["tagbus", "stats", "--json", "--sample", "10ms", "-c", bus]).expect(0).last_json()
            ["processes"]
            .take()
    };
    let named = |all: &Value, name: &str| {
        Vec::from_iter(all.as_array().unwrap().iter().filter(|it| it["name"] == name).cloned())
    };
    let workers = named(&stats("master"), "MWorker");
    assert!(
        workers.len() >= 3 && workers.iter().any(|it| it["growth_bytes"].as_i64() > Some(32 << 20)),
        "{workers:?}"
    );
    // No daemon watches this one, and it is not mistaken for its neighbour.
    let minions = ["web-1", "db-1"].map(|bus| named(&stats(bus), "Minion"));
    assert_eq!(
        minions.each_ref().map(|it| Vec::from_iter(it.iter().map(|it| it["pid"].clone()))),
        [1, 0].map(|it| [json!(lab.minions[it].id())])
    );

    fs::write(lab.path("gateway.toml"), "").unwrap();
    let gateway = crate::api::start_gateway(lab);
    let series = format!(
        "tagbus_salt_process_resident_bytes{{name=\"MWorker\",pid=\"{}\"}} ",
        workers[0]["pid"]
    );
    until("the metrics have the worker", || gateway.admin.get("/metrics").text().contains(&series));
}

#[test]
fn both_are_named_and_held_on_3006_29() {
    check("3006.29");
}

#[test]
fn both_are_named_and_held_on_3008_4() {
    check("3008.4");
}
