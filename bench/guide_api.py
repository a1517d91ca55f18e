#!/usr/bin/env python3
"""Runs the commands of docs/guide-api.md against its server, kills each of them twice, and checks the results.

Usage: bench/guide_api.py BINARY [PRODUCTS]

Needs only Python's standard library. Exits 1 if a result is wrong.
"""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, report

PROJECT = Path(__file__).resolve().parent.parent
sys.path.append(str(PROJECT / "crates/chunkmill/examples"))

import shop_api

JOBS = 8
KILLS = 2


class Shop(shop_api.Shop):
    """Counts its answers, and kills the run that is waiting for a chosen one."""

    def __init__(self, products: int) -> None:
        super().__init__(products, 0)
        self.answers = 0
        self.fatal_answer = 0
        self.run: subprocess.Popen[bytes] | None = None

    def answer(self, path: str, query: dict[str, list[str]], body: bytes) -> bytes | None:
        with self.lock:
            self.answers += 1
            if self.run and self.answers == self.fatal_answer:
                self.run.kill()
        return super().answer(path, query, body)

    def serve(self, command: str, fatal_answer: int) -> int:
        with self.lock:
            self.fatal_answer = fatal_answer
            self.run = subprocess.Popen(["sh", "-c", f"exec {command}"], stderr=subprocess.PIPE)
        said = self.run.communicate()[1]
        if self.run.returncode != (-signal.SIGKILL if fatal_answer else 0):
            sys.exit(f"exit code {self.run.returncode}: {command}\n{said.decode()}")
        return self.answers


def guide(products: int) -> Iterator[Figure]:
    blocks = re.findall(r"```sh\n(chunkmill .*?)```", (PROJECT / "docs/guide-api.md").read_text(), re.DOTALL)
    shop = Shop(products)
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    os.environ.update(API=f"http://127.0.0.1:{shop.server_port}", TOKEN=shop_api.TOKEN, NO_PROXY="127.0.0.1")
    os.environ["no_proxy"] = "127.0.0.1"
    dear = [id for id in range(products) if shop_api.price(id) >= 9900]
    steps = {"pages": -(-products // shop_api.PAGE_SIZE), "batches": -(-products // 50), "downloads": len(dear)}
    for (name, calls), command in zip(steps.items(), blocks):
        started, before = time.perf_counter(), shop.answers
        for kill in range(1, KILLS + 1):
            shop.serve(command, max(shop.answers + 1, before + kill * calls // 4))
        repeated = shop.serve(command, 0) - before - calls
        measured = f"{repeated} repeated, {time.perf_counter() - started:.1f} s"
        yield Figure(f"{calls} {name}, killed twice", measured, f"{KILLS * JOBS} repeated", 0 <= repeated <= KILLS * JOBS)

    with open("priced.csv") as file:
        priced = Counter((int(row["id"]), row["name"], int(row["cents"])) for row in csv.DictReader(file))
    is_right = priced == Counter((id, f"product {id}", shop_api.price(id)) for id in range(products))
    yield Figure(f"each of {products} products once, with its price", str(is_right), "True", is_right)
    saved = {path.name: path.read_bytes() for path in Path("photos").iterdir()}
    listed = sorted(json.loads(line)["id"] for line in Path("photos.jsonl").read_text().splitlines())
    is_right = listed == dear and saved == {f"{id}.png": shop_api.photo(id) for id in dear}
    yield Figure(f"each of {len(dear)} photos whole, and no other file", str(is_right), "True", is_right)
    recorded = subprocess.run(blocks[-1], shell=True, capture_output=True, text=True, check=True).stdout.splitlines()[1:]
    yield Figure("the journal as a table", " ".join(recorded), f"true,,{products}", recorded == [f"true,,{products}"])


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bin").mkdir()
        Path(folder, "bin/chunkmill").symlink_to(Path(sys.argv[1]).resolve())
        os.environ["PATH"] = f"{folder}/bin{os.pathsep}{os.environ['PATH']}"
        os.chdir(folder)
        report({"guide": guide}, [], int(sys.argv[2]) if len(sys.argv) > 2 else 100_000)


if __name__ == "__main__":
    main()
