import datetime as dt
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import chunkmill as cm


def test_every_way_out_gives_the_same_rows(numbers):
    wanted = [{"n": n, "text": f"row {n}"} for n in range(1000)]
    assert list(numbers) == wanted
    assert numbers.to_arrow().to_pylist() == wanted
    assert numbers.to_pandas().to_dict("records") == wanted
    assert numbers.to_polars().to_dicts() == wanted
    assert pa.Table.from_batches(numbers.batches()).to_pylist() == wanted
    assert pa.table(numbers).to_pylist() == pl.DataFrame(numbers).to_dicts() == wanted


def test_a_table_reads_nothing_until_asked_and_afresh_each_time():
    table = cm.read("later.csv")
    with pytest.raises(cm.FileError, match="later.csv"):
        table.to_arrow()
    for n in (1, 22):
        Path("later.csv").write_text(f"n\n{n}\n")
        assert pa.table(table).to_pylist() == [{"n": n}]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_sql_joins_what_is_in_memory(numbers, make):
    names = make({"n": [3, 5], "name": ["three", "five"]})
    assert list(cm.sql("SELECT name FROM t JOIN names USING (n) WHERE n > 3", t=numbers, names=names)) == [{"name": "five"}]
    assert cm.read(make({"n": pa.array([], pa.int64()).to_numpy()})).to_arrow().schema == pa.schema({"n": pa.int64()})


@pytest.mark.parametrize(
    "value",
    [
        "it's; DROP VIEW x --\\",
        -(2**63),
        0.1,
        float("inf"),
        True,
        None,
        Decimal("-1.50"),
        b"\x00'",
        dt.date(2024, 2, 29),
        dt.time(1, 2, 3, 4),
        dt.datetime.fromisoformat("2024-01-02T03:04:05.000006"),
        dt.datetime(2024, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        dt.timedelta(days=-1, seconds=5),
        [1, 2],
        {"a'": 1},
    ],
)
def test_a_parameter_stays_a_value(value):
    assert list(cm.sql("SELECT $v AS v", params={"v": value})) == [{"v": value}]


def test_every_statement_of_a_script_knows_the_tables(numbers):
    script = "CREATE VIEW v AS FROM t WHERE value < $most; CREATE TEMP TABLE w AS FROM v; SELECT count(*) AS c FROM w"
    assert list(cm.sql(script, t=numbers.map(lambda r: r["n"]), params={"most": 3})) == [{"c": 3}]


def test_whole_numbers_stay_whole():
    query = cm.sql(
        "SELECT sum(n) AS total, min(n) FILTER (WHERE k) AS id FROM (VALUES (9007199254740993, true), (1, false)) t(n, k) GROUP BY k ORDER BY 1"
    )
    assert [type(row["total"]) for row in query] == [int, int]
    frame = query.to_pandas()
    assert frame["total"].dtype == "int64" and frame["id"][1] == 9007199254740993


def test_an_iterator_is_read_once_and_says_so():
    table = cm.read({"n": n} for n in range(5))
    assert table._repr_html_() is None
    assert list(cm.sql("SELECT count(*) AS c FROM t a, t b", t=table)) == [{"c": 25}]
    with pytest.raises(cm.UsageError, match="iterator"):
        list(table)


def test_files_take_the_options_of_sql():
    Path("it's.txt").write_text("zip|n\n1067|-\n")
    assert list(cm.read(Path("it's.txt"), format="csv", delim="|", nullstr="-", types={"zip": str})) == [
        {"zip": "1067", "n": None}
    ]


def test_save_load_and_stats(numbers):
    assert numbers.save("a.parquet") == 1000
    assert cm.read("a.parquet").to_arrow() == numbers.to_arrow()
    cm.sql("SELECT n, n % 2 AS odd FROM t", t=numbers).save("parts", partition_by="odd")
    assert sorted(path.name for path in Path("parts").iterdir()) == ["odd=0", "odd=1"]

    numbers.load("store", index="n", agg="last")
    store = cm.read([{"n": 1, "text": "new"}]).load("store", if_exists="append")
    assert list(store.take(2)) == [{"n": 0, "text": "row 0"}, {"n": 1, "text": "new"}]
    [profile] = store.stats(select="n")
    assert (profile["count"], profile["mean"]) == (1000, 499.5)


@pytest.mark.parametrize(
    "query, kind",
    [
        ("SELEC 1", cm.SqlSyntaxError),
        ("SELECT nope", cm.SqlNameError),
        ("SELECT [1] + 1", cm.SqlTypeError),
        ("SELECT 'a'::INT", cm.DataError),
        ("FROM 'missing.csv'", cm.FileError),
    ],
)
def test_errors_have_types(query, kind):
    with pytest.raises(kind):
        cm.sql(query).to_arrow()


def test_a_wrong_setting_is_an_error():
    with pytest.raises(cm.UsageError, match="plenty"):
        cm.Session(memory_limit="plenty").sql("SELECT 1").to_arrow()


def test_a_notebook_shows_text_as_text():
    shown = cm.read([{"<b>": "<script>"}] * 11)._repr_html_()
    assert "<script>" not in shown and "<b>" not in shown and shown.count("&lt;script&gt;") == 10
