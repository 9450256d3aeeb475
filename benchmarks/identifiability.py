"""Each image method on synthetic data that meets its assumptions, and on data that breaks one.

Usage: python benchmarks/identifiability.py [METHOD ...] [--seeds 101 102 103]

Methods keep their defaults, but for the number of codes. A seed chooses the process, samples and weights.
Scores are on the test split, for seeds that no default was chosen on.
"""

import argparse
from dataclasses import dataclass, field

import joblib

import crlkit
from crlkit.core.progress import quiet

SHIFTING = {"graph": "none", "design": "environments", "changes": "all", "intervention": "shift,noise"}
PARTLY_SHIFTING = SHIFTING | {"targets": "z1,z2,z3", "environments": 11}
SPARSE = {"graph": "none", "mixing": "sparse", "features": 10}
VIEWS = {"design": "views"}


@dataclass
class Case:
    methods: list[str]
    metric: str
    data: dict
    breach: str
    broken: dict
    """The settings of the scene that break the assumption."""
    settings: dict = field(default_factory=dict)
    scored: int = 5
    """The first so many variables are scored."""


CASES = [
    Case(
        ["supervised", "causal-vae", "scm-vae"], "mcc", {}, "noisy observations", {"observation_noise": 1.5}
    ),
    Case(["ivae"], "mcc", SHIFTING, "2 environments, not 11", {"environments": 2}),
    Case(["ivae"], "mcc", SHIFTING, "dependent variables", {"graph": "random"}),
    Case(
        ["sufficient-change"],
        "mcc",
        PARTLY_SHIFTING,
        "1 of the 3 changes",
        {"targets": "z1"},
        {"codes": 3, "style_dim": 2},
        scored=3,
    ),
    Case(["mechanism-sparsity"], "mcc", SPARSE, "dense mixing", {"mixing": "network"}),
    Case(
        ["multiview", "contrastive"],
        "r2",
        VIEWS,
        "10 shared variables, 5 codes",
        {"variables": 10},
        {"codes": 5},
    ),
]


def measure(method, case, scene, seed):
    with quiet():
        data = crlkit.generate("synthetic", seed=seed, structure_seed=seed, **scene)
        run = crlkit.train(method, data, seed=seed, threads=1, report=False, **case.settings)
        test = data.split("test")
        codes = run.encode(test)[:, [not name.startswith("style.") for name in run.code_names]]
    factors = test.factors[:, : case.scored]
    return crlkit.score(factors, codes, metrics=[case.metric], context=False)[case.metric]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    arguments = parser.parse_args()
    rows = [(name, case) for case in CASES for name in case.methods if name in (arguments.methods or [name])]
    scores = joblib.Parallel(-1, return_as="generator", batch_size=1)(
        joblib.delayed(measure)(method, case, scene, seed)
        for method, case in rows
        for scene in (case.data, case.data | case.broken)
        for seed in arguments.seeds
    )
    print("| Method | Score | Assumptions met | Broken | By |\n|---|---|---|---|---|")
    for method, case in rows:
        met, broken = (", ".join(f"{next(scores):.3f}" for _ in arguments.seeds) for _ in range(2))
        print(f"| `{method}` | {case.metric} | {met} | {broken} | {case.breach} |", flush=True)


if __name__ == "__main__":
    main()
