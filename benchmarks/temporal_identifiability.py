"""The temporal methods on synthetic sequences that meet their assumptions, and TDRL where its own are broken.

Usage: python benchmarks/temporal_identifiability.py [METHOD ...] [--seeds 0 1 2]

Methods keep their defaults. A seed chooses the process, samples and weights. Scores are on the test split.
"""

import argparse

import joblib

import crlkit
from crlkit.core.progress import quiet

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


def measure(method, scene, seed):
    with quiet():
        data = crlkit.generate("synthetic", design="sequences", seed=seed, structure_seed=seed, **scene)
        run = crlkit.train(method, data, seed=seed, threads=1, report=False)
        return crlkit.evaluate(run, data, metrics="mcc", context=False)["mcc"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    rows = [
        (case, name) for case in CASES for name in CASES[case][1] if name in (arguments.methods or [name])
    ]
    scores = joblib.Parallel(-1, return_as="generator", batch_size=1)(
        joblib.delayed(measure)(method, CASES[case][0], seed)
        for case, method in rows
        for seed in arguments.seeds
    )
    print("| Sequences | Method | MCC |\n|---|---|---|")
    for case, method in rows:
        print(
            f"| {case} | `{method}` | {', '.join(f'{next(scores):.3f}' for _ in arguments.seeds)} |",
            flush=True,
        )
