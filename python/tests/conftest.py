import os
import shutil
import sys
import time
from pathlib import Path

import pytest

import chunkmill as cm

PROJECT = Path(__file__).parents[2]


@pytest.fixture(scope="session", autouse=True)
def two_threads():
    cm.configure(threads=2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def project(folder):
    """The project's folder, of which `sample/` is copied to the current one."""
    shutil.copytree(PROJECT / "sample", folder / "sample")
    return PROJECT


@pytest.fixture
def binary():
    return os.environ.get("CHUNKMILL_BINARY") or str(Path(sys.executable).with_name("chunkmill"))


@pytest.fixture
def numbers():
    """A file with the rows 0 to 999, so row n is on line n + 2."""
    Path("numbers.csv").write_text("n,text\n" + "".join(f"{n},row {n}\n" for n in range(1000)))
    return cm.read("numbers.csv")


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait
