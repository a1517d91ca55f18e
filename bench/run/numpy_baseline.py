"""Prints NumPy's seconds per chunk for coherence, cross-power and cross-phase of every pair.

Usage: numpy_baseline.py SHOT.npy CHUNKS

The cross-spectrum is one batched matrix product, which BLAS runs on every core, shared by the three results.
"""

import sys
import time
from typing import TypeAlias

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

RATE, CHUNK, NFFT = 500_000, 10_000, 512

Floats: TypeAlias = NDArray[np.float64]


def analyse(chunk: Floats) -> tuple[Floats, Floats, Floats]:
    """Returns the three results as [frequency, pair], which spares NumPy a transposition."""
    window = scipy.signal.get_window("hann", NFFT)
    segments = sliding_window_view(chunk, NFFT, axis=1)[:, :: NFFT // 2]
    tapered = segments - segments.mean(axis=2, keepdims=True)
    tapered *= window
    spectra = np.ascontiguousarray(scipy.fft.rfft(tapered, workers=-1).transpose(2, 0, 1))
    matrix = spectra.conj() @ spectra.transpose(0, 2, 1)

    ref, cmp = np.triu_indices(len(chunk))
    cross = matrix.reshape(len(matrix), -1).take(ref * len(chunk) + cmp, axis=1)
    inverse_amplitude = matrix.diagonal(axis1=1, axis2=2).real ** -0.5
    power = np.abs(cross)
    coherence = power * inverse_amplitude.take(ref, axis=1)
    coherence *= inverse_amplitude.take(cmp, axis=1)
    coherence *= coherence
    scale = np.full((len(matrix), 1), 2 / (RATE * (window**2).sum() * segments.shape[1]))
    scale[[0, -1]] /= 2
    power *= scale
    return coherence, power, np.angle(cross)


def main() -> None:
    shot = np.load(sys.argv[1], mmap_mode="r")
    seconds = []
    for index in range(int(sys.argv[2])):
        chunk = np.array(shot[:, index * CHUNK : (index + 1) * CHUNK], dtype=np.float64)
        start = time.perf_counter()
        analyse(chunk)
        seconds.append(time.perf_counter() - start)
    print(np.median(seconds))


if __name__ == "__main__":
    main()
