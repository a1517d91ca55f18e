#!/usr/bin/env python3
"""Draws the scans and the workloads of docs/performance.md, each beside its fastest peer, to docs/performance.svg."""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parents[2] / "docs"
LABEL_WIDTH, BAR_WIDTH, NOTE_WIDTH, ROW_HEIGHT, MARGIN = 170, 420, 130, 36, 34


class Bars(NamedTuple):
    job: str
    seconds: float
    peer: str
    peer_seconds: float


def table(page: str, title: str) -> Iterator[dict[str, str]]:
    """The rows of the first table under a title."""
    text = page[page.index(f"## {title}\n") :]
    heads, _, *rows = (line.strip("| ").split(" | ") for line in text[text.index("\n|") + 1 :].split("\n\n")[0].splitlines())
    return (dict(zip(heads, row, strict=True)) for row in rows)


def bars(page: str) -> Iterator[Bars]:
    for row in table(page, "Scans"):
        seconds, peer = min((float(row[peer]), peer) for peer in ["DuckDB", "Polars", "ClickHouse", "DataFusion"])
        yield Bars(row["Job"], float(row["chunkmill"]), peer, seconds)
    for row in table(page, "Whole workloads"):
        yield Bars(row["Workload"], float(row["chunkmill"]), "best of four", float(row["Fastest peer"]))


def draw(rows: list[Bars]) -> str:
    width, height = LABEL_WIDTH + BAR_WIDTH + NOTE_WIDTH, MARGIN + ROW_HEIGHT * len(rows)
    parts = [
        (f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="12">'),
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{LABEL_WIDTH}" y="18" font-weight="bold">chunkmill and the fastest peer of each job; shorter is faster</text>',
    ]
    for number, row in enumerate(rows):
        top, longest = MARGIN + number * ROW_HEIGHT, max(row.seconds, row.peer_seconds)
        parts.append(f'<text x="{LABEL_WIDTH - 8}" y="{top + 18}" text-anchor="end">{escape(row.job)}</text>')
        pair = [("chunkmill", row.seconds, "#1f6f50"), (row.peer, row.peer_seconds, "#b8b8b8")]
        for y, (name, seconds, colour) in zip((top, top + 14), pair):
            length = BAR_WIDTH * seconds / longest
            parts.append(f'<rect x="{LABEL_WIDTH}" y="{y}" width="{length:.0f}" height="13" fill="{colour}"/>')
            parts.append(f'<text x="{LABEL_WIDTH + length + 6:.0f}" y="{y + 11}">{name} {seconds:.3f} s</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(draw(list(bars((DOCS / "performance.md").read_text()))))
