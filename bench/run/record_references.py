"""Records the references and the files that the tests of signals use, so that those need no Python.

Usage: record_references.py

It writes what SciPy, PyWavelets and NumPy make of a short signal, that signal as h5py, NumPy, SciPy and PyArrow
save it, and the shot of the guide.
"""

import json
import wave
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
import pyarrow as pa
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import signal, stats
from scipy.io import wavfile

PROJECT = Path(__file__).parents[2]
RATE = 1000

Floats: TypeAlias = NDArray[np.float64]
Case: TypeAlias = tuple[dict[str, Any], Floats]


def filters(x: Floats) -> Iterator[Case]:
    designs = [("lowpass", 1, [40]), ("lowpass", 6, [120]), ("highpass", 5, [30]), ("highpass", 2, [400])]
    for (kind, order, edges), zero_phase in product([*designs, ("bandpass", 5, [70, 100])], [False, True]):
        sections = signal.butter(order, np.squeeze(edges), kind, fs=RATE, output="sos")
        filtered = signal.sosfiltfilt(sections, x) if zero_phase else signal.sosfilt(sections, x)
        yield {"kind": kind, "order": order, "edges": edges, "zero_phase": zero_phase}, filtered


def denoise(x: Floats, moments: int, levels: int | None, universal: bool, mode: str) -> Floats:
    name = f"db{moments}"
    smooth, *details = pywt.wavedec(x, name, level=levels or max(pywt.dwt_max_level(len(x), name) - 3, 1))
    sigma = np.median(np.abs(details[-1][details[-1] != 0])) / stats.norm.ppf(0.75)

    def limit(detail: Floats) -> float:
        bayes = sigma**2 / np.sqrt(max(np.mean(detail**2) - sigma**2, np.finfo(float).eps))
        return float(sigma * np.sqrt(2 * np.log(len(x))) if universal else bayes)

    return np.array(pywt.waverec([smooth, *(pywt.threshold(it, limit(it), mode) for it in details)], name)[: len(x)])


def wavelets(x: Floats) -> Iterator[Case]:
    cases = [(1, None, False, "soft"), (2, 4, True, "hard"), (5, 3, False, "soft"), (11, 2, True, "soft"), (20, 1, True, "hard")]
    for moments, levels, universal, mode in cases:
        case = {"moments": moments, "levels": levels, "universal": universal, "mode": mode}
        yield case, denoise(x, moments, levels, universal, mode)


def measures(pair: Floats) -> Iterator[Case]:
    for nfft, beta in [(16, 8.6), (11, 30.0)]:
        window = signal.get_window(("kaiser", beta), nfft)
        settings = {"fs": RATE, "window": window, "noverlap": nfft // 2}
        segments = signal.detrend(sliding_window_view(pair, nfft, axis=1)[:, :: nfft - nfft // 2], type="constant")
        x, y = np.fft.fft(segments * window)
        f1, f2 = np.ix_(np.arange(nfft) - nfft // 2, np.arange(nfft // 2 + 1))
        both, total = x[:, f1] * x[:, f2], y[:, (f1 + f2) % nfft]
        squared = abs((both * total.conj()).mean(0)) ** 2 / ((abs(both) ** 2).mean(0) * (abs(total) ** 2).mean(0))

        densities = signal.spectrogram(pair, **settings)[2]
        bins = (np.round(np.angle(x * y.conj())[:, : nfft // 2 + 1].T * 8 / (2 * np.pi)) + 4) % 8
        results = {
            "power_spectrum": signal.welch(pair[::-1], **settings)[1],
            "spectrogram": densities[1].T,
            "bicoherence": np.where(f1 + f2 <= nfft // 2, squared, np.nan),
            "skw": np.array([(densities.mean(0) * (bins == it)).mean(1) for it in range(8)]),
        }
        for name, values in results.items():
            yield {"measure": name, "nfft": nfft, "beta": beta}, values


def record_references(path: Path) -> None:
    rng = np.random.default_rng(21)
    steps = np.arange(101)
    pair = np.round(rng.standard_normal((2, 101)) + 4 * np.sin(steps / 2) + 6 * (steps > 60) + 20, 2)

    def listed(values: Floats) -> list[float | None]:
        return [None if np.isnan(it) else float(f"{it:.12g}") for it in values.ravel()]

    lines = [f'"signal": {json.dumps(listed(pair))}']
    for kind, cases in {"filters": filters(pair[1]), "wavelets": wavelets(pair[1]), "measures": measures(pair)}.items():
        lines.append(f'"{kind}": [\n' + ",\n".join(json.dumps([case, listed(values)]) for case, values in cases) + "\n]")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_files(folder: Path) -> None:
    """Three channels of 250 samples in each, where a sample is 1000 * channel + its index - 100."""
    folder.mkdir(exist_ok=True)
    ramp = (1000 * np.arange(3)[:, None] + np.arange(250) - 100).astype("<i2")
    for name, version in [("earliest.h5", "earliest"), ("latest.h5", "latest")]:
        with h5py.File(folder / name, "w", libver=version) as file:
            file.attrs.update({"sample_rate": RATE, "start_time": -0.05, "shot": 7, "device": "probe", "kHz": [1.0, 9.0]})
            file["plain"] = ramp
            file.create_dataset(
                "gzip", data=ramp.astype(">f4"), chunks=(2, 64), compression="gzip", shuffle=True, fletcher32=True
            )
            file.create_dataset("lzf", data=ramp.astype("i8"), chunks=(3, 100), compression="lzf", shuffle=True)
            file.create_dataset("frames", data=ramp.T.astype("f8"), chunks=(90, 3), maxshape=(None, 3), compression="gzip")
            file.create_dataset("image", data=ramp.reshape(1, 3, 250), compression="gzip")
            file["each/time"] = np.arange(250, dtype="f4") / RATE
            for channel, number in zip(ramp, [1, 2, 10]):
                file[f"each/ch{number}"] = channel
                file[f"each/ch{number}"].attrs.update({"gain": number, "unit": np.bytes_("V")})
    with h5py.File(folder / "odd.h5", "w") as file:
        layout = h5py.VirtualLayout((3, 250), "i2")
        layout[:] = h5py.VirtualSource("earliest.h5", "plain", (3, 250))
        file.create_virtual_dataset("virtual", layout)
        file["linked"] = h5py.ExternalLink("earliest.h5", "/gzip")
        file["mixed/a"], file["mixed/b"] = ramp[0], ramp[1] > 0
        file["dangling/a"], file["dangling/b"] = ramp[0], h5py.ExternalLink("gone.h5", "/plain")
    np.savez(folder / "stored.npz", data=ramp, sample_rate=RATE)
    np.savez_compressed(folder / "packed.npz", a=ramp[0], b=ramp[1], c=ramp[2], fs=float(RATE))
    wavfile.write(folder / "int16.wav", RATE, ramp.T)
    wavfile.write(folder / "float.wav", RATE, (ramp.T / 32768).astype("f4"))
    with wave.open(str(folder / "int24.wav"), "wb") as sound:
        sound.setparams((3, 3, RATE, 0, "NONE", ""))
        sound.writeframes(b"".join((256 * int(it)).to_bytes(3, "little", signed=True) for it in ramp.T.ravel()))
    table = pa.table({"Time (s)": np.arange(250) / RATE, **dict(zip("abc", ramp))}, metadata={"sample_rate": str(RATE)})
    with pa.ipc.new_file(folder / "table.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=70)


def record_shot(path: Path) -> None:
    """A shot in the layout of KSTAR's ECEI files, on a grid of 3 by 2. A wave runs down the rows, and 0302 is dead."""
    rng = np.random.default_rng(21)
    time = -0.004 + np.arange(10_000) / 500_000
    with h5py.File(path, "w") as file:
        group = file.create_group("ECEI")
        group.attrs.update({"SampleRate": [500.0], "TriggerTime": [-0.004, 0.016], "TFcurrent": 23.0, "Mode": np.bytes_("X")})
        for row, column in product([1, 2, 3], [1, 2]):
            plasma = (time >= 0) * 3000 * (1 + 0.02 * np.sin(2 * np.pi * 40_000 * time - 0.5 * row))
            counts = 500 + (0 if (row, column) == (3, 2) else plasma) + 12 * rng.standard_normal(len(time))
            name = f"ECEI_GT{row:02}{column:02}/Voltage"
            group.create_dataset(name, data=counts.astype("i2"), chunks=(2500,), compression="gzip", shuffle=True)


if __name__ == "__main__":
    record_references(PROJECT / "crates/spectral/tests/spectral/recorded.json")
    record_files(PROJECT / "crates/tasks/tests/fixtures/signals")
    record_shot(PROJECT / "sample/shot.h5")
