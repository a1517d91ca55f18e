import os
import socket
import subprocess
import traceback

import pytest

import chunkmill as cm


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("CHUNKMILL_TOKEN", "a token for the tests and for nothing else")


def test_the_same_program_runs_on_a_cluster(numbers):
    def twice(n: int) -> int:
        return 2 * n

    with cm.Session(cluster="local:2") as session:
        table = session.read("numbers.csv").filter(lambda r: r["n"] % 2).map(lambda r: {"n": r["n"], "by": os.getppid()})
        rows = list(table)
        assert [row["n"] for row in rows] == list(range(1, 1000, 2))
        [here] = session.sql("SELECT sum(twice(n)) AS s FROM t", t=table, functions={"twice": twice})
        assert here == {"s": 500_000}
        assert list(session.pmap(abs, range(-20, 0))) == list(range(20, 0, -1))
        with pytest.raises(ZeroDivisionError) as caught:
            session.read("numbers.csv").map(lambda r: 1 / (r["n"] - 800)).to_arrow()
        assert "numbers.csv, line 802" in "".join(traceback.format_exception(caught.value))


def test_a_worker_runs_python_only_if_it_is_allowed(numbers, binary, eventually):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    commands = [["scheduler", "--bind", address], ["worker", "--cluster", address]]
    processes = [subprocess.Popen([binary, *command]) for command in commands]
    try:
        probe = [binary, "sql", "SELECT count(*) FROM 'numbers.csv'", "--cluster", address]
        eventually(lambda: subprocess.run(probe, capture_output=True, check=False).returncode == 0)
        with cm.Session(cluster=address) as session, pytest.raises(cm.Error, match="--allow-python"):
            session.read("numbers.csv").map(lambda r: os.mkdir("ran")).to_arrow()
        assert not os.path.exists("ran")
    finally:
        for process in processes:
            process.kill()
            process.wait()
