"""Makes up the benchmark's files, the same each time: data.py FOLDER. About 2.6 GB."""

import gzip
import shutil
import sys
from pathlib import Path

import duckdb

MACROS = """
CREATE MACRO pick(i, salt, n) AS CAST(hash(i, salt) % n AS BIGINT);
CREATE MACRO skewed(i, salt, n) AS CAST(pow(n, pick(i, salt, 100000) / 100000.0) AS BIGINT);
CREATE MACRO words(i, salt, most) AS array_to_string(
    [concat('w', skewed(i * 131 + k, salt, 20000)) FOR k IN range(1 + pick(i, salt, most))], ' ');
CREATE MACRO moment(i) AS TIMESTAMP '2024-01-01' + to_seconds(pick(i, 'at', 31000000));
"""
ORDERS = """
SELECT pick(i, 'id', 1e12::BIGINT) AS order_id, 'store' || pick(i, 'store', 100) AS store,
    'c' || pick(i, 'customer', 4000000) AS customer, pick(i, 'product', 12000) AS product, moment(i)::DATE AS day,
    1 + pick(i, 'units', 20) AS units, pick(i, 'price', 10000) / 100 AS price,
    CASE WHEN pick(i, 'long', 10) = 0 THEN words(i, 'a', 3) || ', ' || words(i, 'b', 3) ELSE words(i, 'c', 1) END AS memo
"""
REVIEWS = """
SELECT i AS id, 1 + pick(i, 'stars', 5) AS stars, words(i, 'a', 4) || ', ' || words(i, 'b', 2) AS title,
    words(i, 'c', 20) || ', "' || words(i, 'd', 3) || '"' || chr(10) || words(i, 'e', 20) AS body
"""
REQUESTS = """
SELECT moment(i) AS seen, ['GET', 'POST', 'PUT', 'DELETE', 'PROPFIND-EXTENDED'][skewed(i, 'method', 5)] AS method,
    '/' || replace(words(i, 'path', 12), ' ', '/') AS path, 'client' || pick(i, 'client', 300000) AS client,
""" + ", ".join(f"pick(i, {k}, {10 ** (k % 5)}) AS n{k}, 'none' AS t{k}" for k in range(23))
EVENTS = """
SELECT pick(i, 'id', 1e12::BIGINT) AS id, ['push', 'open', 'close', 'star', 'fork'][skewed(i, 'type', 5)] AS type,
    {'id': skewed(i, 'who', 200000), 'name': 'u' || skewed(i, 'who', 200000), 'home': 'https://example.org/u/' || i} AS sender,
    {'branch': 'refs/heads/main', 'changes': [
        {'sum': md5(concat(i, k)), 'text': words(i + k, 'text', 40) || chr(10) || '"done"', 'is_new': true}
        FOR k IN range(pick(i, 'changes', 4))]} AS detail,
    pick(i, 'score', 10000) / 10000 AS score, moment(i) AS happened
"""


def concatenate(parts: list[Path], whole: Path, has_headers: bool) -> None:
    with gzip.open(whole, "wb", 6) if whole.suffix == ".gz" else whole.open("wb") as out:
        for number, part in enumerate(parts):
            with part.open("rb") as source:
                if has_headers and number:
                    source.readline()
                shutil.copyfileobj(source, out)


def main(folder: Path) -> None:
    database = duckdb.connect()
    database.execute(MACROS)

    def write(pattern: str, files: int, rows: int, select: str) -> list[Path]:
        paths = [folder / pattern.format(number) for number in range(files)]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        options = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".jsonl": "FORMAT json"}[paths[0].suffix]
        for number, path in enumerate(paths):
            numbers = f"range({number * rows}, {(number + 1) * rows}) AS numbers(i)"
            database.execute(f"COPY ({select} FROM {numbers}) TO $path ({options})", {"path": str(path)})
        return paths

    concatenate(write("orders/{:03}.csv", 800, 10_000, ORDERS), folder / "orders.csv", has_headers=True)
    write("products.csv", 1, 10_000, "SELECT i AS product, 'aisle' || pick(i, 'aisle', 50) AS aisle")
    write("reviews/{:02}.csv", 8, 250_000, REVIEWS)
    write("requests/{:02}.tsv", 16, 130_000, REQUESTS)
    events = write("events/{:02}.jsonl", 16, 60_000, EVENTS)
    (folder / "archives").mkdir(exist_ok=True)
    for path in events:
        concatenate([path], folder / "archives" / f"{path.name}.gz", has_headers=False)
    concatenate(events[:8], folder / "events.jsonl.gz", has_headers=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
