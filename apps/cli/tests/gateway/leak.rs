//! The abandoned request: what grew Salt's API by 412 MiB in 10,000 calls.

use serde_json::json;

use crate::start_with_master;

fn run(calls: usize) {
    let master = json!({"timeout": 600});
    let (_daemon, _master, gateway) = start_with_master(master, "token_recheck = '1h'");
    let user = gateway.stranger.with_token(&gateway.log_in("alice"));
    let at_rest = gateway.await_idle();
    let call = |calls| gateway.call_minions(&user, calls, "web-1", "web-[19]");
    // Enough to fill the history of events and of jobs.
    call(6000);
    let grown = gateway.assert_no_leak(|| call(calls / 10));
    assert_eq!(gateway.await_idle(), at_rest);
    println!("{calls} calls added {} KiB", grown >> 10);
}

#[test]
fn ten_thousand_calls_leave_nothing_behind() {
    run(10_000);
}

#[test]
#[ignore = "it takes a minute"]
fn a_hundred_thousand_leave_no_more() {
    run(100_000);
}
