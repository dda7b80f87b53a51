#!/usr/bin/env python3
"""Counts instructions with callgrind, which a noisy machine does not disturb.

usage: instructions.py check    fail if a case has risen over its baseline, as a ratio to its peer
       instructions.py update   write the baseline
       instructions.py holds    the longest lock hold of long work, at two sizes
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
BASELINE = HERE / "baseline.json"
RISE_MAX = 1.10
CASES = {
    "keyed": 100,
    "cycle-core": 100,
    "cycle-tokio": 100,
    "cycle-tasks": 100,
    "cycle-scoped": 100,
    "call": 1,
    "request": 1,
    "request/keyed": 1,
    "lookup": 100,
    "match-delivered": 100,
    "match-delivered/history": 100,
    "match": 10_000,
    "match/glob": 10_000,
    "match/suffix": 10_000,
    "churn": 10_000,
    "cancel": 10_000,
    "expire": 10_000,
    "fanout": 100,
    "fanout-batched": 100,
    "group": 10,
    "last-value": 10,
    "gather": 100,
}


def build(bench: str) -> str:
    command = ["cargo", "bench", "--locked", "--no-run", "--message-format=json", "--bench", bench]
    messages = map(json.loads, subprocess.check_output(command, cwd=HERE).splitlines())
    return next(str(it["executable"]) for it in messages if it.get("executable"))


def count(command: list[str], inside: str, dump_after: str) -> list[int]:
    """The instructions inside one function, summed up to each return from another."""
    with tempfile.NamedTemporaryFile("r") as out:
        options = [
            f"--toggle-collect={inside}",
            f"--dump-after={dump_after}",
            "--combine-dumps=yes",
        ]
        callgrind = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={out.name}"]
        subprocess.run([*callgrind, *options, *command], stdout=subprocess.DEVNULL, check=True)
        totals = [int(found[1]) for line in out if (found := re.match(r"totals: (\d+)", line))]
    # The last dump is the one at exit.
    if not totals[:-1] or not all(totals[:-1]):
        sys.exit(f"callgrind counted nothing in {inside}; has it been inlined or renamed?")
    return totals[:-1]


def count_ratio(peers: str, case: str) -> float:
    command = [peers, "--bench", case, "--exact", f"--size={CASES[case]}", "--rounds=2"]
    rounds = count(command, "peers::race::counted", "peers::race::end_round")
    # The first round warms the pools up.
    ours, *others = rounds[len(rounds) // 2 :]
    return round(ours / min(others), 4)


def usual_ratio(peers: str, case: str) -> float:
    """Hashes have a random key. So one count can stray far from the usual one."""
    return median(count_ratio(peers, case) for _ in range(3))


def check() -> None:
    peers, baseline, risen = build("peers"), json.loads(BASELINE.read_text()), []
    print(f"{'instructions / the peer':24} {'now':>8} {'baseline':>9}")
    for case in CASES:
        ratio, limit = count_ratio(peers, case), baseline[case] * RISE_MAX
        if ratio > limit:
            ratio = usual_ratio(peers, case)
        print(f"{case:24} {ratio:8.3f} {baseline[case]:9.3f}")
        if ratio > limit:
            risen.append(case)
    if risen:
        sys.exit(
            f"over 10% more instructions in {', '.join(risen)}; mend it, or run `benches/instructions.py update`"
        )


def update() -> None:
    peers = build("peers")
    ratios = {case: usual_ratio(peers, case) for case in CASES}
    BASELINE.write_text(json.dumps(ratios, indent=2) + "\n")


def holds() -> None:
    costs, hold = build("costs"), "costs::holds::hold"
    print(f"{'longest hold':14} {'10,000':>9} {'1,000,000':>10}")
    for work in ["cascade", "expire", "close"]:
        few, many = (
            max(count([costs, "--bench", "holds", work, size], hold, hold))
            for size in ["10000", "1000000"]
        )
        print(f"{work:14} {few:9,} {many:10,}", flush=True)
        if many > 2 * few:
            sys.exit("a hold grows with the amount of work")


if __name__ == "__main__":
    actions = {action.__name__: action for action in [check, update, holds]}
    if len(sys.argv) != 2 or sys.argv[1] not in actions:
        sys.exit(__doc__)
    actions[sys.argv[1]]()
