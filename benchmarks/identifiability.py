"""Each image method on synthetic data that meets its assumptions, and on data that breaks one.

Usage: python benchmarks/identifiability.py [METHOD ...] [--seeds 3]

Methods keep their defaults, but for the number of codes. Scores are on the test split.
"""

import argparse
import statistics
from dataclasses import dataclass, field

import crlkit
from crlkit.core.progress import console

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
    data = crlkit.generate("synthetic", **scene)
    run = crlkit.train(method, data, seed=seed, report=False, **case.settings)
    test = data.split("test")
    codes = run.encode(test)[:, [not name.startswith("style.") for name in run.code_names]]
    factors = test.factors[:, : case.scored]
    return crlkit.score(factors, codes, metrics=[case.metric], context=False)[case.metric]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    console.quiet = True
    print("| Method | Score | Assumptions met | Broken | By |\n|---|---|---|---|---|")
    for case in CASES:
        for method in (name for name in case.methods if name in (arguments.methods or case.methods)):
            met, broken = (
                statistics.mean(measure(method, case, scene, seed) for seed in range(arguments.seeds))
                for scene in (case.data, case.data | case.broken)
            )
            print(f"| `{method}` | {case.metric} | {met:.3f} | {broken:.3f} | {case.breach} |", flush=True)


if __name__ == "__main__":
    main()
