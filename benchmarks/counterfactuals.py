"""ICM-VAE with its default settings on the built-in scenes: with all labels, few labels and dirty data.

    python benchmarks/counterfactuals.py [CASE ...]

Prints MCC, also under intervention, and each counterfactual error, as medians. A run has one core.
"""

import argparse
import statistics
import tempfile
from dataclasses import replace

import joblib
import numpy as np

import crlkit
from crlkit.core.progress import quiet

FEW = {"label_fraction": 0.01}
CASES = {
    "pendulum": ("icm-vae", "pendulum", {}),
    "flow": ("icm-vae", "flow", {}),
    "circuit": ("icm-vae", "circuit", {}),
    "spring": ("icm-vae", "spring", {}),
    "figure": ("icm-vae", "figure", {}),
    "circuit-nuisance": ("icm-vae", "circuit", {}),
    "spring-nuisance": ("icm-vae", "spring", {}),
    "pendulum-few": ("icm-vae", "pendulum", FEW),
    "pendulum-few-supervised": ("supervised", "pendulum", FEW),
    "spring-few": ("icm-vae", "spring", FEW),
    "spring-few-supervised": ("supervised", "spring", FEW),
    "spring-noisy-labels": ("icm-vae", "spring", {}),
    "spring-wrong-labels": ("icm-vae", "spring", {}),
}


def dirtied(data, wrong):
    """A third of the cells empty. The rest get noise of 5% of their spread, or 5% get another row's value."""
    rng, labels = np.random.default_rng(1), data.factors
    if wrong:
        labels = np.where(rng.random(labels.shape) < 0.05, rng.permuted(labels, axis=0), labels)
    else:
        labels = labels + 0.05 * labels.std(0) * rng.normal(size=labels.shape)
    labels = np.where(rng.random(labels.shape) < 1 / 3, np.nan, labels)
    return replace(
        data, table=data.table.assign(**{f"factor/{n}": labels[:, i] for i, n in enumerate(data.names)})
    )


def measure(case, seed):
    method, scene, settings = CASES[case]
    with quiet(), tempfile.TemporaryDirectory() as out:
        if case.endswith("-labels"):
            clean = crlkit.generate(scene, samples=3000, observation_noise=0.05)
            seen = dirtied(clean, wrong="wrong" in case)
        else:
            clean = seen = crlkit.generate(
                scene, **({"nuisance": True} if case.endswith("-nuisance") else {})
            )
        run = crlkit.train(method, seen, out=out, seed=seed, threads=1, report=False, **settings)
        scores = crlkit.evaluate(run, clean, metrics=["mcc"], context=False, counterfactual_rows=256)
        figures = {"steps": run.history["step"].iloc[-1], "MCC": scores["mcc"]}
        figures["MCC under intervention"] = scores.intervened["metrics"]["mcc"]["value"]
        figures["MCC under intervention"] = scores.intervened["metrics"]["mcc"]["value"]
    variables = (scores.counterfactuals or {}).get("variables", {})
    return figures | {name: row["error"] for name, row in variables.items() if row.get("error")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    jobs = (
        joblib.delayed(measure)(case, seed) for case in arguments.cases for seed in range(arguments.seeds)
    )
    results = joblib.Parallel(-1, return_as="generator", batch_size=1)(jobs)
    for case in arguments.cases:
        runs = [next(results) for _ in range(arguments.seeds)]
        medians = (f"{name} {statistics.median(run[name] for run in runs):.4g}" for name in runs[0])
        print(f"{case}: {', '.join(medians)}", flush=True)
