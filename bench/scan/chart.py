"""Draws each job's time beside the fastest peer's, as SVG."""

from html import escape
from typing import NamedTuple

LABEL_WIDTH, BAR_WIDTH, NOTE_WIDTH, ROW_HEIGHT, MARGIN = 170, 420, 130, 36, 34


class Bars(NamedTuple):
    job: str
    seconds: float
    peer: str
    peer_seconds: float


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
        bars = [("chunkmill", row.seconds, "#1f6f50"), (row.peer, row.peer_seconds, "#b8b8b8")]
        for y, (name, seconds, colour) in zip((top, top + 14), bars):
            length = BAR_WIDTH * seconds / longest
            parts.append(f'<rect x="{LABEL_WIDTH}" y="{y}" width="{length:.0f}" height="13" fill="{colour}"/>')
            parts.append(f'<text x="{LABEL_WIDTH + length + 6:.0f}" y="{y + 11}">{name} {seconds:.3f} s</text>')
    return "\n".join([*parts, "</svg>\n"])
