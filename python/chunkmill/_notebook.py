"""What a notebook shows."""

import html
import sys
import time
from collections.abc import Sequence
from typing import Any

_QUIET_SECONDS = 1.0
_CELL_LETTERS = 200


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    return html.escape(text if len(text) <= _CELL_LETTERS else text[:_CELL_LETTERS] + "…")


def table(names: Sequence[str], types: Sequence[object], rows: Sequence[dict[str, Any]], has_more: bool) -> str:
    head = "".join(f"<th>{_cell(name)}<br><small>{_cell(own)}</small></th>" for name, own in zip(names, types, strict=True))
    body = "".join("<tr>" + "".join(f"<td>{_cell(value)}</td>" for value in row.values()) + "</tr>" for row in rows)
    # The class keeps the notebook from setting text between dollar signs as mathematics.
    whole = f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return whole + (f"<p>The first {len(rows)} rows.</p>" if has_more else "")


class ProgressBar:
    """Appears after a second, and only in a notebook."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._shown: Any = None

    def update(self, read: int, total: int | None) -> None:
        ipython, seconds = sys.modules.get("IPython"), time.monotonic() - self._start
        if seconds < _QUIET_SECONDS or not ipython or not hasattr(ipython.get_ipython(), "kernel"):
            return
        bar = f'<progress value="{read}" max="{total}">' if total and read < total else "<progress>"
        data = {"text/html": f"{bar}</progress> {read / 1e6:,.0f} MB read, {seconds:.0f} s"}
        if self._shown:
            self._shown.update(data, raw=True)
        else:
            self._shown = sys.modules["IPython.display"].display(data, raw=True, display_id=True)

    def close(self) -> None:
        if self._shown:
            self._shown.update({"text/html": ""}, raw=True)
