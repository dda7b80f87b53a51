#!/usr/bin/env python3
"""Times `tagbus replay` beside Salt's own decoder, on traffic that is made from a real capture.

usage: PYTHON replay.py [MEGABYTES]    where PYTHON has Salt installed; the default is 1000
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, BinaryIO

from salt.utils.event import SaltEvent
from salt.utils.msgpack import Unpacker, packb

ROOT = Path(__file__).resolve().parent.parent
CAPTURE = ROOT / "apps/salt/captures/3008.4.pub.bin"
COPIES_OF_EACH_MINION = 33
ROUNDS = 3


def decode(stream: BinaryIO) -> Iterator[tuple[str, Any]]:
    """What Salt's subscribers do with a stream, but with no socket, and with larger reads."""
    unpacker = Unpacker()
    while chunk := stream.read(1 << 16):
        unpacker.feed(chunk)
        for frame in unpacker:
            yield SaltEvent.unpack(frame[b"body"])


def on_a_larger_fleet(tag: str, data: Any) -> list[tuple[str, Any]]:
    def copies(minion: str) -> list[str]:
        return [f"{minion}-{copy}" for copy in range(COPIES_OF_EACH_MINION)]

    job, is_return, minion = tag.partition("/ret/")
    if is_return and "schedule" not in data:
        return [(f"{job}/ret/{copy}", data | {"id": copy}) for copy in copies(minion)]
    if "minions" in data:
        return [(tag, data | {"minions": [c for it in data["minions"] for c in copies(it)]})]
    return [(tag, data)]


def generate(out: BinaryIO, size: int) -> None:
    """Repeats the capture, ten minutes later each time."""
    with CAPTURE.open("rb") as capture:
        events = [copy for event in decode(capture) for copy in on_a_larger_fleet(*event)]
    lap = b"".join(
        packb({"head": {}, "body": SaltEvent.pack(*event)}, use_bin_type=True) for event in events
    )
    start = datetime(2026, 12, 25, 7, 30, tzinfo=UTC)
    for laps in count():
        if out.tell() >= size:
            return out.flush()
        later, bytes_of_lap = start + timedelta(minutes=10 * laps), lap
        for spelling in ["%Y%m%d%H%M", "%Y-%m-%dT%H:%M"]:
            old, new = (moment.strftime(spelling)[:-1].encode() for moment in [start, later])
            bytes_of_lap = bytes_of_lap.replace(old, new)
        out.write(bytes_of_lap)


def by_salt(path: str) -> int:
    with open(path, "rb") as stream:
        return sum(1 for _ in decode(stream))


def by_tagbus(path: str) -> int:
    command = [str(ROOT / "target/release/tagbus"), "replay", "--json", path]
    summary = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
    ).stderr
    return int(re.findall(r"events: (\d+)", summary)[0])


def main() -> None:
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    with tempfile.NamedTemporaryFile() as file, open(file.name, "wb") as out:
        generate(out, int(sys.argv[1]) * 10**6 if len(sys.argv) > 1 else 10**9)
        times: dict[str, list[float]] = {"tagbus": [], "salt": []}
        counts = set()
        for _ in range(ROUNDS):
            for name, read in [("tagbus", by_tagbus), ("salt", by_salt)]:
                start = time.perf_counter()
                counts.add(read(file.name))
                times[name].append(time.perf_counter() - start)
        if len(counts) != 1:
            sys.exit(f"the two sides count different numbers of events: {counts}")
        events = counts.pop()
        for name, seconds in times.items():
            rates = {"events_per_s": events, "bytes_per_s": out.tell()}
            print(
                json.dumps(
                    {"reader": name, "events": events}
                    | {key: round(it / median(seconds)) for key, it in rates.items()}
                )
            )


if __name__ == "__main__":
    main()
