"""The figures of docs/label-free.md: default settings, on data seeds that nothing was tuned on.

python benchmarks/label_free.py [ROW ...] [--seeds 2 3 4] [--set nuisance=true] [--option objective=paper]
"""

import argparse
import json
import time

import numpy as np
import pandas as pd

import crlkit
from crlkit.core.progress import quiet

PAIRS = {"design": "pairs", "samples": 20_000}
ENVIRONMENTS = {"design": "environments", "samples": 20_000}
CLIPS = {"design": "sequences", "intervention_rate": 0.1}
ROWS = {
    "circuit": ("ilcm", "circuit", PAIRS),
    "spring": ("ilcm", "spring", PAIRS | {"mechanism_noise": 0.5}),
    "refraction": ("contrastive-interventions", "refraction", ENVIRONMENTS | {"mechanism_noise": 0.5}),
    "falling": ("citris", "falling", CLIPS),
    "robot": ("citris", "robot", CLIPS),
    "circuit-baseline": ("ada-gvae", "circuit", PAIRS),
    "vector-pairs": ("ilcm", "synthetic", PAIRS),
    "vector-environments": (
        "contrastive-interventions",
        "synthetic",
        ENVIRONMENTS | {"mechanisms": "linear"},
    ),
    "vector-clips": ("citris", "synthetic", CLIPS),
    "vector-baseline": ("ada-gvae", "synthetic", PAIRS | {"graph": "none"}),
}
NAMING_ROWS = 20


def measure(row: str, seed: int, scene_settings: dict, options: dict) -> dict:
    method, scene, design = ROWS[row]
    data = crlkit.generate(scene, seed=seed, **design | scene_settings)
    start = time.process_time()
    run = crlkit.train(method, data, report=False, force=True, **options)
    found = {"cpu_seconds": time.process_time() - start, "agreement": run.agreement and run.agreement.mean}
    named = row == "circuit" and not scene_settings
    if named:
        training = data.split("train")
        run.name_codes(training.subset(np.random.default_rng(0).permutation(len(training))[:NAMING_ROWS]))
    metrics = "mcc,r2_sep" if method == "citris" else "mcc,dci"
    scores = crlkit.evaluate(run, data, metrics=metrics, context=False, intervened=method == "citris")
    found |= {key: scores.get(key) for key in ("mcc", "dci_disentanglement", "shd", "target_accuracy")}
    if scores.intervened:
        found["r2_sep"] = scores.intervened["metrics"]["r2_sep"]["value"]
    if scores.counterfactuals:
        found["counterfactual_error"] = np.mean(
            [v["error"] for v in scores.counterfactuals["variables"].values()]
        )
    found = {key: round(float(value), 3) for key, value in found.items() if value is not None}
    per_variable = {name: round(value, 2) for name, value in scores.metrics["mcc"]["per_factor"].items()}
    print(row, seed, json.dumps(scene_settings | options | found), per_variable, flush=True)
    return {"row": row} | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[2, 3, 4])
    for flag in ("--set", "--option"):
        parser.add_argument(flag, action="append", default=[], type=lambda text: text.split("=", 1))
    given = parser.parse_args()
    with quiet():
        results = [
            measure(row, seed, dict(given.set), dict(given.option))
            for seed in given.seeds
            for row in given.rows
        ]
    print(pd.DataFrame(results).groupby("row", sort=False).median().to_string(na_rep=""))


if __name__ == "__main__":
    main()
