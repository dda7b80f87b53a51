#!/usr/bin/env python3
"""Fails if an import in the core points up or makes a loop, or an extra reaches into the bus."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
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

Module = tuple[str, ...]

COMMENT_OR_STRING = re.compile(r'//.*|\'"\'|"(?:\\.|[^"\\])*"')
INLINE_TESTS = re.compile(r"^mod tests \{.*", re.DOTALL | re.MULTILINE)
PATH_START = re.compile(r"(?<![$:\w])(?<!pub\(in )(?:crate|super|self)::")
TOKEN = re.compile(r"\w+|\S")


def paths_in(source: str) -> Iterator[Module]:
    """Each path into the crate, in a `use` or anywhere else, with its braces multiplied out."""
    code = INLINE_TESTS.sub("", COMMENT_OR_STRING.sub("", source))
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


def problems(sources: dict[str, str]) -> Iterator[str]:
    """`sources` has the text of each file, by its path under `src`."""
    public = {path[-1] for path in paths_in(sources["lib.rs"].replace("use ", "use self::"))}
    files = {
        tuple(name.removesuffix(".rs").removesuffix("/mod").split("/")): name
        for name in sources
        if Path(name).name not in ("lib.rs", "tests.rs")
    }
    imports: dict[str, set[str]] = {name: set() for name in files.values()}
    for module, name in files.items():
        layer = module[0]
        if layer not in HEIGHT or "/" not in name:
            yield f"{name} is in no layer's folder"
            continue
        for path in paths_in(sources[name]):
            item = resolve(path, module)
            shown = "::".join(item)
            if not item or item[0] not in HEIGHT:
                yield f"{name} imports {shown} through lib.rs; name its layer"
                continue
            if item[0] != layer and HEIGHT[item[0]] >= HEIGHT[layer]:
                yield f"{name} imports {shown}, which is not below it"
            elif layer == "extras" and item[0] not in (layer, "types") and item[1] not in public:
                yield f"{name} imports {shown}, which is not public"
            target = next(files[item[:n]] for n in range(len(item), 0, -1) if item[:n] in files)
            if target != name:
                imports[name].add(target)
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        yield "these import each other: " + " -> ".join(reversed(error.args[1]))


def main() -> int:
    root = Path(__file__).parent.parent / "core" / "src"
    found = list(problems({str(it.relative_to(root)): it.read_text() for it in root.rglob("*.rs")}))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
