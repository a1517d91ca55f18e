"""What the benchmarks of queries share: the peers, the data, the binary and a measured run."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = ["duckdb", "polars", "chdb", "datafusion"]


@dataclass(frozen=True)
class Bench:
    binary: str
    data: Path
    python: Path


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    printed: str


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bin", default="chunkmill", help="the release binary (default: the one on the PATH)")
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/chunkmill-bench", help="for peers and data")
    return parser


def prepare(binary: str, home: Path) -> Bench:
    """Installs the peers and makes the data, unless an earlier run did."""
    home = home.resolve()
    bench = Bench(os.path.abspath(binary) if os.sep in binary else binary, home / "data", home / "venv/bin/python")
    steps: dict[str, list[list[str | Path]]] = {
        "installed": [
            [sys.executable, "-m", "venv", home / "venv"],
            [bench.python, "-m", "pip", "install", "--quiet", *PACKAGES],
        ],
        "generated": [[bench.python, HERE / "data.py", bench.data]],
    }
    for marker, commands in steps.items():
        if not (home / marker).exists():
            for command in commands:
                subprocess.run(command, check=True)
            (home / marker).touch()
    return bench


def measure(command: list[str | Path], folder: Path) -> Run:
    with tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=printed)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        printed.seek(0)
        # Linux counts in KiB, and macOS in bytes.
        return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, printed.read())


def ask_duckdb(bench: Bench, sql: str) -> str:
    """Asks from another process, since a child's peak memory starts at its parent's."""
    script = "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false'); print(duckdb.sql(sys.argv[1]).fetchall())"
    return measure([bench.python, "-c", script, sql], bench.data).printed
