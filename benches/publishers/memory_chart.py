#!/usr/bin/env python3
"""Draws each publisher's memory over time as SVG.

usage: cargo bench --bench publishers -- memory | benches/publishers/memory_chart.py
"""

import json
import sys
from math import ceil

LEFT, TOP, WIDTH, HEIGHT = 70, 30, 540, 260
LINES = {"salt": ("Salt 3006.29", "#d9822b"), "tagbus": ("tagbus", "#2a78b8")}
MIB_STEP = 512


def main() -> None:
    rows = [json.loads(line) for line in sys.stdin if line.strip()]
    longest: int = ceil(max(row["seconds"] for row in rows))
    most: int = MIB_STEP * ceil(max(row["mib"] for row in rows) / MIB_STEP)

    def x_of(seconds: float) -> float:
        return round(LEFT + WIDTH * seconds / longest, 1)

    def y_of(mib: float) -> float:
        return round(TOP + HEIGHT * (1 - mib / most), 1)

    def label(x: float, y: float, anchor: str, text: str, colour: str = "black") -> None:
        print(f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{text}</text>')

    style = 'font-family="sans-serif" font-size="12"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 325" {style}>')
    print('<rect width="100%" height="100%" fill="white"/>')
    label(LEFT, 16, "start", "Resident memory under 2 GB of events, with one stalled reader")
    for mib in range(0, most + 1, MIB_STEP):
        print(f'<path d="M{LEFT} {y_of(mib)}h{WIDTH}" stroke="#d0d0d0"/>')
        label(LEFT - 6, y_of(mib) + 4, "end", f"{mib:,} MiB")
    for second in range(0, longest + 1, ceil(longest / 10)):
        label(x_of(second), TOP + HEIGHT + 18, "middle", f"{second} s")
    for publisher, (name, colour) in LINES.items():
        own = [(x_of(r["seconds"]), y_of(r["mib"])) for r in rows if r["publisher"] == publisher]
        points = " ".join(f"{x},{y}" for x, y in own)
        print(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        label(own[-1][0] + 6, own[-1][1] + 4, "start", name, colour)
    print("</svg>")


if __name__ == "__main__":
    main()
