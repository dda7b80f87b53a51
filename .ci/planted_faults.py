#!/usr/bin/env python3
"""Plants concurrency faults in a copy of the tree, one at a time, and expects loom to find each."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    file: str
    sound: str
    faulty: str


FAULTS = [
    Fault(
        "an earlier deadline does not wake a driver that has an alarm",
        "core/src/bus/locking.rs",
        "&& self.driver.is_some()",
        "&& self.alarm == crate::Instant::NEVER",
    ),
    Fault(
        "a waker is kept although another task has polled since",
        "core/src/router/stepped/lifecycle.rs",
        "is_some_and(|known| known.will_wake(waker))",
        "is_some()",
    ),
    Fault(
        "a wake-up that comes before the thread sleeps is forgotten",
        "std-adapter/src/signal.rs",
        "        while !std::mem::take",
        "        *is_raised = false;\n        while !std::mem::take",
    ),
    Fault(
        "a shutdown overtakes an event that was accepted",
        "core/src/router/stepped/step.rs",
        "Some(event) = self.store.current() {",
        "Some(event) = self.store.current().filter(|_| self.unswept().is_none()) {",
    ),
    Fault(
        "a publisher returns before its event is delivered",
        "core/src/bus/locking.rs",
        "Aim::Delivered(after)",
        "Aim::Delivered(before)",
    ),
    Fault(
        "a reader that makes room does not tell the held publisher",
        "core/src/router/stepped/pressure/gates.rs",
        "self.pressure.has_eased |= has_line && !is_full;",
        "",
    ),
    Fault(
        "room in the store does not wake the first sender",
        "core/src/router/stepped/pressure/line.rs",
        "&& self.obstacle(self.pressure.store_need()).is_none()",
        "&& false",
    ),
    Fault(
        "a thread that leaves the lock's queue does not wake the next",
        "core/src/bus/lock/turnstile.rs",
        "if is_waiting {",
        "if is_waiting && false {",
    ),
    Fault(
        "a member of a log that leaves a waker is not visited",
        "core/src/router/stepped/lifecycle.rs",
        "logs.start_visiting(queue);",
        "_ = (logs, queue);",
    ),
    Fault(
        "a member leaves its log while an event goes round",
        "core/src/router/stepped/patterns.rs",
        "            self.check_delivered()?;\n            self.stop_sharing(queue);",
        "            self.stop_sharing(queue);",
    ),
    Fault(
        "a response whose wait has ended does not look for its reply",
        "core/src/bus/requests/mod.rs",
        "table.remove(self.id)).ok_or(reason)",
        "table.remove(self.id)).and(None).ok_or(reason)",
    ),
    Fault(
        "the driver sleeps on when the clock turns lazy",
        "core/src/router/stepped/lazy_clock.rs",
        "self.deadline_floor().min(self.lazy_clock_alarm())",
        "self.deadline_floor()",
    ),
    Fault(
        "a call that is given a slot is not woken",
        "core/src/bus/calls/call.rs",
        "wake(aftermath.next_caller.take());",
        "",
    ),
    Fault(
        "a server is not told that its caller has gone",
        "core/src/bus/calls/call.rs",
        "wake(aftermath.watcher.take());",
        "",
    ),
    Fault(
        "a worker that takes no event does not wake the next",
        "core/src/bus/worker.rs",
        "wake(handover.next.take());",
        "",
    ),
    Fault(
        "a wait that starts at once leaves a producer asleep",
        "core/src/bus/at_once.rs",
        "router.has_watcher_to_wake() | ",
        "",
    ),
    Fault(
        "a sweep skips the rest of a scope when its listener has gone",
        "core/src/router/stepped/sweep.rs",
        "Some(_) => Some(scope.0),",
        "Some(_) => self.scope_after(scope.0, root.0),",
    ),
    Fault(
        "the last handle leaves without waking the driver",
        "core/src/bus/host.rs",
        "driver.wake();",
        "drop(driver);",
    ),
    Fault(
        "a flat router frees a slot, and forgets the task that sleeps there",
        "core/src/router/flat/listeners.rs",
        "self.wake_later(id);\n            let listener",
        "let listener",
    ),
    Fault(
        "a new deadline does not wake the driver of a flat router",
        "core/src/bus/locking.rs",
        "} else if is_stuck || state.needs_driver() {",
        "} else if is_stuck {",
    ),
]


def passes(tree: Path) -> bool:
    command = ["cargo", "test", "--locked", "-q", "-p", "tagbus-std", "--test", "loom"]
    env = os.environ | {"RUSTFLAGS": "--cfg loom", "CARGO_TARGET_DIR": str(tree / "target")}
    built = subprocess.run(
        [*command, "--no-run"], check=False, cwd=tree, env=env, capture_output=True, text=True
    )
    if built.returncode != 0:
        sys.exit(f"the models do not build:\n{built.stderr}")
    # A model that fails can hang while it unwinds, so its first panic is enough.
    run = ["timeout", "300", *command, "--", "--nocapture"]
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
        for fault in FAULTS:
            source = (tree / fault.file).read_text()
            if source.count(fault.sound) != 1:
                sys.exit(f"{fault.file} has changed; update the fault: {fault.name}")
            (tree / fault.file).write_text(source.replace(fault.sound, fault.faulty))
            is_missed = passes(tree)
            (tree / fault.file).write_text(source)
            print("MISSED" if is_missed else "caught", fault.name, flush=True)
            missed += is_missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
