"""Makes docs/prompt.svg from a run of the prompt in a pseudo-terminal.

python bench/prompt_picture.py BINARY
"""

import os
import pty
import re
import subprocess
import sys
import tempfile
import termios
from html import escape
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
COLUMNS = 84
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 17, 16
TYPED = [
    "PIVOT 'sample/sales' ON strftime(day, '%Y-%m') USING sum(units)\r  GROUP BY store ORDER BY store;",
    "SELECT product, sum(units) AS units FROM 'sample/sales'\r  GROUP BY ALL ORDER BY units DESC LIMIT 4;",
    ".bar",
]
COLOURS = {"1;34": "#82aaff", "32": "#a5d6a7", "35": "#e1a8f0", "2": "#8a8f98", "0": "#e6e6e6"}
# The line editor asks for bracketed paste while it reads, and clears the line before each drawing of the input.
READING, READ, CLEAR = "\x1b[?2004h", "\x1b[?2004l", "\r\x1b[K"


def until(terminal: int, end: str) -> str:
    printed = b""
    while not printed.endswith(end.encode()):
        printed += os.read(terminal, 1)
    return printed.decode()


def session(binary: str, state: str) -> str:
    terminal, inner = pty.openpty()
    termios.tcsetwinsize(inner, (50, COLUMNS))
    environment = {"TERM": "xterm", "XDG_STATE_HOME": state}
    with subprocess.Popen([binary], stdin=inner, stdout=inner, stderr=inner, cwd=PROJECT, env=environment):
        screen = "$ chunkmill\n" + until(terminal, READING)
        for keys in TYPED:
            os.write(terminal, f"{keys}\r".encode())
            screen += until(terminal, READ).rpartition(CLEAR)[2] + until(terminal, READING)
        os.write(terminal, b"\x04")
        until(terminal, READ)
    return re.sub(r"\r|\x1b\[[0-9;?]*[A-Za-ln-z]", "", screen).rstrip()


def picture(screen: str) -> str:
    """Each word is placed by its column, so that the table lines up in any font."""
    lines, words = screen.split("\n"), []
    for row, line in enumerate(lines):
        column, pieces = 0, ["0", *re.split(r"\x1b\[([0-9;]*)m", line)]
        for colour, text in zip(pieces[::2], pieces[1::2], strict=True):
            for word in re.finditer(r"\S+", text):
                x, y = MARGIN + (column + word.start()) * CELL_WIDTH, MARGIN + (row + 0.8) * CELL_HEIGHT
                place = f'x="{x:.1f}" y="{y:.1f}" textLength="{len(word[0]) * CELL_WIDTH:.1f}"'
                words.append(f'<text {place} fill="{COLOURS[colour]}">{escape(word[0])}</text>')
            column += len(text)
    size = f'width="{COLUMNS * CELL_WIDTH + 2 * MARGIN:.0f}" height="{len(lines) * CELL_HEIGHT + 2 * MARGIN}"'
    font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>\n<rect {size} rx="8" fill="#1c1f26"/>'
    return "\n".join([head, *words, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        (PROJECT / "docs/prompt.svg").write_text(picture(session(os.path.abspath(sys.argv[1]), folder)))
