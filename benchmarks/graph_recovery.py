"""How well and how fast `--graph learn` recovers known graphs, beside causal-learn if that is installed.

Usage: python benchmarks/graph_recovery.py [scenes] [synthetic] [large] [peers] [PUBLIC_FOLDER ...]

A public folder is named after its scene: pendulum or flow. Each line has one distance per seed.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import crlkit
from crlkit.core.progress import quiet
from crlkit.data.dataset import Dataset, Description
from crlkit.data.designs.base import DESIGNS
from crlkit.data.splits import with_splits
from crlkit.scenes.base import SCENES
from crlkit.structure.contradictions import contradictions

SEEDS = (0, 1, 2)
FRESH_STRUCTURES = range(100, 110)
"""No setting of the learner was chosen on these."""
DESIGN_COLUMNS = (("iid", True), ("environments", True), ("environments", False), ("pairs", False))


def labels(name, design, seed, targets=True, **settings):
    """A scene's labels at its default size. The pictures play no part, so none is drawn."""
    scene, plan = SCENES.get(name)(**settings), DESIGNS.get(design)()
    scm = scene.causal_model()
    draw = plan.draw(scene, scm, np.random.default_rng(seed), scene.default_samples)
    values = plan.evaluate(scene, scm, draw)
    columns = {key: value for key, value in draw.columns(scm).items() if targets or "target/" not in key}
    table = pd.DataFrame(columns | {f"factor/{name}": values[name] for name in scm.graph.names})
    return Dataset(Description(scm.variables, scm.graph), with_splits(table, seed), np.zeros((len(table), 1)))


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def report(title, datasets):
    learned, seconds = zip(*(timed(crlkit.learn_graph, data) for data in datasets), strict=True)
    alarms, checks = zip(*(timed(contradictions, data) for data in datasets), strict=True)
    print(
        f"{title:42} distance {[graph.distance for graph in learned]}, "
        f"undirected {[len(graph.undirected) for graph in learned]}, {np.median(seconds):.2f} s; "
        f"check {np.median(checks):.2f} s, {sum(map(len, alarms))} false alarms",
        flush=True,
    )
    return learned


def across_designs(name, draw):
    for design, targets in DESIGN_COLUMNS:
        report(f"{name}, {design}{', no targets' * (not targets)}", draw(design, targets))


def scenes():
    for name in ("circuit", "pendulum", "flow", "spring", "refraction", "plasticine", "figure", "slope"):
        across_designs(name, lambda design, known, name=name: [labels(name, design, s, known) for s in SEEDS])


def structures(design, targets=True, variables=10, seeds=FRESH_STRUCTURES):
    return [labels("synthetic", design, s, targets, variables=variables, structure_seed=s) for s in seeds]


def synthetic():
    report(
        "synthetic 10, default structure",
        [labels("synthetic", "environments", s, variables=10) for s in SEEDS],
    )
    across_designs("synthetic 10", structures)


def large():
    report("synthetic 50, environments", structures("environments", variables=50, seeds=FRESH_STRUCTURES[:3]))


def peers():
    """PC and GES with their defaults. They take neither targets nor curved mechanisms."""
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.ScoreBased.GES import ges

    searches = {"PC": lambda x: pc(x, show_progress=False).G.graph, "GES": lambda x: ges(x)["G"].graph}
    cases = {name: [labels(name, "iid", seed) for seed in SEEDS] for name in ("circuit", "pendulum", "flow")}
    for name, datasets in (cases | {"synthetic 10": structures("iid")}).items():
        for title, search in searches.items():
            distances = []
            for data in datasets:
                # An arrow from i to j is -1 at (i, j) and 1 at (j, i).
                true = np.array([[a in data.graph.parents(b) for b in data.names] for a in data.names], int)
                distances.append(
                    int(np.triu(_differs(search(data.split("train").factors), true.T - true)).sum())
                )
            print(f"{f'{name}, iid, {title}':42} distance {distances}", flush=True)


def _differs(found, true):
    return (found != true) | (found.T != true.T)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scenes, synthetic, large, peers)}
    for word in sys.argv[1:] or ["scenes", "synthetic"]:
        if word in parts:
            parts[word]()
        else:
            with quiet():
                public = crlkit.load_data(word, like=Path(word).name)
            print(*report(word, [public]))
