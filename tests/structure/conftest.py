import numpy as np
import pandas as pd
import pytest

from crlkit import Graph, Variable
from crlkit.data.dataset import Dataset, Description
from crlkit.data.designs.base import DESIGNS
from crlkit.data.splits import with_splits
from crlkit.scenes.base import SCENES


def without_pictures(variables, graph, columns):
    table = pd.DataFrame(columns)
    table = table if "instance" in table else table.assign(instance=table.index)
    return Dataset(Description(tuple(variables), graph), with_splits(table), np.zeros((len(table), 1), "f"))


@pytest.fixture
def scene_labels():
    """A scene's labels as `generate` draws them, without the cost of rendering."""

    def draw(name, design="iid", *, targets=True, samples=None, **settings):
        scene, plan = SCENES.get(name)(**settings), DESIGNS.get(design)()
        scm = scene.causal_model()
        drawn = plan.draw(scene, scm, np.random.default_rng(0), samples or scene.default_samples)
        values = plan.evaluate(scene, scm, drawn)
        columns = {k: v for k, v in drawn.columns(scm).items() if targets or not k.startswith("target/")}
        labels = {f"factor/{name}": values[name] for name in scm.graph.names}
        return without_pictures(scm.variables, scm.graph, columns | labels)

    return draw


@pytest.fixture
def labels():
    """A dataset of the given columns, continuous unless `kinds` has a Variable of that name."""

    def make(graph=None, kinds=(), **columns):
        variables = {name: Variable(name) for name in columns} | {v.name: v for v in kinds}
        graph = None if graph is None else Graph.parse(graph, columns)
        return without_pictures(variables.values(), graph, {f"factor/{k}": v for k, v in columns.items()})

    return make
