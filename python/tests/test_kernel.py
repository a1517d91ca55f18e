import subprocess
import sys
from pathlib import Path

import numpy as np

KERNEL = """
import numpy as np
from chunkmill.kernel import serve

def level(chunk):
    print("a stray line")
    if chunk.frequencies is not None:
        assert chunk.data.shape[::2] == (2, len(chunk.frequencies))
        return abs(chunk.data).mean(axis=1)
    return {"peak": chunk.params["gain"] * chunk.data.max(axis=1), "start": [chunk.start_time] * 2}

serve(level)
"""

CONFIG = """
[source]
path = "shot.npy"
sample_rate = 100
chunk_size = 200

[[preprocess]]
step = "stft"
nfft = 64

[[task]]
name = "level"
kernel = "command"
params = { command = ["PYTHON", "level.py"], gain = 2.0 }

[[task]]
name = "spectra"
kernel = "command"
input = "spectra"
params = { command = ["PYTHON", "level.py"] }

[storage]
backend = "npy"
path = "results"
"""


def test_a_function_on_arrays_is_a_kernel(binary):
    np.save("shot.npy", np.arange(800.0).reshape(2, 400))
    Path("level.py").write_text(KERNEL)
    Path("run.toml").write_text(CONFIG.replace("PYTHON", sys.executable))
    subprocess.run([binary, "run", "run.toml"], check=True)
    level, spectra = ([np.load(it) for it in sorted(Path("results", task).glob("0*.npy"))] for task in ("level", "spectra"))
    assert np.array(level).tolist() == [[[398, 0], [1198, 0]], [[798, 2], [1598, 2]]]
    assert np.array(spectra).shape == (2, 2, 33)
