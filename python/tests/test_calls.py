import asyncio
import itertools
import threading
import time
from fractions import Fraction

import pytest

import chunkmill as cm


def test_pmap_takes_any_objects_and_reads_little_ahead():
    source = itertools.count()
    results = cm.pmap(lambda n: Fraction(n, 3), source)
    assert list(itertools.islice(results, 100)) == [Fraction(n, 3) for n in range(100)]
    assert next(source) < 5000
    assert list(cm.pmap(str, [])) == []
    with pytest.raises(ValueError, match="'x'"):
        list(cm.pmap(int, ["1", "x"]))


def test_each_runs_so_many_jobs_at_once():
    together = threading.Barrier(5)
    outcomes = list(cm.each(range(20), lambda n: (together.wait(60), Fraction(n))[1], jobs=5))
    assert [(it.row, it.result) for it in outcomes] == [(n, n) for n in range(20)]


def test_each_awaits_and_retries():
    running, most, tries = 0, 0, {}

    async def flaky(n):
        nonlocal running, most
        running += 1
        most, tries[n] = max(most, running), tries.get(n, 0) + 1
        await asyncio.sleep(0.01)
        running -= 1
        if n == 3 or tries[n] == 1 and n == 4:
            raise ConnectionError(n)
        return n

    outcomes = list(cm.each(range(12), flaky, jobs=3, retries=1))
    assert most <= 3 and [it.attempts for it in outcomes[2:5]] == [1, 2, 2] and outcomes[4].result == 4
    with pytest.raises(ConnectionError):
        _ = outcomes[3].result


def test_each_keeps_to_its_rate():
    start = time.monotonic()
    assert max(it.result for it in cm.each(range(11), lambda n: time.monotonic(), rate=20)) - start >= 0.5


def test_a_journal_repeats_only_what_has_not_succeeded(numbers):
    called, broken = [], {5}

    def fetch(row):
        called.append(row["n"])
        if row["n"] in broken:
            raise OSError("down")
        return {"twice": row["n"] * 2}

    assert [it.row["n"] for it in cm.each(numbers.take(10), fetch, journal="calls.db") if it.error] == [5]
    called.clear()
    broken.clear()
    assert [it.result for it in cm.each(numbers.take(11), fetch, journal="calls.db")] == [{"twice": 2 * n} for n in range(11)]
    assert sorted(called) == [5, 10]
    with pytest.raises(cm.UsageError, match="name="):
        cm.each([1], lambda n: n, journal="calls.db")
    with pytest.raises(cm.Error, match="calls.db"):
        list(cm.each([1], str, journal="calls.db"))
