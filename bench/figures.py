"""What the benchmarks with targets share: a measured run, and a report of figures."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

Setting = TypeVar("Setting")


class Figure(NamedTuple):
    name: str
    measured: str
    target: str = ""
    met: bool = True


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def cost_of(command: Sequence[str | Path]) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"exit code {child.returncode}: {command}")
    # Linux counts in KiB, and macOS in bytes.
    return Cost(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def report(parts: Mapping[str, Callable[[Setting], Iterator[Figure]]], names: list[str], setting: Setting) -> NoReturn:
    """Prints the figures of the named parts, or else of all, and exits 1 if a target is missed."""
    if not set(names) <= set(parts):
        sys.exit(f"the parts are {', '.join(parts)}")
    all_met = True
    for name in names or parts:
        for figure in parts[name](setting):
            verdict = f"  (target {figure.target}{'' if figure.met else ': MISSED'})" if figure.target else ""
            print(f"{figure.name:<60}{figure.measured}{verdict}", flush=True)
            all_met &= figure.met
    sys.exit(not all_met)
