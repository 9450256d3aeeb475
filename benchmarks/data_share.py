"""The share of ICM-VAE's training steps that is spent waiting for batches, on a small and a large store."""

import tempfile
import time

import crlkit
from crlkit.core.progress import quiet
from crlkit.training.batches import Batches

for_steps = Batches.for_steps
seconds = {}


def timed(*arguments):
    start = asked = time.perf_counter()
    for batch in for_steps(*arguments):
        seconds["data"] += time.perf_counter() - asked
        yield batch
        asked = time.perf_counter()
    seconds["steps"] += time.perf_counter() - start


if __name__ == "__main__":
    Batches.for_steps = timed
    for samples in (8_000, 120_000):
        seconds.update(data=0, steps=0)
        with quiet(), tempfile.TemporaryDirectory() as folder:
            data = crlkit.generate("pendulum", samples=samples, out=f"{folder}/data")
            crlkit.train("icm-vae", data, out=f"{folder}/run", steps=400, report=False)
        print(f"{data.store.nbytes / 1e9:.1f} GB: {seconds['data'] / seconds['steps']:.1%} of a step")
