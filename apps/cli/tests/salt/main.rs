//! The daemon and the commands with real Salt, which `.ci/install-salt` installs from PyPI.

mod access;
mod actions;
mod api;
mod arguments;
mod chart;
mod cherrypy;
mod commands;
mod compare;
mod edge;
mod lab;
mod leaks;
mod oracles;
mod package;
#[path = "../rig/mod.rs"]
mod rig;
mod rules;
mod sites;
mod sls;
mod states;
mod tools;
mod verdicts;

use std::os::unix::fs::MetadataExt;

use serde_json::json;
use tagbus_salt::internal::{PUB_SOCKET, PULL_SOCKET};

use self::lab::Lab;
use self::rig::{Daemon, filler, free_port};

/// The way that an operator goes: watch a stock master, and then replace its publisher.
fn adopt(release: &'static str) {
    let mut lab = Lab::new(release, json!({}));
    let permissions = |lab: &Lab| {
        let files = [PUB_SOCKET, PULL_SOCKET].map(|it| lab.sock_dir().join(it).metadata().unwrap());
        files.map(|file| (file.mode(), file.uid(), file.gid()))
    };
    lab.start_all();
    commands::check(&lab);
    let salts_own = permissions(&lab);
    lab.run(&["tagbus", "daemon", "-c", "master"]).expect(2).saying("in use by another publisher");

    let unit = lab.set_up();
    lab.stop_all();
    lab.await_stale_sockets();
    let daemon = lab.start_daemon(&unit, &[]);
    lab.start_all();
    assert_eq!(permissions(&lab), salts_own);
    tools::check(&lab, "before");
    commands::check(&lab);
    let stats = lab.run(&["tagbus", "stats", "--json"]).last_json();
    assert_eq!([&stats["pid"], &stats["bad_frames"], &stats["lost_events"]], [daemon.id(), 0, 0]);

    drop(daemon);
    let _daemon = lab.start_daemon(&unit, &[]);
    if release.starts_with("3006") {
        tools::await_recovery(&lab);
    }
    tools::check(&lab, "after");
}

/// It is eight times the budget, so the reader has to hold the writer back.
fn burst(release: &'static str) {
    let (lab, daemon) =
        (Lab::new(release, json!({})), Daemon::start(&format!("salt_version = '{release}'")));
    let mut reader = lab.script("read_returns.py", &[daemon.dir().to_str().unwrap(), "5000"]);
    reader.await_stdout("listening");
    daemon.stats_when(|stats| stats["readers"] == 1);
    let data = filler("", 0, 200_000).into_payload();
    daemon.writer().send_all(
        (0..5000).map(|it| tagbus_salt::Event::new(format!("salt/job/7/ret/m{it}"), data.clone())),
    );
    assert!(reader.finish().expect(0).stdout.contains("read 5000"));
    assert!(daemon.process.peak_memory() < 160 << 20);
}

macro_rules! releases {
    ($($name:ident: $release:literal,)*) => {$(
        mod $name {
            #[test]
            fn the_daemon_replaces_the_publisher() {
                super::adopt($release);
            }

            #[test]
            fn jobs_get_salts_verdicts_even_behind_a_syndic() {
                super::verdicts::check($release);
            }

            #[test]
            fn a_masters_config_means_what_it_does_to_salt() {
                super::oracles::check_configs($release);
            }

            #[test]
            fn a_burst_of_large_returns_all_reach_salts_reader() {
                super::burst($release);
            }
        }
    )*};
}

releases! {
    salt_3006_25: "3006.25",
    salt_3006_29: "3006.29",
    salt_3007_16: "3007.16",
    salt_3008_4: "3008.4",
}

#[test]
fn ipc_mode_tcp_works_with_either_publisher() {
    let tcp = json!({"ipc_mode": "tcp", "tcp_master_pub_port": free_port(), "tcp_master_pull_port": free_port(),
        "tcp_master_publish_pull": free_port(), "tcp_master_workers": free_port()});
    let mut lab = Lab::new("3007.16", tcp);
    lab.start_master();
    lab.run(&["tagbus", "wait", "x", "--", "tagbus", "fire", "x"]).expect(0);

    // With the wrong framing, the daemon has to give the ports back.
    lab.stop_all();
    let unit = lab.set_up();
    let mut mismatched = lab.start_daemon(&unit[..4], &["--salt-version", "3006.29"]);
    lab.start_master();
    mismatched.finish().expect(2);
    lab.run(&["tagbus", "wait", "x", "--", "tagbus", "fire", "x"]).expect(0);

    lab.stop_all();
    let _daemon = lab.start_daemon(&unit, &[]);
    lab.start_all();
    tools::check(&lab, "tcp");
}

#[test]
fn the_shim_leaves_salts_publisher_running_unless_all_is_well() {
    let lab = Lab::new("3008.4", json!({}));
    let unit = lab.set_up();
    let tcp = json!({"ipc_mode": "tcp", "tcp_master_pull_port": free_port()}).to_string();
    let start = |major, opts| {
        lab.script("try_shim.py", &["master/tagbus/fileserver/tagbus.py", major, opts])
            .finish()
            .expect(0)
    };
    let check = |major, opts, reason| {
        assert_eq!(
            start(major, opts).saying(reason).stdout,
            "started EventPublisher\nstarted Maintenance\n"
        );
    };
    check("3008", "{}", "no daemon answers");
    let mismatched = lab.start_daemon(&unit[..4], &["--salt-version", "3006.29"]);
    check("3008", "{}", "needs --salt-version 3008.4");
    drop(mismatched);

    let _daemon = lab.start_daemon(&unit, &[]);
    check("3009", "{}", "not a release that this shim knows");
    check("3008", r#"{"cluster_id": "c"}"#, "a master cluster");
    assert_eq!(start("3008", "{}").stdout, "started Maintenance\n");
    // Last, since this one stops the daemon.
    check("3008", &tcp, "another ipc_mode");
}

#[test]
fn gateway_on_3006_29() {
    api::check("3006.29");
}

#[test]
fn gateway_on_3008_4() {
    api::check("3008.4");
}
