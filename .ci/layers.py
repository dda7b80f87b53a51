#!/usr/bin/env python3
"""Fails if the files of any crate import each other in a loop, or import through its root.

In the core, imports must also point down its layers, and extras may use only its public API.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. Those in one row know nothing of each other.
LAYERS = [
    ["types"],
    ["pattern"],
    ["arena"],
    ["index", "wheel", "store"],
    ["router"],
    ["bus"],
    ["extras"],
    ["link"],
]
HEIGHT = {layer: height for height, row in enumerate(LAYERS) for layer in row}

ROOTS = ("lib.rs", "main.rs")

Module = tuple[str, ...]

COMMENT_OR_STRING = re.compile(r'//.*|\'"\'|"(?:\\.|[^"\\])*"')
INLINE_TESTS = re.compile(r"^mod tests \{.*", re.DOTALL | re.MULTILINE)
CHILD = re.compile(r"\bmod (\w+);")
PATH_START = re.compile(r"(?<![$:\w])(?<!pub\(in )(?:crate|super|self)::")
TOKEN = re.compile(r"\w+|\S")


def paths_in(source: str) -> Iterator[Module]:
    """Each path into the crate, in a `use` or anywhere else, with its braces multiplied out."""
    code = INLINE_TESTS.sub("", COMMENT_OR_STRING.sub("", source))
    for child in CHILD.findall(code):
        code = re.sub(rf"(?<![$:\w]){child}::", f"self::{child}::", code)
    for start in PATH_START.finditer(code):
        prefixes: list[Module] = []
        path: Module = ()
        wants_name = True
        for token in (match[0] for match in TOKEN.finditer(code, start.start())):
            if token == ":":
                wants_name = True
            elif wants_name and token == "{":
                prefixes.append(path)
            elif wants_name and (token.isidentifier() or token == "*"):
                path, wants_name = (*path, token), False
            elif not prefixes:
                break
            elif token in ",}":
                if not wants_name:
                    yield path
                path, wants_name = prefixes.pop() if token == "}" else prefixes[-1], True
                if not prefixes:
                    break
        if not wants_name:
            yield path


def resolve(path: Module, module: Module) -> Module:
    for part in path:
        if part == "crate":
            module = ()
        elif part == "super":
            module = module[:-1]
        elif part != "self":
            module = (*module, part)
    return module


def imports_in(sources: dict[str, str]) -> Iterator[tuple[str, Module, str | None]]:
    """Each file, an item that it imports, and the file that has the item, if that is no root.

    `sources` has the text of each file, by its path under `src`.
    """
    files = {
        tuple(name.removesuffix(".rs").removesuffix("/mod").split("/")): name
        for name in sources
        if name not in ROOTS and Path(name).name != "tests.rs" and not name.startswith("bin/")
    }
    for module, name in files.items():
        for path in paths_in(sources[name]):
            item = resolve(path, module)
            owners = (files[item[:n]] for n in range(len(item), 0, -1) if item[:n] in files)
            yield name, item, next(owners, None)


def tangles(sources: dict[str, str]) -> Iterator[str]:
    reach: dict[str, set[str]] = {name: set() for name in sources}
    for name, item, owner in imports_in(sources):
        if owner is None:
            yield f"{name} imports {'::'.join(item)} through the crate's root; name its module"
        elif owner != name:
            reach[name].add(owner)
    for between, beyond in reach.items():
        for targets in reach.values():
            if between in targets:
                targets |= beyond
    loops = {tuple(sorted(it for it in reach[name] if name in reach[it])) for name in reach}
    for loop in sorted(loops - {()}):
        yield "these import each other: " + ", ".join(loop)


def breaches_of_layers(sources: dict[str, str]) -> Iterator[str]:
    public = {path[-1] for path in paths_in(sources["lib.rs"].replace("use ", "use self::"))}
    for name in sources:
        if name not in ROOTS and name.split("/")[0] not in HEIGHT:
            yield f"{name} is in no layer's folder"
    for name, item, _ in imports_in(sources):
        layer, shown = name.split("/")[0], "::".join(item)
        if layer not in HEIGHT or not item or item[0] not in HEIGHT:
            continue
        if item[0] != layer and HEIGHT[item[0]] >= HEIGHT[layer]:
            yield f"{name} imports {shown}, which is not below it"
        elif layer == "extras" and item[0] not in (layer, "types") and item[1] not in public:
            yield f"{name} imports {shown}, which is not public"


def main() -> int:
    top = Path(__file__).parent.parent
    manifests = subprocess.check_output(["git", "ls-files", "*/Cargo.toml"], cwd=top, text=True)
    found: list[str] = []
    for crate in (Path(manifest).parent for manifest in manifests.splitlines()):
        src = top / crate / "src"
        sources = {str(file.relative_to(src)): file.read_text() for file in src.rglob("*.rs")}
        checks = [tangles, breaches_of_layers] if crate == Path("core") else [tangles]
        found += [f"{crate}: {problem}" for check in checks for problem in check(sources)]
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
