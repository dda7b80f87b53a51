#!/usr/bin/env python3
"""Tests cargo-mutants' mutants of the core with one build, in place of one build for each.

Every mutant becomes a copy of its function's body behind a switch. A copy that does not compile
is unviable. Each of the others is switched on for the tests that reach its function, quickest first.
A first pass has only quick tests. What survives it is built again, and meets all but the slowest.
A third pass is on the core with no heap, which has code of its own. Last come the few mutants that
cannot go behind a switch, such as those in constants, with a build for each.

usage: mutants.py [FILE]    where FILE names the mutants to try, such as target/mutants/missed.txt
"""

import json
import math
import os
import re
import resource
import struct
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "target/mutants"
TREE = OUT / "tree"
ON_A_HOST = "-p tagbus-core -p tagbus-model -p tagbus-tests --all-features"
ON_A_DEVICE = "-p tagbus-core -p tagbus-model --no-default-features --features tagbus-core/link"
ENV = os.environ | {
    "RUSTC_BOOTSTRAP": "tagbus_core",
    # With `bare`, the core's own tests do not turn `std` on.
    "RUSTFLAGS": "--cap-lints allow --cfg bare",
    "RUST_BACKTRACE": "0",
    "CARGO_PROFILE_TEST_DEBUG": "false",
    "CARGO_INCREMENTAL": "0",
    "CARGO_TARGET_DIR": str(OUT / "build"),
}
# For the mutants that need a build each.
UNOPTIMISED = {
    "CARGO_PROFILE_TEST_OPT_LEVEL": "0",
    "CARGO_INCREMENTAL": "1",
    "CARGO_TARGET_DIR": str(OUT / "rebuild"),
}
# These programs take only one name at a time.
ALONE = re.compile("/(leaks|simulation)-")
# Unoptimised, these take too long.
SLOW_TESTS = ["paused::a_", "million", "thousand", "hostile", "never_early", "noise"]
RANDOM_TESTS = re.compile("agrees_with_the_model|two_hosts|a_host_and_a|two_devices")

# A `const fn` is mutated only where it is called at run time.
SWITCH = """
extern crate std as host;
const fn mutant(first: u32, last: u32) -> bool {
    const fn never(_: u32, _: u32) -> bool { false }
    fn is_chosen(first: u32, last: u32) -> bool {
        use host::{env::var, fs::File, io::Write, sync::{LazyLock, Once}};
        static CHOSEN: LazyLock<Option<u32>> = LazyLock::new(|| var("MUTANT").ok()?.parse().ok());
        static LOG: LazyLock<File> = LazyLock::new(|| File::create(var("REACHED").unwrap()).unwrap());
        static LOGGED: [Once; 8192] = [const { Once::new() }; 8192];
        if let Some(chosen) = *CHOSEN { return first <= chosen && chosen <= last; }
        LOGGED[first as usize].call_once(|| (&*LOG).write_all(&first.to_le_bytes()).unwrap());
        false
    }
    core::intrinsics::const_eval_select((first, last), never, is_chosen)
}
"""


class Mutant(NamedTuple):
    name: str
    file: str
    body_start: int
    body: str


class Unwoven(NamedTuple):
    name: str
    file: str
    source: str


class Pass(NamedTuple):
    packages: str
    # A test that takes more CPU than this is left out, unless it is a random one.
    seconds_max: float
    # These set the lengths of the random tests.
    variables: dict[str, str]


QUICK = Pass(ON_A_HOST, 0.03, {"SCRIPTS": "100", "OPERATIONS": "10000"})
THOROUGH = Pass(ON_A_HOST, 0.6, {"SCRIPTS": "600", "OPERATIONS": "100000"})
NO_HEAP = Pass(ON_A_DEVICE, 0.3, {"SCRIPTS": "100"})


class Times(NamedTuple):
    """In seconds."""

    cpu: float
    wall: float


class Test(NamedTuple):
    usual: Times
    executable: str
    name: str
    directory: Path
    reached: set[int]


def cargo(*arguments: str) -> Iterator[Any]:
    optimised = "--config=profile.test.package.tagbus-tests.opt-level=1"
    command = ["cargo", *arguments, optimised, "--message-format=json"]
    output = subprocess.run(command, cwd=TREE, env=ENV, stdout=subprocess.PIPE, check=False).stdout
    return map(json.loads, output.splitlines())


def offsets(source: str, span: Any) -> tuple[int, int]:
    lines = source.splitlines(keepends=True)
    start, end = (
        sum(map(len, lines[: place["line"] - 1])) + place["column"] - 1
        for place in (span["start"], span["end"])
    )
    return start, end


def list_mutants() -> tuple[list[Mutant], list[Unwoven]]:
    """Those that can be switched, and those that need a build of their own."""
    command = ["cargo", "mutants", "-p", "tagbus-core", "--list", "--json"]
    listed = json.loads(subprocess.check_output(command, cwd=ROOT))
    bodies = {
        (it["file"], str(it["function"])): it["span"] for it in listed if it["genre"] == "FnValue"
    }
    mutants, others = [], []
    for it in listed:
        source = (ROOT / it["file"]).read_text()
        cut, resume = offsets(source, it["span"])
        # Two copies of a closure or an iterator chain are two types.
        if not it["function"] or "impl " in it["function"]["return_type"]:
            mutated = source[:cut] + it["replacement"] + source[resume:]
            others.append(Unwoven(it["name"], it["file"], mutated))
            continue
        start, end = offsets(source, bodies[it["file"], str(it["function"])])
        rest = source[resume:end]
        if not it["replacement"] and it["genre"] != "UnaryOperator":
            rest = rest.removeprefix(",")
        mutants.append(
            Mutant(it["name"], it["file"], start, source[start:cut] + it["replacement"] + rest)
        )
    return sorted(mutants, key=lambda mutant: (mutant.file, mutant.body_start)), others


def write(file: str, content: bytes) -> None:
    path = TREE / file
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def weave(mutants: list[Mutant], viable: set[int]) -> dict[int, int]:
    """Writes the tree. Returns, for each mutant, the first one in the same function."""
    functions: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number in sorted(viable):
        functions[mutants[number].file][mutants[number].body_start].append(number)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    files = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    for stale in set(TREE.rglob("*.rs")) - {TREE / file for file in files}:
        stale.unlink()
    for file in files:
        if not file.startswith("core/src/"):
            write(file, (ROOT / file).read_bytes())
            continue
        source = (ROOT / file).read_text()
        for start, numbers in sorted(functions[file].items(), reverse=True):
            copies = "".join(
                f"\n/*<{n}*/ if crate::mutant({n}, {n}) {{ return {{ {mutants[n].body}\n}}; }} /*>*/"
                for n in numbers
            )
            switch = f"if crate::mutant({numbers[0]}, {numbers[-1]}) {{{copies}\n}}\n"
            source = source[:start] + switch + source[start:]
        if file == "core/src/lib.rs":
            features = "#![no_std]\n#![feature(const_eval_select, core_intrinsics)]"
            source = source.replace("#![no_std]", features) + SWITCH
        # Inlining the copies would make the build take several times as long.
        write(file, re.sub(r"(?m)^ *#\[.*\binline\b.*\]$", "", source).encode())
    return {
        n: numbers[0] for file in functions.values() for numbers in file.values() for n in numbers
    }


def mutant_at(span: Any) -> int | None:
    while span["expansion"]:
        span = span["expansion"]["span"]
    if not span["file_name"].startswith("core/"):
        return None
    before = (TREE / span["file_name"]).read_bytes()[: span["byte_start"]]
    _, marker, inside = before.rpartition(b"/*<")
    return int(inside.split(b"*")[0]) if marker and b"/*>*/" not in inside else None


def build(
    mutants: list[Mutant], viable: set[int], packages: str
) -> tuple[dict[int, int], list[Any]]:
    """Drops mutants until the rest compile. Returns those, and the test programs."""
    while True:
        first_of = weave(mutants, viable)
        messages = list(cargo("test", "--no-run", *packages.split()))
        errors = [it["message"] for it in messages if it.get("message", {}).get("level") == "error"]
        if not errors:
            if not messages or not messages[-1].get("success"):
                sys.exit("cargo has failed")
            programs = [it for it in messages if it.get("executable")]
            return first_of, [it for it in programs if it["profile"]["test"]]
        broken = {
            mutant_at(span) for error in errors for span in error["spans"] if span["is_primary"]
        }
        if not broken & viable:
            sys.exit("".join(error["rendered"] for error in errors))
        viable = {number for number in viable if number not in broken}


def succeeds(command: list[str], directory: Path, variables: dict[str, str], usual: Times) -> bool:
    """A busy machine must not pass for a hang, so the tight limit is on CPU time."""
    limits = ["prlimit", f"--as={8 << 30}", "--core=0", f"--cpu={math.ceil(0.5 + 3 * usual.cpu)}"]
    try:
        run = subprocess.run(
            limits + command,
            cwd=directory,
            env=ENV | variables,
            timeout=10 + 10 * usual.wall,
            capture_output=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False
    return run.returncode == 0


def passes(tests: list[Test], variables: dict[str, str]) -> bool:
    """Runs tests of one program."""
    command = [tests[0].executable, "--test-threads=1", "--exact", *(it.name for it in tests)]
    usual = Times(sum(it.usual.cpu for it in tests), sum(it.usual.wall for it in tests))
    return succeeds(command, tests[0].directory, variables, usual)


def times_since(start: Times) -> Times:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Times(usage.ru_utime + usage.ru_stime - start.cpu, time.monotonic() - start.wall)


def now() -> Times:
    return times_since(Times(0, 0))


def list_tests(programs: list[Any], this: Pass) -> Iterator[Test]:
    """Those that pass with no mutant and are quick enough, with the functions that each reaches."""
    log = OUT / "reached"
    for program in programs:
        executable, directory = program["executable"], Path(program["manifest_path"]).parent
        listing = subprocess.check_output([executable, "--list"], text=True)
        for name in (line[:-6] for line in listing.splitlines() if line.endswith(": test")):
            allowed = 20 if RANDOM_TESTS.search(name) else this.seconds_max
            log.write_bytes(b"")
            start = now()
            test = Test(Times(allowed / 3, 1), executable, name, directory, set())
            is_passing = passes([test], this.variables | {"REACHED": str(log)})
            usual = times_since(start)
            if is_passing and usual.cpu <= allowed:
                reached = {first for (first,) in struct.iter_unpack("<I", log.read_bytes())}
                yield Test(usual, executable, name, directory, reached)


def batches(tests: list[Test]) -> Iterator[list[Test]]:
    """Most mutants fall to the first few tests, so each batch is larger than the one before."""
    start, size = 0, 2
    while start < len(tests):
        by_program = defaultdict(list)
        for test in tests[start : start + size]:
            by_program[test.name if ALONE.search(test.executable) else test.executable].append(test)
        yield from by_program.values()
        start, size = start + size, min(4 * size, 40)


def survivors(mutants: list[Mutant], chosen: set[int], this: Pass) -> tuple[set[int], set[int]]:
    """Returns those of the chosen that are viable, and those that no test has caught."""
    first_of, programs = build(mutants, chosen, this.packages)
    tests = sorted(list_tests(programs, this), key=lambda test: test.usual.wall)
    last_catch: dict[str, list[Test]] = {}

    sound: set[tuple[str, ...]] = set()

    def catches(batch: list[Test], number: int) -> bool:
        """It has to fail twice with the mutant, and to have passed with none."""
        if any(passes(batch, this.variables | {"MUTANT": str(number)}) for _ in range(2)):
            return False
        names = tuple(test.name for test in batch)
        if names not in sound and not passes(batch, this.variables | {"MUTANT": str(len(mutants))}):
            print(f"these fail with no mutant, and so do not count: {names}", flush=True)
            return False
        sound.add(names)
        return True

    def is_caught(number: int) -> bool:
        reaching = [test for test in tests if first_of[number] in test.reached]
        # What has caught a neighbour is likely to catch this one.
        likely = [it for it in last_catch.get(mutants[number].file, []) if it in reaching]
        rest = batches([test for test in reaching if test not in likely])
        for batch in [likely, *rest]:
            if batch and catches(batch, number):
                last_catch[mutants[number].file] = batch
                return True
        print(f"survives {number} {mutants[number].name}", flush=True)
        return False

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = zip(first_of, pool.map(is_caught, first_of), strict=True)
        return set(first_of), {number for number, caught in outcomes if not caught}


def rebuilds(*arguments: str) -> bool:
    command, env = ["cargo", *arguments], ENV | UNOPTIMISED
    return (
        subprocess.run(command, cwd=TREE, env=env, capture_output=True, check=False).returncode == 0
    )


def builds(program: str) -> bool:
    return rebuilds("test", *ON_A_HOST.split(), program, "--no-run")


def program_passes(program: str, usual: Times) -> bool:
    skipped = (f"--skip={it}" for it in SLOW_TESTS)
    command = ["cargo", "test", *ON_A_HOST.split(), program, "--", *skipped]
    return succeeds(command, TREE, UNOPTIMISED | QUICK.variables, usual)


def usual_times(program: str) -> Times:
    is_built, start = builds(program), now()
    if not is_built or not program_passes(program, Times(100, 100)):
        sys.exit(f"{program} fails with no mutant")
    return times_since(start)


def verdict(mutant: Unwoven, usual: dict[str, Times]) -> str:
    """Builds one test program after another with it, until one fails twice."""
    write(mutant.file, mutant.source.encode())
    if not rebuilds("check", "-p", "tagbus-core", "--all-features"):
        return "unviable"
    for program in sorted(usual, key=lambda it: it[7:] not in mutant.file.split("/")):
        if not builds(program):
            return "unviable"
        if not any(program_passes(program, usual[program]) for _ in range(2)):
            return "caught"
    return "survives"


def verdicts(others: list[Unwoven]) -> Iterator[tuple[str, str]]:
    if not others:
        return
    weave([], set())
    programs = ["--test=router", "--test=link", "--test=seeded", "--lib", "--test=simulation"]
    usual = {program: usual_times(program) for program in programs}
    for mutant in others:
        outcome = verdict(mutant, usual)
        print(outcome, mutant.name, flush=True)
        write(mutant.file, (ROOT / mutant.file).read_bytes())
        yield mutant.name, outcome


def unplaced(names: str) -> str:
    """Without lines and columns, which an edit elsewhere in the file moves."""
    return re.sub(r":\d+:\d+:", ":", names)


def main() -> None:
    mutants, others = list_mutants()
    missed, passes_left = set(range(len(mutants))), [QUICK, THOROUGH, NO_HEAP]
    if len(sys.argv) > 1:
        wanted = set(unplaced(Path(sys.argv[1]).read_text()).splitlines())
        missed = {number for number in missed if unplaced(mutants[number].name) in wanted}
        others = [it for it in others if unplaced(it.name) in wanted]
        passes_left = passes_left[1:] if missed else []
    caught = 0
    for this in passes_left:
        # A mutant of code that one build leaves out may not compile in the next.
        viable, missed = survivors(mutants, missed, this)
        caught += len(viable - missed)
    names = [mutants[number].name for number in sorted(missed)]
    for name, outcome in verdicts(others):
        caught += outcome == "caught"
        names += [name] * (outcome == "survives")
    (OUT / "missed.txt").write_text("".join(f"{name}\n" for name in names))
    print(f"{caught} of {caught + len(names)} viable caught")


if __name__ == "__main__":
    main()
