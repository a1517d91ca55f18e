"""Runs one job on one peer, in the data's folder: peers.py PEER JOB OUTPUT. Prints its seconds and rows as JSON.

The clock leaves out Python's start and the import, although chunkmill's includes its own start.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from jobs import JOBS, SOURCES, Job

Work = Callable[[], Sequence[Sequence[Any]]]


def duckdb(job: Job, output: str) -> Work:
    import duckdb

    database = duckdb.connect()
    sql = job.sql.format(**{name: f"'{glob}'" for name, glob in SOURCES.items()})
    if job.output:
        # Rows of several files have no order in chunkmill either.
        database.execute("SET preserve_insertion_order = false")
        sql = f"COPY ({sql}) TO '{output}'"
    return lambda: database.execute(sql).fetchall()


def polars(job: Job, output: str) -> Work:
    import polars

    def scanner(glob: str) -> Callable[[], Any]:
        if ".jsonl" in glob:
            return lambda: polars.scan_ndjson(glob)
        return lambda: polars.scan_csv(glob, separator="\t" if glob.endswith(".tsv") else ",")

    def work() -> Sequence[Sequence[Any]]:
        names = {name: scanner(glob) for name, glob in SOURCES.items()}
        frame = eval(job.polars, {"pl": polars, "c": polars.col, **names})
        if job.output == "parquet":
            frame.sink_parquet(output, compression="snappy", maintain_order=False)
        elif job.output:
            frame.sink_csv(output, maintain_order=False)
        return [] if job.output else list(frame.collect(engine="streaming").rows())

    return work


def clickhouse(job: Job, output: str) -> Work:
    from chdb.session import Session

    def format_of(name: str) -> str:
        formats = {".jsonl": "JSONEachRow", ".tsv": "TSVWithNames", ".csv": "CSVWithNames", ".parquet": "Parquet"}
        return next(known for extension, known in formats.items() if extension in name)

    session = Session()
    session.query(
        "SET join_use_nulls = 1, output_format_json_quote_64bit_integers = 0, "
        "output_format_parquet_compression_method = 'snappy'"
    )
    sql = job.sql.format(**{name: f"file('{glob}', {format_of(glob)})" for name, glob in SOURCES.items()})
    sql = sql.replace("stddev_samp", "stddevSampStable")
    if job.output:
        sql = f"INSERT INTO FUNCTION file('{output}', {format_of(output)}) {sql}"
    return lambda: json.loads(session.query(sql, "JSONCompact").bytes() or "{}").get("data", [])


def datafusion(job: Job, output: str) -> Work:
    from datafusion import CsvReadOptions, SessionConfig, SessionContext

    context = SessionContext(SessionConfig().set("datafusion.execution.parquet.compression", "snappy"))

    def work() -> Sequence[Sequence[Any]]:
        for name, glob in SOURCES.items():
            if f"{{{name}}}" not in job.sql:
                continue
            path, extension = glob.partition("*")[0], glob[glob.index(".") :]
            if ".jsonl" in glob:
                compression = "gzip" if glob.endswith(".gz") else None
                context.register_json(name, path, file_extension=extension, file_compression_type=compression)
            else:
                delimiter = "\t" if ".tsv" in glob else ","
                # Its guess of the types fails where a longer sample cuts a quoted line break.
                quoted: dict[str, Any] = {"newlines_in_values": True, "schema_infer_max_records": 100}
                options = CsvReadOptions(file_extension=extension, delimiter=delimiter, **quoted if name == "reviews" else {})
                context.register_csv(name, path, options=options)
        sql = job.sql.format(**{name: name for name in SOURCES})
        rows = context.sql(f"COPY ({sql}) TO '{output}'" if job.output else sql).to_pylist()
        return [list(row.values()) for row in rows]

    return work


PEERS = {"DuckDB": duckdb, "Polars": polars, "ClickHouse": clickhouse, "DataFusion": datafusion}

if __name__ == "__main__":
    peer, name, path = sys.argv[1:]
    run = PEERS[peer](JOBS[name], path)
    start = time.perf_counter()
    answer = run()
    print(json.dumps({"seconds": time.perf_counter() - start, "rows": answer}))
