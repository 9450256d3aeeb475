"""How near `effect` comes to the simulators' curves, and how often its 95% intervals cover them.

python benchmarks/effects.py [--seeds 5] [--samples N] [SCENE ...]

Effects are fitted to labels, so nothing is rendered or trained. Every cause is paired with every effect.
"""

import argparse
import time

import numpy as np
import pandas as pd

from crlkit.data.dataset import Dataset, Description
from crlkit.scenes.base import SCENES
from crlkit.scm.model import Intervention
from crlkit.structure.effects import Responses
from crlkit.structure.evidence import Evidence

STILL = ["pendulum", "flow", "circuit", "spring", "refraction", "plasticine", "slope", "figure", "synthetic"]
TRUTH_ROWS, TRAINING_SHARE, QUANTILES = 100_000, 0.8, [0.02, 0.25, 0.5, 0.75, 0.98]


def responses(scm, rows, seed):
    values = scm.sample(np.random.default_rng(seed), rows)
    table = pd.DataFrame({f"factor/{name}": values[name] for name in scm.graph.names})
    table = table.assign(split="train", instance=table.index)
    data = Dataset(Description(scm.variables, scm.graph), table, np.zeros((rows, 1), np.float32))
    return Responses(Evidence.of(data), scm.graph)


def mean_and_deviation(variable, values):
    """Of a category's shares, the deviation is taken as 0.5, the largest that a share can have."""
    if variable.kind == "categorical":
        return np.bincount(values.astype(int), minlength=len(variable.categories)) / len(values), 0.5
    return np.array([values.mean()]), values.std()


def measure(name, seeds, samples):
    scene = SCENES.get(name)()
    scm, rows = scene.causal_model(), int(TRAINING_SHARE * (samples or scene.default_samples))
    noise = scm.sample_noise(np.random.default_rng(1000), TRUTH_ROWS)
    usual, fits, found = scm.evaluate(noise), [responses(scm, rows, seed) for seed in range(seeds)], []
    for of in scm.variables:
        grid = np.unique(np.quantile(usual[of.name], QUANTILES, method="nearest"))
        worlds = [scm.evaluate(noise, {of.name: Intervention(value)}) for value in grid]
        asked = [*map(of.show, grid)] if of.kind == "categorical" else grid
        for on in (variable for variable in scm.variables if variable.name in scm.graph.descendants(of.name)):
            truth = np.concatenate([mean_and_deviation(on, world[on.name])[0] for world in worlds])
            for seed, fit in enumerate(fits):
                table = fit.effect(of.name, on.name, asked, seed).table
                table["error"] = abs(table["mean"] - truth) / mean_and_deviation(on, usual[on.name])[1]
                table["covered"] = (table["low"] - 1e-9 <= truth) & (truth <= table["high"] + 1e-9)
                found.append(table.assign(pair=f"{of.name} on {on.name}"))
    return pd.concat(found, ignore_index=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("scenes", nargs="*", default=STILL)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--samples", type=int)
    arguments = parser.parse_args()
    print("Of the supported values: errors in deviations of the outcome, and the intervals' coverage.")
    print("scene       supported  mean error  within 0.05  largest  covered  CPU s  worst")
    for name in arguments.scenes:
        started, table = time.process_time(), measure(name, arguments.seeds, arguments.samples)
        inside = table[table["supported"]]
        error = inside["error"]
        print(
            f"{name:11} {len(inside) / len(table):9.0%} {error.mean():11.3f} {(error <= 0.05).mean():12.0%} "
            f"{error.max():8.3f} {inside['covered'].mean():8.0%} {time.process_time() - started:6.0f}  "
            f"{inside['pair'][error.idxmax()]}",
            flush=True,
        )
