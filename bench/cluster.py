#!/usr/bin/env python3
"""Measures a cluster of processes on this machine against one process, and what its tasks, files and faults cost.

Usage: bench/cluster.py BINARY CSV_FOLDER [stats-csv] [many-keys-csv] [costs] [faults]

CSV_FOLDER holds files like the `orders` of scan/data.py, and each is read ten times over.
It needs Linux and two idle cores. Exits 1 if a target is missed.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from figures import Figure, report

RUNS = {"stats-csv": 3, "many-keys-csv": 1}
COPIES = 10
QUERIES = {
    "stats-csv": "SELECT store, count(*) AS n, sum(units) AS u, avg(price) AS m, stddev_samp(price) AS s "
    "FROM 'big/*.csv' GROUP BY store",
    "many-keys-csv": "SELECT customer, sum(units) AS u FROM 'big/*.csv' GROUP BY customer ORDER BY u DESC, customer LIMIT 10",
}


class Node(NamedTuple):
    process: "subprocess.Popen[str]"
    address: str

    def wait_for(self, news: str) -> str:
        assert self.process.stderr
        return next(line for line in self.process.stderr if news in line)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Bench(NamedTuple):
    binary: str
    scratch: Path

    def start(self, *args: str) -> "subprocess.Popen[str]":
        environment = {**os.environ, "TMPDIR": str(self.scratch), "XDG_CONFIG_HOME": str(self.scratch)}
        pipe = subprocess.PIPE
        return subprocess.Popen([self.binary, *args], cwd=self.scratch, env=environment, stdout=pipe, stderr=pipe, text=True)

    def sql(self, query: str, *flags: str) -> tuple[float, str]:
        start = time.perf_counter()
        client = self.start("sql", query, *flags)
        rows, complaint = client.communicate()
        if client.returncode != 0:
            sys.exit(complaint)
        return time.perf_counter() - start, rows

    @contextmanager
    def cluster(self, workers: int, threads: int = 1) -> Iterator[list[Node]]:
        """The scheduler, and then the workers."""
        nodes: list[Node] = []

        def add(*args: str) -> None:
            nodes.append(Node(self.start(*args), ""))
            nodes[-1] = nodes[-1]._replace(address=nodes[-1].wait_for("listening on").split()[3])

        try:
            add("scheduler", "--bind", "127.0.0.1:0")
            for _ in range(workers):
                add("worker", "--cluster", nodes[0].address, "--threads", str(threads))
                nodes[0].wait_for("has joined")
            yield nodes
        finally:
            for node in reversed(nodes):
                node.process.terminate()
                node.process.wait()


def same_rows(first: str, second: str) -> bool:
    def same(a: str, b: str) -> bool:
        return a == b or "." in a and math.isclose(float(a), float(b), rel_tol=1e-9)

    cells = [",".join(sorted(rows.splitlines())).split(",") for rows in (first, second)]
    return len(cells[0]) == len(cells[1]) and all(map(same, *cells))


def speed(name: str, bench: Bench) -> Iterator[Figure]:
    with bench.cluster(1) as one, bench.cluster(2) as two:
        ways = [("--threads", "2"), ("--cluster", one[0].address), ("--cluster", two[0].address)]
        rounds = [[bench.sql(QUERIES[name], *flags) for flags in ways] for _ in range(RUNS[name])]
    local, alone, paired = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds))
    has_target = name == "stats-csv"
    is_same = all(same_rows(rounds[0][0][1], rows) for runs in rounds for _, rows in runs)
    yield Figure(f"{name}: two threads, one worker, two workers", f"{local:.2f} s, {alone:.2f} s, {paired:.2f} s")
    yield Figure(f"{name}: rows", "the same" if is_same else "different", "the same", is_same)
    gain, loss = alone / paired, paired / local
    yield Figure(f"{name}: two workers against one", f"{gain:.2f}x as fast", "1.7x" * has_target, gain >= 1.7 or not has_target)
    yield Figure(f"{name}: two workers against two threads", f"{loss:.2f}x the time", "1.3x" * has_target, loss <= 1.3 or not has_target)


def costs(bench: Bench) -> Iterator[Figure]:
    """A count over small files has two tasks for each thread, and next to no work in any."""
    few, many, threads, repeats = 400, 20_000, 100, 5
    for count in few, many:
        (bench.scratch / str(count)).mkdir()
        rows = "a,b\n" + "1,2\n" * (300_000 // count)
        for number in range(count):
            (bench.scratch / f"{count}/{number}.csv").write_text(rows)

    def measure(nodes: list[Node], files: int) -> list[float]:
        """Milliseconds on the clock, and of processor time in the scheduler and in the worker."""
        before = [node.cpu_seconds() for node in nodes]
        query = f"SELECT count(*) FROM '{files}/*.csv'"
        clock = sum(bench.sql(query, "--cluster", nodes[0].address)[0] for _ in range(repeats))
        return [total * 1000 / repeats for total in [clock, *(node.cpu_seconds() - at for node, at in zip(nodes, before))]]

    with bench.cluster(1) as narrow:
        base, with_files = measure(narrow, few), measure(narrow, many)
    with bench.cluster(1, threads) as wide:
        with_tasks, with_both = measure(wide, few), measure(wide, many)
    tasks, files = 2 * threads - 2, many - few
    task = [(more - less) / tasks for more, less in zip(with_tasks, base)]
    file = [(more - less) * 1000 / files for more, less in zip(with_files, base)]
    pair = (with_both[1] - with_tasks[1] - with_files[1] + base[1]) * 1e6 / tasks / files
    yield Figure("a small query", f"{base[0]:.0f} ms")
    yield Figure("SELECT 1 on local:2", f"{min(bench.sql('SELECT 1', '--cluster', 'local:2')[0] for _ in range(5)) * 1000:.0f} ms")
    yield Figure("each task: scheduler, worker", f"{task[1]:.2f} ms, {task[2]:.2f} ms")
    yield Figure("each file: clock, scheduler, worker", f"{file[0]:.0f} µs, {file[1]:.0f} µs, {file[2]:.0f} µs")
    yield Figure("each task, for each file of its stage: scheduler", f"{pair:.0f} ns")


def faults(bench: Bench) -> Iterator[Figure]:
    query = QUERIES["stats-csv"]
    _, expected = bench.sql(query)

    def kill_mid_job(scheduler: Node, victim: Node) -> tuple["subprocess.Popen[str]", float]:
        client = bench.start("sql", query, "--cluster", scheduler.address)
        while len(list(bench.scratch.glob(".worker-*/scratch/*/*/*"))) < 6:
            time.sleep(0.01)
        victim.process.kill()
        return client, time.perf_counter()

    with bench.cluster(2) as (scheduler, victim, _survivor):
        client, killed = kill_mid_job(scheduler, victim)
        scheduler.wait_for("has gone")
        noticed = time.perf_counter() - killed
        yield Figure("a killed worker is noticed", f"{noticed:.1f} s", "15 s", noticed <= 15)
        is_right = same_rows(client.communicate()[0], expected)
        yield Figure("the rows of that job", "right" if is_right else "wrong", "right", is_right)
    for name, position in ("scheduler", 0), ("only worker", 1):
        with bench.cluster(1) as nodes:
            client, killed = kill_mid_job(nodes[0], nodes[position])
            has_failed, waited = client.wait() == 1, time.perf_counter() - killed
            yield Figure(f"a job fails after its {name} is killed", f"{waited:.1f} s", "30 s", has_failed and waited <= 30)


PARTS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    **{name: partial(speed, name) for name in QUERIES},
    "costs": costs,
    "faults": faults,
}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(os.path.abspath(sys.argv[1]), Path(scratch))
        (bench.scratch / "big").mkdir()
        for file in Path(sys.argv[2]).resolve().glob("*.csv"):
            for copy in range(COPIES):
                (bench.scratch / f"big/{copy}-{file.name}").symlink_to(file)
        report(PARTS, sys.argv[3:], bench)


if __name__ == "__main__":
    main()
