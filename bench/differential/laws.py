"""Changes that must not change an answer. They need no peer."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from engines import Chunkmill, Peer
from tables import COLUMNS, SQL_TYPES, Row

SAMPLE_BYTES = 256 << 10
NARROWER = {"id": "0", "i": "1", "f": "1", "day": "2024-01-31", "ts": "2024-01-31"}


@dataclass(frozen=True)
class Law:
    source: str = "parquet"
    flags: tuple[str, ...] = ("--threads", "1")
    # Whether the query gets one more output column.
    is_wider: bool = False
    # Whether the first rows of each file, which are all that the sample sees, suggest narrower types.
    misleads: bool = False


LAWS = {
    "threads": Law(flags=("--threads", "7")),
    "memory": Law(flags=("--threads", "2", "--memory-limit", "100MB")),
    "spills": Law(flags=("--threads", "2", "--spill-always")),
    "cluster": Law(flags=("--cluster", "local:2")),
    "optional-rules": Law(flags=("--threads", "1", "--no-optional-rules")),
    "csv": Law("csv"),
    "jsonl": Law("jsonl"),
    "store": Law("store"),
    "tiny-sample": Law("csv", misleads=True),
    "whole-sample": Law("csv", flags=("--threads", "1", "--sample", "all"), misleads=True),
    "one-more-column": Law("csv", is_wider=True),
}


def guessed_columns(rows: list[Row]) -> str:
    """The columns as the reader guesses them, with a cast only where the text cannot show the type."""
    columns = ["id"]
    for place, column in enumerate(COLUMNS, 1):
        is_hidden = (
            column.kind in ("decimal", "integer[]") or column.name == "odd" or all(row[place] in (None, "", "42") for row in rows)
        )
        columns.append(f"{column.name}::{SQL_TYPES[column.kind]} AS {column.name}" if is_hidden else column.name)
    return ", ".join(columns)


def mislead(file: Path) -> None:
    """Fills the sample of a CSV file with rows whose `id` is 0."""
    header, *rows = file.read_text().splitlines()
    filler = ",".join(NARROWER.get(name, "") for name in header.split(",")) + "," + "x" * (SAMPLE_BYTES // 16)
    file.write_text("\n".join([header + ",padding", *[filler] * 20, *(row + "," for row in rows), ""]))


def under(law: Law, usual: Chunkmill, peer: Peer) -> Chunkmill:
    """Writes the tables as the law reads them. `usual` reads them from Parquet."""
    views = dict(usual.views)
    if law.source in ("csv", "jsonl"):
        peer.save(usual.folder, law.source)
    for name, rows in peer.tables.items():
        if law.source == "store" and rows:
            command = [
                str(usual.binary),
                "load",
                f"{name}.parquet",
                "-o",
                f"{name}.store",
                "--chunks",
                str(min(3, len(rows))),
                "--overwrite",
            ]
            subprocess.run(command, cwd=usual.folder, capture_output=True, check=True)
            views[name] = f"FROM '{name}.store'"
        elif law.source != "parquet" and rows:
            file = usual.folder / f"{name}.{law.source}"
            views[name] = f"SELECT {guessed_columns(rows)} FROM '{file.name}'" + " WHERE id > 0" * law.misleads
            if law.misleads:
                mislead(file)
    return replace(usual, views=views, flags=law.flags)
