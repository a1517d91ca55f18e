import dataclasses
import datetime as dt
import functools
import importlib
import operator
import os
import threading
from collections import Counter
from pathlib import Path
from typing import TypedDict

import pyarrow as pa
import pytest

import chunkmill as cm


def test_a_chain_keeps_the_order(numbers):
    table = numbers.filter(lambda r: r["n"] % 3 == 0).map(lambda r: {"m": r["n"] * 2}).flat_map(lambda r: [r["m"]] * 2)
    wanted = [2 * n for n in range(0, 1000, 3) for _ in range(2)]
    assert table.to_arrow()["value"].to_pylist() == wanted
    assert sorted(row["value"] for row in numbers.map(lambda r: r["n"], ordered=False)) == list(range(1000))
    assert list(numbers.filter(lambda r: r["n"] == 7)) == [{"n": 7, "text": "row 7"}]
    assert numbers.filter(lambda r: False).to_arrow().column_names == ["n", "text"]


@pytest.mark.parametrize(
    "function",
    [
        lambda r: r["n"],
        lambda r: r.get("text", "none"),
        lambda r: r.get("missing"),
        lambda r: r.get("missing", r["n"]),
        lambda r: r.get("te" + str.lower("XT")),
        lambda r: r["n" if r["n"] % 2 else "text"] == 1,
        lambda r: "text" in r,
        lambda r: len(r),
        lambda r: sum(r["n"] for _ in range(2)),
        lambda r: locals()["r"]["text"],
        operator.itemgetter("text"),
    ],
)
def test_leaving_out_columns_changes_no_result(numbers, function):
    wanted = [function(row) for row in numbers]
    assert numbers.map(function).to_arrow()["value"].to_pylist() == wanted


def test_only_the_columns_asked_for_are_given(numbers):
    assert next(iter(numbers.map(lambda r: r, columns="text"))) == {"text": "row 0"}
    with pytest.raises(cm.SqlNameError, match="txt"):
        list(numbers.map(lambda r: r, columns="txt"))


def test_a_class_is_built_once_in_each_worker(numbers):
    class Model:
        def __init__(self, factor):
            self.factor, self.lock = factor, threading.Lock()
            with open("built", "a") as log:
                print(os.getpid(), file=log)

        def __call__(self, row):
            return row["n"] * self.factor

    assert [row["value"] for row in numbers.map(functools.partial(Model, 3))] == list(range(0, 3000, 3))
    built = Path("built").read_text().split()
    assert len(built) == len(set(built)) <= 2 and str(os.getpid()) not in built
    with pytest.raises(cm.UsageError, match="__init__"):
        numbers.map(Model(3))


def test_types_come_from_hints(numbers):
    class Out(TypedDict):
        x: float
        tags: list[str] | None

    @dataclasses.dataclass
    class Whole:
        x: int

    def hinted(row) -> Out:
        return {"x": row["n"], "tags": None}

    def wrong(row) -> Whole:
        return Whole(row["n"] / 2)

    schema = numbers.map(hinted).to_arrow().schema
    assert schema.types == [pa.float64(), pa.list_(pa.string())]
    with pytest.raises(TypeError, match="x do not fit"):
        numbers.map(wrong).to_arrow()


def test_a_late_result_widens_its_column_and_no_row_is_called_twice(numbers):
    def late(row):
        with open("calls", "a") as log:
            print(row["n"], file=log)
        day = dt.datetime.fromisoformat("2024-01-01T12:00") if row["n"] == 900 else dt.date(2024, 1, 1)
        return {"x": 0.5, "day": day, "extra": "new"} if row["n"] == 900 else {"x": 1, "day": day}

    numbers.map(late).save("out.parquet")
    assert sorted(map(int, Path("calls").read_text().split())) == list(range(1000))
    [row] = cm.sql("SELECT sum(x) AS x, hour(max(day)) AS hour, count(extra) AS extra FROM 'out.parquet'")
    assert row == {"x": 999.5, "hour": 12, "extra": 1}


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_late_surprise_in_the_source_calls_no_function_twice(is_lazy):
    Path("late.csv").write_text("id,v\n" + "".join(f"{n},{'x' if n == 150_000 else n}\n" for n in range(200_000)))

    def count(batch):
        with open("calls", "a") as log:
            print(batch.num_rows, file=log)
        return batch

    table = cm.read("late.csv").map_batches(count)
    rows = list(table) if is_lazy else table.to_arrow().to_pylist()
    assert [row["id"] for row in rows] == list(range(200_000)) and rows[150_000]["v"] == "x"
    assert sum(map(int, Path("calls").read_text().split())) == 200_000


@pytest.mark.parametrize("format", ["arrow", "pandas", "numpy"])
def test_batches_come_in_each_format_and_size(numbers, format):
    table = numbers.map_batches(lambda b: {"n": b["n"], "of": [len(b["n"])] * len(b["n"])}, format=format, batch_size=300)
    assert list(table) == [{"n": n, "of": 300 if n < 900 else 100} for n in range(1000)]


def test_reductions_merge_in_order(numbers):
    assert numbers.reduce(lambda seen, r: [*seen, r["n"]], start=list, merge=operator.add) == list(range(1000))
    sums = numbers.group_reduce(lambda r: r["n"] % 2, lambda total, r: total + r["n"], start=int, merge=operator.add)
    assert sums == {0: 249500, 1: 250000}
    assert numbers.take(2).group_reduce("text", lambda n, r: n + 1, start=int, merge=operator.add) == {"row 0": 1, "row 1": 1}
    assert numbers.take(0).reduce(lambda c, r: c, start=Counter, merge=operator.add) == Counter()


def test_a_function_in_sql(numbers):
    def shout(text: str, times: int) -> str:
        return text.upper() * times

    def filled(n: int | None) -> int:
        return n or -1

    query = "SELECT shout(nullif(text, 'row 0'), 2) AS s, filled(nullif(n, 1)) AS f FROM t WHERE n < 3 ORDER BY n"
    rows = list(cm.sql(query, t=numbers, functions={"shout": shout, "filled": filled}))
    assert rows == [{"s": None, "f": -1}, {"s": "ROW 1ROW 1", "f": -1}, {"s": "ROW 2ROW 2", "f": 2}]
    with pytest.raises(cm.UsageError, match="hint"):
        cm.sql("SELECT f(1)", functions={"f": lambda x: x})


def test_channel_load_streams_each_file_and_stops_with_take():
    for n in range(50):
        Path(f"{n:02}.dat").write_text(str(n))

    def endless(path):
        Path(f"{path}.opened").touch()
        while True:
            yield {"file": int(Path(path).read_text())}

    assert list(cm.channel_load("*.dat", endless).take(5)) == [{"file": 0}] * 5
    assert len(list(Path().glob("*.opened"))) <= 2
    assert [row["value"] for row in cm.channel_load("*.dat", lambda path: Path(path).read_text().split())] == list(
        map(str, range(50))
    )


def test_a_worker_runs_the_module_as_it_is_now(numbers, folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    for version in (1, 22):
        Path("edited.py").write_text(f"def version(row):\n    return {version}\n")
        module = importlib.reload(importlib.import_module("edited"))
        assert {row["value"] for row in numbers.map(module.version)} == {version}
