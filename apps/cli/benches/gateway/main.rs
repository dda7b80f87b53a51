//! The gateway beside rest_tornado, both on one real master whose publisher is the daemon.
//!
//! `cargo bench --bench gateway -- [3006.29 | 3008.4]`

mod events;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/salt/lab.rs"]
mod lab;
#[path = "../../tests/rig/mod.rs"]
mod rig;
mod waits;

use std::time::{Duration, Instant};

use serde_json::json;

use self::lab::Lab;
use self::rig::http::Client;
use self::rig::{Gateway, Process, free_port, until};

const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_secs(1);

/// One of the two, and a user who has logged in to it.
struct Server {
    process: Process,
    token: String,
    user: Client,
}

impl Server {
    fn new(process: Process, port: u16) -> Self {
        until("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let login = json!({"username": "alice", "password": "sesame", "eauth": "sharedsecret"});
        let login = Client::new(port).post("/login", login).json();
        let token = login["return"][0]["token"].as_str().unwrap().to_owned();
        Self { process, user: Client::new(port).with_token(&token), token }
    }

    fn gateway(lab: &Lab) -> Self {
        let Gateway { process, stranger, .. } =
            Gateway::start(&mut lab.command(&["tagbus", "gateway", "--listen", "0"]));
        Self::new(process, stranger.port)
    }

    /// The CPU time for each unit of work, in µs. `work` says how many units it has done.
    fn cost(&self, mut work: impl FnMut() -> usize) -> f64 {
        let (start, before, mut units) = (Instant::now(), self.process.group_cpu_time(), 0);
        while start.elapsed() < ROUND_TIME {
            units += work();
        }
        (self.process.group_cpu_time() - before).as_secs_f64() * 1e6 / units as f64
    }
}

/// In turns, so that a noisy spell falls on both.
fn compare(name: &str, servers: &[Server; 2], cost: impl Fn(&Server) -> f64) {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.each_ref().map(&cost)).collect();
    let [ours, salts] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()));
    println!("| {name} | {ours:.2} | {salts:.0} | {:.0}x |", salts / ours);
}

fn median(mut costs: Vec<f64>) -> f64 {
    costs.sort_by(f64::total_cmp);
    costs[costs.len() / 2]
}

fn main() {
    let release =
        std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or("3006.29".into());
    tagbus_service::process::raise_file_limit();
    let port = free_port();
    let settings = json!({
        "rest_tornado": {"port": port, "address": "127.0.0.1", "disable_ssl": true},
        "sharedsecret": "sesame",
        "external_auth": {"sharedsecret": {"alice": [".*"]}},
    });
    let mut lab = Lab::new(release.leak(), settings);
    let _daemon = lab.start_daemon(&lab.set_up(), &[]);
    lab.start_all();
    waits::memory(&lab, Server::new(lab.start(&["salt-api"]), port));
    waits::cost_per_event(&lab);

    until("salt-api has gone", || std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
    let servers = [Server::gateway(&lab), Server::new(lab.start(&["salt-api"]), port)];

    println!(
        "\n| CPU time for | gateway, µs | rest_tornado, µs | ratio |\n{}|",
        "| --- ".repeat(4)
    );
    events::compare_all(&lab, &servers);
    let ping = json!({"client": "local", "tgt": "web-1", "fun": "test.ping"});
    for (name, path, body) in
        [("`POST /hook`", "/hook", json!({"a": 1})), ("`POST /`, a `test.ping`", "/", ping)]
    {
        compare(name, &servers, |server| {
            server.cost(|| {
                let reply = server.user.post(path, body.clone()).json();
                assert!(reply["success"] == true || reply["return"][0]["web-1"] == true, "{reply}");
                1
            })
        });
    }
}
