"""The temporal methods on synthetic sequences that meet their assumptions, and TDRL where its own are broken.

Usage: python benchmarks/temporal_identifiability.py [METHOD ...] [--seed 0]

Methods keep their defaults. The seed chooses the process, samples and weights. Scores are on the test split.
"""

import argparse
import time

import crlkit
from crlkit.core.progress import console

CASES = {
    "lagged effects": ({}, ["tdrl", "caring", "idol"]),
    "instantaneous effects": (
        {"graph": "random", "mechanisms": "linear", "density": 0.8, "dependence": 0.4},
        ["tdrl", "idol"],
    ),
    "afterimages": ({"persistence": 0.7, "frames": 64}, ["tdrl", "caring"]),
    "changing means and spreads": ({"lag": 0, "segments": 16, "strength": 1}, ["ivae"]),
    "changing means": (
        {
            "lag": 0,
            "frames": 256,
            "segments": 256,
            "segment_change": "shift",
            "strength": 1,
            "samples": 60_000,
        },
        ["tcl"],
    ),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("methods", nargs="*")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
console.quiet = True
print("| Sequences | Method | MCC | Seconds |\n|---|---|---|---|")
for case, (scene, methods) in CASES.items():
    data = crlkit.generate(
        "synthetic", design="sequences", seed=arguments.seed, structure_seed=arguments.seed, **scene
    )
    for method in (name for name in methods if name in (arguments.methods or methods)):
        started = time.process_time()
        run = crlkit.train(method, data, seed=arguments.seed, report=False, force=True)
        seconds, mcc = (
            time.process_time() - started,
            crlkit.evaluate(run, data, metrics="mcc", context=False)["mcc"],
        )
        print(f"| {case} | `{method}` | {mcc:.3f} | {seconds:.0f} |", flush=True)
