#!/usr/bin/env python3
"""Checks that each link in the Markdown files leads to a file, and to a heading that is in it."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def prose(page: Path) -> str:
    """The page without its blocks of code."""
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """The headings, spelled as GitHub spells them in a URL."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page: Path, link: str) -> bool:
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


def main() -> None:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.md"]
    pages = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    broken = [
        f"{page}: {link} leads nowhere"
        for page in pages
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(ROOT / page))
        if not leads_somewhere(ROOT / page, link)
    ]
    if broken:
        sys.exit("\n".join(broken))


if __name__ == "__main__":
    main()
