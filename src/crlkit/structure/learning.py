"""`--graph learn`: estimate the causal graph from the labels of the training rows."""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from crlkit.core.arrays import to_array
from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.core.progress import say
from crlkit.core.threads import limited_threads
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset, Description
from crlkit.data.loading import load_data
from crlkit.metrics.diagnostics import listed
from crlkit.structure.directions import causes_first, undirected_edges
from crlkit.structure.evidence import FEWEST_ROWS, Evidence
from crlkit.structure.mechanisms import NOISE_FLOOR, Mechanisms
from crlkit.structure.results import LearnedEdge, LearnedGraph
from crlkit.structure.search import Dag, DagSearch, edges_of

MOST_VARIABLES = 100
FEW_ROWS = 500
GIVE_IT = 'Give the graph with --graph "a->b, a->c"'


def learn_graph(data: Any, *, seed: int = 0, **options: Any) -> LearnedGraph:
    """Estimate the graph of anything that `load_data` takes, from its training labels.

    A (rows, codes) array or tensor counts as labels, named `code.0` and so on, or by `variables`.
    Environments, with or without recorded targets, and pairs direct edges that observation alone cannot.
    The data's own graph, if it has one, serves only to compute `distance`.
    """
    if seed < 0:
        raise CrlkitError(f"The seed must be 0 or more, but got {seed}.")
    if getattr(data, "ndim", None) == 2 and not isinstance(data, pd.DataFrame):
        data = _matrix_as_labels(data, options.pop("variables", None))
    if options or not isinstance(data, Dataset):
        data = load_data(data, **options)
    evidence = _evidence(data, seed)
    # Sums are rounded differently on another number of threads, and a resumed run must get the same graph.
    with limited_threads(1):
        search = DagSearch(Mechanisms(evidence))
        dag = search.run(seed)
        open_edges = undirected_edges(dag, {edge for edge in edges_of(dag) if search.reversible(dag, *edge)})
        graph = Graph.of(data.names, ((data.names[a], data.names[b]) for a, b in edges_of(dag)))
        place = causes_first(dag, open_edges).index
        edges = [
            LearnedEdge(
                parent=data.names[min(parent, child, key=place)],
                child=data.names[max(parent, child, key=place)],
                directed=(parent, child) not in open_edges,
                confidence=_confidence(search, dag, graph, parent, child),
            )
            for parent, child in edges_of(dag)
        ]
        fits = [search.mechanisms.fit(child, parents) for child, parents in enumerate(dag)]
    learned = LearnedGraph(
        variables=list(data.names),
        edges=edges,
        rows=len(evidence.values),
        evidence=_describe(evidence),
        changes={
            name: len(fit.changes)
            for name, fit, recorded in zip(data.names, fits, evidence.recorded, strict=True)
            if fit.changes and not recorded
        },
    )
    determined = [name for name, fit in zip(data.names, fits, strict=True) if fit.unexplained < NOISE_FLOOR]
    learned.notes = _notes(learned, evidence, determined)
    learned.distance = None if data.graph is None else learned.distance_from(data.graph)
    return learned


def wants_learning(options: dict[str, Any]) -> bool:
    """Whether data options say `graph="learn"`, which is then taken out of them."""
    wanted = isinstance(options.get("graph"), str) and options["graph"].strip() == "learn"
    if wanted:
        del options["graph"]
    return wanted


def with_learned_graph(data: Dataset, seed: int = 0) -> tuple[Dataset, dict[str, Any]]:
    """The data with an estimate in place of its graph, and that estimate in stored form."""
    learned = learn_graph(data, seed=seed)
    say(str(learned))
    return replace(data, description=replace(data.description, graph=learned.graph)), learned.to_dict()


def _matrix_as_labels(matrix: Any, names: Any) -> Dataset:
    """Every row is a training row."""
    values = to_array(matrix, "the codes")
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    names = [f"code.{index}" for index in range(values.shape[1])] if names is None else list(names)
    if values.dtype.kind not in "biuf" or not len(names) == len(set(names)) == values.shape[1]:
        raise CrlkitError(
            f"The codes are {values.dtype} {values.shape}, with {len(set(names))} names. Give numbers, and "
            "one name for each column."
        )
    table = pd.DataFrame(values.astype(float), columns=[f"factor/{name}" for name in names])
    table = table.assign(file=table.index.astype(str), split="train", instance=table.index)
    return Dataset(Description(tuple(map(Variable, names))), table, values)


def _evidence(data: Dataset, seed: int) -> Evidence:
    if not data.variables:
        raise CrlkitError("--graph learn needs labels, and the data has none. Give them with --labels FILE.")
    if len(data.variables) > MOST_VARIABLES:
        raise CrlkitError(
            f"--graph learn takes up to {MOST_VARIABLES} variables, and the data has {len(data.names):,}. "
            "Choose some with --variables."
        )
    if "time" in data.table and data.table["time"].nunique() > 1:
        raise CrlkitError(f"--graph learn takes independent rows, not the frames of clips. {GIVE_IT}.")
    evidence = Evidence.of(data, seed)
    if len(evidence.values) < FEWEST_ROWS:
        raise CrlkitError(
            f"--graph learn needs {FEWEST_ROWS} labelled training instances, and there are "
            f"{len(evidence.values)}. {GIVE_IT}, or use more labels."
        )
    return evidence


def _confidence(search: DagSearch, dag: Dag, graph: Graph, parent: int, child: int) -> float:
    """A log-likelihood ratio m has a variance of about 2m, to which the coefficients add their own."""
    effects = graph.descendants(graph.names[child])
    others = frozenset(other for other, name in enumerate(graph.names) if name not in effects)
    rivals = (dag[child] - {parent}, search.parents(child, others - {parent, child}))
    margin = min(search.mechanisms.advantage(child, dag[child], rival) for rival in rivals)
    spread = math.sqrt(2 * abs(margin) + 2 * len(search.mechanisms.bases[parent].curve))
    return round(NormalDist().cdf(margin / spread), 3) if math.isfinite(margin) else float(margin > 0)


def _describe(evidence: Evidence) -> str:
    sources = []
    if (count := len(evidence.environments)) > 1:
        sources.append(
            f"{count} environments with {'known' if evidence.recorded.all() else 'unknown'} targets"
        )
    if evidence.forbidden.sum() > len(evidence.variables):
        sources.append("pairs")
    return f"using {' and '.join(sources)}" if sources else "by observation alone"


def _notes(learned: LearnedGraph, evidence: Evidence, determined: list[str]) -> list[str]:
    notes = []
    if learned.undirected:
        chosen = listed(f"{parent} -> {child}" for parent, child in learned.undirected)
        notes.append(
            f"The data cannot direct the edges marked --. A model gets {chosen}, by the order of the "
            "variables. That choice is arbitrary, so an intervention that depends on it is refused until you "
            "confirm it with --direct. If you know better, give the graph with --graph."
        )
    if determined and any(edge.confidence < 0.9 for edge in learned.edges if edge.child in determined):
        notes.append(
            f"Other labels determine {listed(determined)} almost exactly. A confidence near 0.5 means that "
            "other parents would do so too."
        )
    counts = np.isfinite(evidence.values).sum(axis=0)
    if scarce := [name for name, count in zip(learned.variables, counts, strict=True) if count < FEW_ROWS]:
        notes.append(f"Fewer than {FEW_ROWS} rows label {listed(scarce)}, so edges may be missing or wrong.")
    return notes
