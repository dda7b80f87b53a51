#!/usr/bin/env python3
"""Draws the benchmark's speed-ups as SVG.

usage: cargo bench --bench peers -- --json | benches/chart.py > docs/library/performance.svg
"""

import json
import sys
from html import escape
from math import log2

WIDTH, ROW, TOP, LEVEL, PER_DOUBLING = 760, 16, 52, 440, 64
FASTER, SLOWER, GRID = "#2a78b8", "#d9822b", "#d0d0d0"


def x_of(ratio: float) -> float:
    """A bar that is longer than the axis is cut off, and its label has the ratio."""
    return round(LEVEL + PER_DOUBLING * log2(min(ratio, 16)), 1)


def text(x: float, y: float, anchor: str, content: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(content)}</text>'


def main() -> None:
    rows = [json.loads(line) for line in sys.stdin if line.strip()]
    bottom = TOP + ROW * len(rows)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 10}" font-family="sans-serif" font-size="11">'
    )
    print('<rect width="100%" height="100%" fill="white"/>')
    print(text(LEVEL - 8, 18, "end", "the peer is faster"))
    print(text(LEVEL + 8, 18, "start", "tagbus is faster"))
    for ratio in [0.25, 0.5, 1, 2, 4, 8, 16]:
        stroke = "black" if ratio == 1 else GRID
        print(f'<path d="M{x_of(ratio)} {TOP - 6}V{bottom}" stroke="{stroke}"/>')
        print(text(x_of(ratio), TOP - 12, "middle", f"{ratio:g}x"))
    previous = None
    for number, row in enumerate(rows):
        ratio, y = row["peer_ns"] / row["ours_ns"], TOP + ROW * number
        end, fill = x_of(ratio), FASTER if ratio >= 1 else SLOWER
        if row["case"] != previous:
            print(text(8, y + 11, "start", row["case"]))
        previous = row["case"]
        print(text(225, y + 11, "end", f"{row['size']:,}"))
        print(f'<path d="M{LEVEL} {y + 7}H{end}" stroke="{fill}" stroke-width="11"/>')
        label = (end + 4, "start") if ratio >= 1 else (end - 4, "end")
        print(text(label[0], y + 11, label[1], f"{ratio:.2f}"))
    print("</svg>")


if __name__ == "__main__":
    main()
