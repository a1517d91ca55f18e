"""Times `read_log` against DuckDB's `regexp_extract` on the same access log.

    python bench/logs.py BINARY [LINES]

It needs the `duckdb` package. It makes the log in a temporary folder, checks that the answers agree, and exits 1 unless
the combined format is read at least twice as fast. chunkmill's time includes the start of its process.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

ROUNDS = 3
LINES = 1_000_000
LEAST_RATIO = 2

NAMES = ["ip", "ident", "user", "time", "method", "path", "protocol", "status", "bytes", "referer", "user_agent"]
PATTERN = r'^(\S+) (\S+) (\S+) \[([^\]]+)\] "(\S+) (\S+) ([^"]+)" (\d+) (\d+) "([^"]*)" "([^"]*)"'

MAKE = """
COPY (SELECT format('10.{}.{}.{} - - [{} +0000] "{} /{}/{} HTTP/1.1" {} {} "https://example.com/{}" "{}"',
        hash(n, 1) % 8, hash(n, 2) % 256, hash(n, 3) % 256,
        strftime(TIMESTAMP '2024-03-01' + to_seconds(n // 10), '%d/%b/%Y:%H:%M:%S'),
        ['GET', 'GET', 'GET', 'POST'][n % 4 + 1], ['shop', 'api/v1/items', 'static/img'][n % 3 + 1], hash(n, 4) % 100000,
        [200, 200, 200, 304, 404, 500, 200][n % 7 + 1], hash(n, 5) % 50000, hash(n, 6) % 1000,
        ['Mozilla/5.0 (X11; Linux x86_64; rv:124.0) Gecko/20100101 Firefox/124.0', 'curl/8.5.0'][(n % 5 = 0)::INT + 1])
      FROM range($lines) AS numbers (n)) TO '$log' (HEADER false, QUOTE '', DELIMITER '\t')
"""
JOBS = {
    "two columns": "SELECT status, count(*), sum(bytes) FROM {} GROUP BY status ORDER BY status",
    "seven columns": "SELECT method, count(*), sum(bytes), max(status), max(epoch(time))::BIGINT, max(ip), max(path), "
    "max(user_agent) FROM {} GROUP BY method ORDER BY method",
}

Rows = list[list[object]]


def named_pattern() -> str:
    first, *groups = PATTERN.split("(")
    return first + "".join(f"(?<{name}>{rest}" for name, rest in zip(NAMES, groups, strict=True))


def ours(binary: str, sql: str) -> Rows:
    done = subprocess.run([binary, "sql", sql, "--format", "jsonl"], check=True, capture_output=True, text=True)
    return [list(json.loads(line).values()) for line in done.stdout.splitlines()]


def peer(sql: str) -> Rows:
    return [list(row) for row in duckdb.execute(sql).fetchall()]


def timed(run: Callable[..., Rows], *arguments: str) -> tuple[float, Rows]:
    seconds, rows = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        rows = run(*arguments)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), rows


def main(binary: str, lines: int, log: Path) -> bool:
    duckdb.sql(MAKE.replace("$lines", str(lines)).replace("$log", str(log)))
    print(f"{lines} lines, {log.stat().st_size / 1e6:.0f} MB, DuckDB {duckdb.__version__}")
    extracted = f"""(
        SELECT * REPLACE (status::INT AS status, bytes::BIGINT AS bytes, strptime(time, '%d/%b/%Y:%H:%M:%S %z') AS time)
        FROM (SELECT unnest(regexp_extract(line, '{PATTERN}', {NAMES}))
              FROM read_csv('{log}', columns = {{line: 'VARCHAR'}}, delim = '\t', quote = '', auto_detect = false)))"""
    readers = {"combined": f"read_log('{log}')", "pattern": f"read_log('{log}', pattern => '{named_pattern()}')"}
    is_fast = True
    for job, sql in JOBS.items():
        peer_seconds, expected = timed(peer, sql.format(extracted))
        for reader, table in readers.items():
            seconds, rows = timed(ours, binary, sql.format(table))
            if rows != expected:
                sys.exit(f"{job}, {reader}: {rows} differs from DuckDB's {expected}")
            print(f"{job}, {reader}: {seconds:.2f} s, DuckDB {peer_seconds:.2f} s, {peer_seconds / seconds:.1f}x")
            is_fast &= reader == "pattern" or peer_seconds >= LEAST_RATIO * seconds
    return is_fast


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else LINES, Path(folder, "access.log")))
