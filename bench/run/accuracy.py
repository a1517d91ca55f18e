"""Compares every kernel of `chunkmill run` with SciPy, or with its formula in NumPy.

Usage: accuracy.py CHUNKMILL

Prints the largest error of each, and fails if one is over 1e-9. Cross-power is compared relative to each
value, cross-correlation and filtered samples to the largest, and phases modulo 2π.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import signal, stats

RATE, CHUNK, TOLERANCE = 500_000, 10_000, 1e-9
KERNELS = ["coherence", "cross_power", "cross_phase", "phase_locking", "cross_correlation", "stats"]

Floats: TypeAlias = NDArray[np.float64]


@dataclass
class Case:
    channels: int
    nfft: int
    overlap: float = 0.5
    window: str = "hann"
    detrend: str = "constant"
    ref_channels: str = "[5, 0, 3]"


CASES = [
    Case(192, 512, ref_channels="[0, 101, 191]"),
    Case(7, 255, 0.75, "hamming"),
    Case(7, 100, 0.0, "blackman", "linear"),
    Case(7, 64, 0.3, "blackmanharris"),
    Case(7, 1024, 0.9, "flattop"),
    Case(7, 128, 0.5, "boxcar", "none"),
]

# Order, low and high.
BANDS = [(1, 20e3, 80e3), (4, 20e3, 80e3), (5, 500.0, 240e3), (8, 49e3, 51e3), (12, 5e3, 100e3)]


def make_shot(channels: int) -> Floats:
    """Two chunks and a short one: noise, an offset, and a shared signal with a different delay in each channel."""
    rng = np.random.default_rng(1)
    common = rng.standard_normal(2 * CHUNK + 3000)
    return np.array([np.roll(common, c) + rng.standard_normal(len(common)) + c for c in range(channels)])


def run(binary: str, folder: Path, shot: Floats, steps_and_tasks: str) -> Path:
    np.save(folder / "shot.npy", shot)
    source = f'[source]\npath = "shot.npy"\nsample_rate = {RATE}\nchunk_size = {CHUNK}\n'
    (folder / "analysis.toml").write_text(source + steps_and_tasks)
    subprocess.run([binary, "run", folder / "analysis.toml"], check=True, stderr=subprocess.DEVNULL)
    return folder / "results"


def pairwise(case: Case, x: Floats, y: Floats) -> dict[str, Floats]:
    shared = int(case.overlap * case.nfft)
    detrend: Any = False if case.detrend == "none" else case.detrend
    settings: dict[str, Any] = {"fs": RATE, "window": case.window, "detrend": detrend}
    settings |= {"nperseg": case.nfft, "noverlap": shared}
    csd = signal.csd(x, y, **settings)[1]
    window = signal.get_window(case.window, case.nfft)
    segments = sliding_window_view(np.array([x, y]), case.nfft, axis=-1)[..., :: case.nfft - shared, :]
    first, second = np.fft.rfft((signal.detrend(segments, type=detrend) if detrend else segments) * window)
    product = first.conj() * second
    correlation = np.fft.irfft(product.mean(axis=1), case.nfft) / (window**2).sum()
    return {
        "coherence": signal.coherence(x, y, **settings)[1],
        "cross_power": np.abs(csd),
        "cross_phase": np.angle(csd),
        "phase_locking": np.abs((product / np.abs(product)).mean(axis=1)),
        "cross_correlation": np.fft.fftshift(correlation, axes=-1),
    }


def summary(x: Floats) -> Floats:
    count = np.full(len(x), x.shape[1])
    moments = [stats.skew(x, axis=1), stats.kurtosis(x, axis=1)]
    return np.column_stack([count, x.mean(axis=1), x.std(axis=1, ddof=1), x.min(axis=1), x.max(axis=1), *moments])


def error(kernel: str, ours: Floats, theirs: Floats) -> float:
    assert ours.shape == theirs.shape, kernel
    difference = ours - theirs
    if kernel == "cross_phase":
        difference = np.angle(np.exp(1j * difference))
    elif kernel == "cross_power":
        difference /= theirs
    elif kernel in ("cross_correlation", "bandpass"):
        difference /= np.abs(theirs).max()
    return float(np.abs(difference).max())


def kernel_errors(binary: str, folder: Path, case: Case) -> Iterator[tuple[str, float]]:
    shot = make_shot(case.channels)
    config = f'[[preprocess]]\nstep = "stft"\nnfft = {case.nfft}\noverlap = {case.overlap}\n'
    config += f'window = "{case.window}"\ndetrend = "{case.detrend}"\n'
    config += "".join(f'[[task]]\nkernel = "{kernel}"\nref_channels = {case.ref_channels}\n' for kernel in KERNELS)
    results = run(binary, folder, shot, config)
    ref, cmp = np.load(results / "coherence/pairs.npy").T
    for index in range(3):
        chunk = shot[:, index * CHUNK : (index + 1) * CHUNK]
        expected = pairwise(case, chunk[ref], chunk[cmp])
        expected["stats"] = summary(chunk[np.load(results / "stats/channels.npy")])
        for kernel in KERNELS:
            yield kernel, error(kernel, np.load(results / kernel / f"{index:06}.npy"), expected[kernel])


def filter_error(binary: str, folder: Path, order: int, low: float, high: float) -> float:
    """`cat` as the kernel stores the filtered samples themselves."""
    shot = make_shot(11)
    config = f'[[preprocess]]\nstep = "bandpass"\norder = {order}\nlow = {low}\nhigh = {high}\n'
    results = run(binary, folder, shot, config + '[[task]]\nkernel = "command"\nparams.command = ["cat"]\n')
    ours = np.concatenate([np.load(path) for path in sorted(results.glob("command/0*.npy"))]).T
    sections = signal.butter(order, [low, high], "bandpass", fs=RATE, output="sos")
    return error("bandpass", ours, signal.sosfilt(sections, shot))


def main() -> None:
    errors: dict[str, list[float]] = {name: [] for name in [*KERNELS, "bandpass"]}
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            for kernel, value in kernel_errors(sys.argv[1], Path(folder), case):
                errors[kernel].append(value)
    for band in BANDS:
        with tempfile.TemporaryDirectory() as folder:
            errors["bandpass"].append(filter_error(sys.argv[1], Path(folder), *band))
    for name, values in errors.items():
        print(f"{name:18} {np.max(values):.1e}")
    if not all(np.max(values) <= TOLERANCE for values in errors.values()):
        sys.exit(f"an error is over {TOLERANCE}")


if __name__ == "__main__":
    main()
