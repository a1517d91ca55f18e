import os
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest

import chunkmill as cm


class Refused(Exception):
    def __init__(self, n, *, reason):
        super().__init__(f"{n} is {reason}")
        self.n = n


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def test_an_exception_arrives_as_itself_with_its_place(numbers):
    def picky(row):
        if row["n"] == 700:
            raise Refused(row["n"], reason="too round")
        return row

    Path("out.csv").write_text("before")
    with pytest.raises(Refused, match="700 is too round") as caught:
        numbers.filter(lambda r: r["n"] % 2 == 0).map(picky).save("out.csv")
    shown = "".join(traceback.format_exception(caught.value))
    assert caught.value.n == 700 and "numbers.csv, line 702" in shown and 'reason="too round"' in shown
    assert Path("out.csv").read_text() == "before"


def test_rows_before_an_exception_are_given_and_take_does_not_reach_it(numbers):
    table, seen = numbers.map(lambda r: 1 // (500 - r["n"])), []
    with pytest.raises(ZeroDivisionError):
        seen.extend(table)
    assert len(seen) == table.take(500).to_arrow().num_rows == 500


def test_failures_are_skipped_or_collected(numbers):
    assert numbers.map(lambda r: 1 / (r["n"] % 400), on_error="skip").to_arrow().num_rows == 997
    table = numbers.map(lambda r: 1 / (r["n"] % 400), on_error="collect")
    for _ in range(2):
        assert table.to_arrow().num_rows == 997
        found = [(type(it.exception), it.row["n"], it.file, it.line) for it in table.errors]
        assert found == [(ZeroDivisionError, n, "numbers.csv", n + 2) for n in (0, 400, 800)]


def test_stop_iteration_is_not_taken_for_the_end(numbers):
    with pytest.raises((StopIteration, RuntimeError)):
        numbers.map(lambda r: next(iter(range(500 - r["n"])))).to_arrow()


def test_the_exception_of_an_iterable_ends_the_work():
    def rows():
        yield {"n": 1}
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        cm.read(rows()).save("out.parquet")
    assert not Path("out.parquet").exists()


def test_a_worker_that_dies_names_its_chunk(numbers):
    with pytest.raises(cm.WorkerError, match=r"SIGKILL.*numbers.csv, line \d+"):
        numbers.map(lambda r: r["n"] < 600 or os.kill(os.getpid(), signal.SIGKILL)).to_arrow()
    assert numbers.map(lambda r: r).to_arrow().num_rows == 1000


def test_the_memory_of_workers_counts():
    def greedy(row):
        held = b"x" * 600_000_000
        time.sleep(60)
        return len(held)

    with cm.Session(memory_limit="300MB") as session, pytest.raises(cm.MemoryLimitError, match="greedy"):
        session.read(range(3)).map(greedy).to_arrow()


def test_a_fork_has_an_engine_of_its_own(numbers):
    program = """
import os, chunkmill as cm
assert cm.read("numbers.csv").to_arrow().num_rows == 1000
child = os.fork()
print(len(list(cm.read("numbers.csv").map(lambda r: r))), flush=True)
if child:
    os.waitpid(child, 0)
    print(len(list(cm.read("numbers.csv"))))
"""
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split() == ["1000"] * 3
    )


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupt_or_its_parent(sent, eventually):
    program = """
import os, signal, time, chunkmill as cm
signal.signal(signal.SIGINT, signal.default_int_handler)
def stuck(row):
    with open("ids", "a") as ids:
        print(os.getpid(), os.getppid(), file=ids)
    time.sleep(1000)
try:
    cm.read(range(9)).map(stuck).save("out.csv")
except KeyboardInterrupt:
    print(list(cm.read(range(2)).map(lambda r: r["value"] + 1)))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as parent:
        eventually(lambda: Path("ids").exists() and Path("ids").read_text().endswith("\n"))
        parent.send_signal(sent)
        assert parent.stdout.read() == ("[{'value': 1}, {'value': 2}]\n" if sent == signal.SIGINT else "")
    eventually(lambda: not any(map(is_alive, Path("ids").read_text().split())))
    assert os.listdir() == ["ids"]
