"""Hunts for wrong answers: runs random queries in chunkmill and DuckDB, and shrinks those that differ.

    python bench/differential/hunt.py target/release/chunkmill --queries 50000

It needs the package `duckdb`. It fails if an answer differs, a law is broken, chunkmill crashes, or more than 2% of
the queries that DuckDB answers are refused.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from random import Random

from engines import SCRIPT_QUERIES, Answer, Chunkmill, Peer, Refusal, same_rows
from laws import LAWS, under
from queries import Generator, Query
from tables import COLUMNS, Tables, generate_tables

QUERIES_IN_A_ROUND = 100
# Longer ones take most of the time, and find the same faults.
LONGEST_QUERY = 1200
MOST_REFUSALS = 0.02
SAME, DIFFERS, CRASHES, REFUSED = "same", "differs", "crashes", "refused"
# DuckDB refuses these, so there is nothing to compare. They are run for crashes.
BOTH_REFUSE, ONLY_ANSWERED_HERE = "refused by both", "answered only here"


@dataclass(frozen=True)
class Case:
    seed: int
    tables: Tables
    query: Query
    # The law that is checked, or none for the comparison with DuckDB.
    law: str
    verdict: str
    expected: Answer
    found: Answer

    @property
    def cause(self) -> str:
        """What failures have in common if they are likely to be one fault."""
        for answer in (self.found, self.expected):
            if isinstance(answer, Refusal):
                line = re.search(r"panicked at.*|error: .*|$", answer.message) or [""]
                return re.sub(r"'.*'|\".*\"|\br\d+\.\w+|-?\b\d[\d.e+]*\b", "_", line[0] or answer.message)[:110]
        words = re.findall(
            r"\b[a-z_0-9]+(?=\()|\b(?:[A-Z]+(?= JOIN)|OVER|EXCLUDE|LATERAL|EXISTS|ANY|IN|UNION|EXCEPT|INTERSECT|TRY_CAST)\b",
            self.query.sql,
        )
        return " ".join(sorted(set(words)))


@cache
def the_peer() -> Peer:
    return Peer()


@contextmanager
def loaded(binary: Path, tables: Tables) -> Iterator[Chunkmill]:
    with tempfile.TemporaryDirectory() as folder:
        the_peer().load(tables)
        the_peer().save(Path(folder), "parquet")
        yield Chunkmill(binary, Path(folder), {name: f"FROM '{name}.parquet'" for name in tables})


def verdict(query: Query, expected: Answer, found: Answer, law: str) -> str:
    if isinstance(found, Refusal):
        return CRASHES if found.is_crash else BOTH_REFUSE if isinstance(expected, Refusal) else REFUSED
    if isinstance(expected, Refusal):
        return ONLY_ANSWERED_HERE
    if same_rows(expected, found, query.is_ordered, exact_decimals=not law):
        return SAME
    # DuckDB's optimiser has faults of its own.
    again = None if law else the_peer().unoptimized(query.sql)
    return SAME if isinstance(again, list) and same_rows(again, found, query.is_ordered) else DIFFERS


def compare(ours: Chunkmill, seed: int, queries: list[Query], law: str = "", usual: list[Answer] | None = None) -> list[Case]:
    peer = the_peer()
    if law:
        expected = usual or ours.answers([query.sql for query in queries])
        found = under(LAWS[law], ours, peer).answers([query.tree.sql(LAWS[law].is_wider) for query in queries])
        if LAWS[law].is_wider:
            widths = [len(rows[0]) if isinstance(rows, list) and rows else 0 for rows in expected]
            found = [rows if isinstance(rows, Refusal) else [row[:width] for row in rows] for rows, width in zip(found, widths)]
    else:
        expected = [peer.answer(query.sql) for query in queries]
        # A query that is likely to fail would take a whole script with it.
        likely = iter(ours.answers([query.sql for query, rows in zip(queries, expected) if isinstance(rows, list)]))
        found = [
            next(likely) if isinstance(rows, list) else ours.answers([query.sql])[0] for query, rows in zip(queries, expected)
        ]
    return [Case(seed, peer.tables, query, law, verdict(query, a, b, law), a, b) for query, a, b in zip(queries, expected, found)]


def generate(seed: int, count: int, matching: str = "") -> tuple[Tables, list[Query]]:
    random = Random(seed)
    tables, generator = generate_tables(random), Generator(random, the_peer().functions)
    candidates = (generator.query() for _ in range(count * 1000))
    return tables, list(
        islice((query for query in candidates if len(query.sql) <= LONGEST_QUERY and re.search(matching, query.sql)), count)
    )


def play(seed: int, options: argparse.Namespace, deadline: float) -> tuple[Counter[tuple[str, str]], list[Case]]:
    """One round: new tables, queries on them, and one law for some of those."""
    if time.time() > deadline:
        return Counter(), []
    tables, queries = generate(seed, min(options.queries, QUERIES_IN_A_ROUND), options.matching)
    with loaded(options.binary, tables) as ours:
        cases = compare(ours, seed, queries)
        answered = [case for case in cases if case.verdict == SAME][: options.law_queries]
        if options.laws and answered:
            law = options.laws[seed % len(options.laws)]
            cases += compare(ours, seed, [case.query for case in answered], law, [case.found for case in answered])
    return Counter((case.law, case.verdict) for case in cases), [case for case in cases if case.verdict in options.show]


def shrink(case: Case, binary: Path, seconds: float) -> Case:
    deadline = time.time() + seconds

    def still_failing(ours: Chunkmill, queries: list[Query]) -> list[Case]:
        if not case.law and case.verdict != ONLY_ANSWERED_HERE:
            queries = [query for query in queries if case.verdict == CRASHES or isinstance(the_peer().answer(query.sql), list)]
        again = [it for it in compare(ours, case.seed, queries, case.law) if it.verdict == case.verdict]
        return [it for it in again if case.verdict == DIFFERS or it.cause == case.cause]

    with loaded(binary, case.tables) as ours:
        tried = {case.query.sql}
        while time.time() < deadline:
            simpler = {tree.sql(): Query(tree) for tree in case.query.tree.simpler()}
            batch = sorted((sql for sql in simpler if sql not in tried and len(sql) < len(case.query.sql)), key=len)[:8]
            if not batch:
                break
            tried.update(batch)
            case = next(iter(still_failing(ours, [simpler[sql] for sql in batch])), case)
    for name in used_tables(case):
        step, start = len(case.tables[name]) // 2, 0
        while step and time.time() < deadline:
            rows = case.tables[name]
            with loaded(binary, {**case.tables, name: rows[:start] + rows[start + step :]}) as ours:
                smaller = still_failing(ours, [case.query])
            case, start = (smaller[0], start) if smaller else (case, start + step)
            if start >= len(case.tables[name]):
                step, start = step // 2, 0
    return case


def used_tables(case: Case) -> list[str]:
    return [name for name in case.tables if f" {name} AS r" in case.query.sql]


def describe(case: Case, count: int) -> str:
    lines = [
        f"## {case.verdict} ({case.law or 'DuckDB'}), {count} like it, seed {case.seed}: {case.cause}",
        case.query.tree.sql(bool(case.law) and LAWS[case.law].is_wider),
    ]
    names = ["id", *(column.name for column in COLUMNS)]
    places = [place for place, name in enumerate(names) if re.search(rf"\.{name}\b", case.query.sql)]
    for table in used_tables(case):
        rows = " | ".join(
            ",".join("NULL" if row[place] is None else str(row[place]) for place in places) for row in case.tables[table]
        )
        lines.append(f"  {table}({','.join(names[place] for place in places)}): {rows[:400]}")
    for label, answer, other in [("expected", case.expected, case.found), ("found", case.found, case.expected)]:
        if isinstance(answer, Refusal):
            lines.append(f"  {label}: {' '.join(answer.message.splitlines()[:2])[:300]}")
        else:
            odd = [
                row
                for row in answer
                if isinstance(other, Refusal) or not any(same_rows([row], [it], True, not case.law) for it in other)
            ]
            shown = re.sub(r"Decimal\('(.*?)'\)", r"\1", str(odd or answer))
            lines.append(f"  {label}: {len(answer)} rows, with {shown[:300]}")
    return "\n".join(lines)


def commonest(cases: list[Case]) -> list[list[Case]]:
    groups: dict[tuple[str, str, str], list[Case]] = {}
    for case in sorted(cases, key=lambda case: len(case.query.sql)):
        groups.setdefault((case.verdict, case.law, case.cause), []).append(case)
    return sorted(groups.values(), key=lambda group: (group[0].verdict not in (CRASHES, DIFFERS), -len(group)))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--queries", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first round; each has 100 queries")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no round after so long")
    parser.add_argument("--matching", default="", metavar="PATTERN", help="run only the queries that match")
    parser.add_argument("--laws", nargs="*", choices=list(LAWS), default=list(LAWS), help="the rounds take these in turn")
    parser.add_argument("--law-queries", type=int, default=SCRIPT_QUERIES, help="how many queries of a round a law is checked on")
    parser.add_argument("--show", nargs="*", default=[CRASHES, DIFFERS, REFUSED], help="the verdicts to show examples of")
    parser.add_argument("--examples", type=int, default=30, help="how many causes to show")
    parser.add_argument("--shrink", type=float, default=2, metavar="SECONDS", help="for each example")
    return parser.parse_args()


def main() -> int:
    options, started = parse_options(), time.time()
    seeds = range(options.seed, options.seed + -(-options.queries // QUERIES_IN_A_ROUND))
    with ProcessPoolExecutor(options.jobs) as pool:
        rounds = list(pool.map(partial(play, options=options, deadline=started + options.seconds), seeds))
        counts = sum((counts for counts, _ in rounds), Counter[tuple[str, str]]())
        groups = commonest([case for _, cases in rounds for case in cases])[: options.examples]
        shrunk = pool.map(partial(shrink, binary=options.binary, seconds=options.shrink), [group[0] for group in groups])
        for alike in commonest([small for small, group in zip(shrunk, groups) for _ in group]):
            print(describe(alike[0], len(alike)), end="\n\n")
    for law in sorted({law for law, _ in counts}):
        print(
            f"{law or 'DuckDB'}:", ", ".join(f"{count} {verdict}" for (of, verdict), count in counts.most_common() if of == law)
        )
    refused = counts["", REFUSED] / max(1, sum(counts["", verdict] for verdict in (SAME, DIFFERS, REFUSED)))
    print(f"{refused:.2%} refused of what DuckDB answers, in {time.time() - started:.0f} s")
    return int(refused > MOST_REFUSALS or any(verdict in (DIFFERS, CRASHES) for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
