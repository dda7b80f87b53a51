#!/usr/bin/env python3
"""Plants concurrency faults in a copy of the tree, one at a time, and expects loom to find each.

usage: planted_faults.py [WORDS]    which tries only the faults that have those words in their names
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    # The start of the name of the race that has to find it.
    race: str
    file: str
    sound: str
    faulty: str


FAULTS = [
    Fault(
        "an earlier deadline does not wake a driver that has an alarm",
        "an_earlier_deadline_is_armed",
        "core/src/bus/locking.rs",
        "&& self.driver.is_some()",
        "&& self.alarm == crate::Instant::NEVER",
    ),
    Fault(
        "a waker is kept although another task has polled since",
        "a_waker_is_replaced",
        "core/src/router/stepped/lifecycle.rs",
        "is_some_and(|known| known.will_wake(waker))",
        "is_some()",
    ),
    Fault(
        "a wake-up that comes before the thread sleeps is forgotten",
        "publish_against_deadline",
        "std-adapter/src/signal.rs",
        "        while !std::mem::take",
        "        *is_raised = false;\n        while !std::mem::take",
    ),
    Fault(
        "a shutdown overtakes an event that was accepted",
        "publish_against_shutdown",
        "core/src/router/stepped/step.rs",
        "Some(event) = self.store.current() {",
        "Some(event) = self.store.current().filter(|_| self.unswept().is_none()) {",
    ),
    Fault(
        "a publisher returns before its event is delivered",
        "two_publishers_share",
        "core/src/bus/locking.rs",
        "Aim::Delivered(after)",
        "Aim::Delivered(before)",
    ),
    Fault(
        "a reader that makes room does not tell the held publisher",
        "a_held_publisher_against",
        "core/src/router/stepped/pressure/gates.rs",
        "self.pressure.has_eased |= has_line && !is_full;",
        "",
    ),
    Fault(
        "room in the store does not wake the first sender",
        "a_permit_against",
        "core/src/router/stepped/pressure/line.rs",
        "&& self.obstacle(self.pressure.store_need()).is_none()",
        "&& false",
    ),
    Fault(
        "a thread that leaves the lock's queue does not wake the next",
        "three_threads",
        "core/src/bus/lock/turnstile.rs",
        "if is_waiting {",
        "if is_waiting && false {",
    ),
    Fault(
        "a member of a log that leaves a waker is not visited",
        "readers_of_a_log",
        "core/src/router/stepped/lifecycle.rs",
        "logs.start_visiting(queue);",
        "_ = (logs, queue);",
    ),
    Fault(
        "a member leaves its log while an event goes round",
        "a_reader_that_leaves_its_log",
        "core/src/router/stepped/patterns.rs",
        "            self.check_delivered()?;\n            self.stop_sharing(queue);",
        "            self.stop_sharing(queue);",
    ),
    Fault(
        "a response whose wait has ended does not look for its reply",
        "a_reply_by_key",
        "core/src/bus/requests/mod.rs",
        "table.remove(self.id)).ok_or(reason)",
        "table.remove(self.id)).and(None).ok_or(reason)",
    ),
    Fault(
        "the driver sleeps on when the clock turns lazy",
        "the_driver_counts",
        "core/src/router/stepped/lazy_clock.rs",
        "self.deadline_floor().min(self.lazy_clock_alarm())",
        "self.deadline_floor()",
    ),
    Fault(
        "a call that is given a slot is not woken",
        "a_caller_against_the_call",
        "core/src/bus/calls/call.rs",
        "wake(aftermath.next_caller.take());",
        "",
    ),
    Fault(
        "a server is not told that its caller has gone",
        "a_server_that_watches",
        "core/src/bus/calls/call.rs",
        "wake(aftermath.watcher.take());",
        "",
    ),
    Fault(
        "a worker that takes no event does not wake the next",
        "a_job_against_a_worker",
        "core/src/bus/worker.rs",
        "wake(handover.next.take());",
        "",
    ),
    Fault(
        "a wait that starts at once leaves a producer asleep",
        "a_producer_against",
        "core/src/bus/at_once.rs",
        "router.has_watcher_to_wake() | ",
        "",
    ),
    Fault(
        "a sweep skips the rest of a scope when its listener has gone",
        "a_scopes_new_deadline",
        "core/src/router/stepped/sweep.rs",
        "Some(_) => Some(scope.0),",
        "Some(_) => self.scope_after(scope.0, root.0),",
    ),
    Fault(
        "the last handle leaves without waking the driver",
        "the_last_handle",
        "core/src/bus/host.rs",
        "driver.wake();",
        "drop(driver);",
    ),
    Fault(
        "a flat router frees a slot, and forgets the task that sleeps there",
        "a_closed_waits_slot",
        "core/src/router/flat/listeners.rs",
        "self.wake_later(id);\n            let listener",
        "let listener",
    ),
    Fault(
        "a new deadline does not wake the driver of a flat router",
        "a_new_deadline_wakes",
        "core/src/bus/locking.rs",
        "} else if is_stuck || state.needs_driver() {",
        "} else if is_stuck {",
    ),
    Fault(
        "the fast path of a publish does not wake a reader",
        "a_batch_against_its_reader",
        "core/src/router/stepped/direct.rs",
        "deferred.wake(listener.waker.take());",
        "",
    ),
    Fault(
        "the fast path of a read keeps another task's waker",
        "a_waker_is_replaced",
        "core/src/router/stepped/parking.rs",
        "= waker {",
        "= waker.filter(|_| self.listeners[id].waker.is_none()) {",
    ),
    Fault(
        "the fast path of a read leaves a held sender asleep",
        "a_held_publisher_against",
        "core/src/bus/at_once.rs",
        "if has_chores {",
        "if has_chores && false {",
    ),
    Fault(
        "a sender that gives up takes its turn with it",
        "a_woken_sender",
        "core/src/router/stepped/pressure/line.rs",
        "Some(queue) => self.review_gate(queue),",
        "Some(_) => {}",
    ),
    Fault(
        "a new sender goes to the front of the line",
        "held_senders_go_in_order",
        "core/src/router/stepped/pressure/line.rs",
        "if self.turn_of(id) <= self.turn_of(first) {",
        "if true {",
    ),
    Fault(
        "a holding reader that leaves does not wake its senders",
        "a_reader_that_leaves_frees",
        "core/src/router/stepped/pressure/line.rs",
        "self.pressure.dismissed.first.is_some()\n            || ",
        "",
    ),
    Fault(
        "a gap overtakes an event that is being delivered",
        "a_gap_against_an_event",
        "core/src/router/stepped/gap.rs",
        "self.check_delivered()?;",
        "",
    ),
    Fault(
        "a new reader gets a retained event twice",
        "a_retained_event_against",
        "core/src/router/stepped/last_values.rs",
        "&& stored.sequence() <= through",
        "",
    ),
    Fault(
        "the end of a group wakes only one worker",
        "a_drain_against_two_workers",
        "core/src/router/stepped/group.rs",
        " || self.listeners[backlog.owner()].state != State::OPEN",
        "",
    ),
    Fault(
        "a server that leaves does not wake its callers",
        "a_call_against_the_end",
        "core/src/router/stepped/serving.rs",
        "self.end_and_wake(call,",
        "self.listeners[call].waker = None;\nself.end_and_wake(call,",
    ),
    Fault(
        "the last call of a drain does not wake the server",
        "a_call_against_a_drain",
        "core/src/router/stepped/calling.rs",
        "self.take_waker_of_server(key.endpoint(), &mut aftermath.server);",
        "",
    ),
]


def passes(tree: Path, race: str = "") -> bool:
    command = ["cargo", "test", "--locked", "-q", "-p", "tagbus-std", "--test", "loom"]
    env = os.environ | {"RUSTFLAGS": "--cfg loom", "CARGO_TARGET_DIR": str(tree / "target")}
    built = subprocess.run(
        [*command, "--no-run"], check=False, cwd=tree, env=env, capture_output=True, text=True
    )
    if built.returncode != 0:
        sys.exit(f"the models do not build:\n{built.stderr}")
    # A model that fails can hang while it unwinds, so its first panic is enough.
    run = ["timeout", "300", *command, "--", "--nocapture", race]
    with subprocess.Popen(
        run, cwd=tree, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as tests:
        if any("panicked" in line for line in tests.stderr or []):
            tests.terminate()
            return False
    if tests.returncode != 0:
        sys.exit(f"the models ended with status {tests.returncode}, and without a panic")
    return True


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) / "tree"
        shutil.copytree(
            Path(__file__).parent.parent, tree, ignore=shutil.ignore_patterns("target", ".git")
        )
        if not passes(tree):
            sys.exit("the models fail before any fault is planted")
        for fault in (it for it in FAULTS if " ".join(sys.argv[1:]) in it.name):
            source = (tree / fault.file).read_text()
            if source.count(fault.sound) != 1:
                sys.exit(f"{fault.file} has changed; update the fault: {fault.name}")
            (tree / fault.file).write_text(source.replace(fault.sound, fault.faulty))
            is_missed = passes(tree, fault.race)
            (tree / fault.file).write_text(source)
            print("MISSED" if is_missed else "caught", fault.name, flush=True)
            missed += is_missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
