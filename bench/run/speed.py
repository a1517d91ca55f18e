"""Measures `chunkmill run` against NumPy, and its memory under a sender that outruns it.

Usage: speed.py CHUNKMILL

The job is 192 channels in chunks of 10,000 samples, nfft 512, and coherence, cross_power and cross_phase of
all 18,528 pairs, with null storage. It is run once more as Delta's configs have it: from an ECEI file, normalised
and filtered with zero phase. Needs NumPy, SciPy, h5py and 2.3 GB in the temporary folder.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

CHANNELS, CHUNK = 192, 10_000
FILE_CHUNKS = 60

CONFIG = """
task = [{{ kernel = "coherence" }}, {{ kernel = "cross_power" }}, {{ kernel = "cross_phase" }}]
preprocess = [{steps}{{ step = "stft", nfft = 512, overlap = 0.5, window = "hann" }}]
source = {{ {source}, sample_rate = 500000, chunk_size = 10000 }}
storage = {{ backend = "null" }}
"""

DELTA_STEPS = """{ step = "normalize", offset = [0, 0.01], mask = false },
{ step = "bandpass", low = 35000, high = 50000, order = 5, zero_phase = true },
"""


def write_ecei(path: Path) -> Path:
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        file.create_group("ECEI").attrs["SampleRate"] = [500.0]
        for channel in range(CHANNELS):
            counts = rng.integers(-2000, 2000, FILE_CHUNKS * CHUNK, dtype=np.int32)
            file[f"ECEI/ECEI_GT{channel // 8 + 1:02}{channel % 8 + 1:02}/Voltage"] = counts
    return path


def write_shot(path: Path, chunks: int, dtype: str) -> Path:
    """Writes a channel at a time: a child's peak memory is never counted as less than its parent's."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": (CHANNELS, chunks * CHUNK)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(CHANNELS):
            rng.integers(-2000, 2000, chunks * CHUNK, dtype=np.int16).astype(dtype).tofile(file)
        file.flush()
        os.fsync(file.fileno())
    return path


def write_config(folder: Path, source: str, steps: str = "") -> Path:
    path = folder / "analysis.toml"
    path.write_text(CONFIG.format(source=source, steps=steps))
    return path


def from_file(binary: str, shot: Path, steps: str = "") -> float:
    """Seconds for the whole process, start-up and reading included."""
    config = write_config(shot.parent, f'path = "{shot.name}"', steps)
    start = time.perf_counter()
    subprocess.run([binary, "run", config], check=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def from_sender(binary: str, shot: Path) -> tuple[float, float]:
    """The receiver's seconds and peak resident megabytes."""
    config = write_config(shot.parent, 'listen = "127.0.0.1:0"')
    with subprocess.Popen([binary, "run", config], stderr=subprocess.PIPE, text=True) as receiver:
        assert receiver.stderr
        address = re.findall(r"127\.0\.0\.1:\d+", receiver.stderr.readline())[0]
        start = time.perf_counter()
        subprocess.run([binary, "send", shot, "--to", address], check=True, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(receiver.pid, 0)
        if status != 0:
            sys.exit(receiver.stderr.read())
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    binary = sys.argv[1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shot = write_shot(folder / "float.npy", FILE_CHUNKS, "<f8")
        baseline = [sys.executable, str(Path(__file__).with_name("numpy_baseline.py")), str(shot), "15"]
        theirs = float(subprocess.check_output(baseline))
        ours = statistics.median(from_file(binary, shot) for _ in range(3)) / FILE_CHUNKS
        print(f"NumPy:                 {theirs:.3f} s a chunk")
        print(f"chunkmill, from .npy:  {ours:.3f} s a chunk, {theirs / ours:.1f}x")
        ecei = write_ecei(folder / "ecei.h5")
        delta = statistics.median(from_file(binary, ecei, DELTA_STEPS) for _ in range(3)) / FILE_CHUNKS
        print(f"chunkmill, as Delta:   {delta:.3f} s a chunk")
        for chunks in (20, 200):
            seconds, megabytes = from_sender(binary, write_shot(folder / "int.npy", chunks, "<i2"))
            print(f"chunkmill, {chunks:3} by TCP: {seconds / chunks:.3f} s a chunk, peak {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
