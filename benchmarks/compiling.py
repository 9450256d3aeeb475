"""What `--compile` costs at the start of a run, and what it saves in each step.

    python benchmarks/compiling.py [METHOD] [DATA]

It runs on a GPU if there is one, and starts from an empty compiler cache.
"""

import os
import sys
import tempfile
import time

import crlkit
from crlkit.core.progress import quiet

SHORT, LONG = 200, 800


def seconds(method, data, steps, compiled):
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        crlkit.train(method, data, out=out, steps=steps, compile=compiled, report=False)
        return time.perf_counter() - started


if __name__ == "__main__":
    method, source = (*sys.argv[1:], *("icm-vae", "pendulum")[len(sys.argv) - 1 :])
    with quiet(), tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        data = crlkit.load_data(source)
        for compiled in (False, True):
            first, short, long = (seconds(method, data, steps, compiled) for steps in (SHORT, SHORT, LONG))
            step = 1000 * (long - short) / (LONG - SHORT)
            print(f"compile={compiled}: {first - short:.0f} s more for the first run, {step:.2f} ms a step")
