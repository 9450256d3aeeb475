from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest

import crlkit
from crlkit import CrlkitError, Graph, Variable, learn_graph
from crlkit.structure.contradictions import contradictions
from crlkit.structure.directions import causes_first, undirected_edges
from crlkit.structure.results import LearnedEdge, LearnedGraph
from crlkit.structure.search import edges_of
from crlkit.training.signals import with_fewer_labels


def edges(learned):
    return {str(edge) for edge in learned.edges}


def noise(count, rows=3000):
    return np.random.default_rng(0).normal(size=(count, rows))


@pytest.mark.parametrize("name", ["circuit", "pendulum", "flow", "spring", "figure"])
@pytest.mark.parametrize(
    ("design", "targets"), [("environments", True), ("environments", False), ("pairs", False)]
)
def test_interventions_give_the_exact_graph(scene_labels, name, design, targets):
    learned = learn_graph(scene_labels(name, design, targets=targets))
    assert learned.distance == 0, learned
    assert min(edge.confidence for edge in learned.edges) > 0.9


def test_ten_variables_with_environments(scene_labels):
    assert (
        learn_graph(scene_labels("synthetic", "environments", variables=10, structure_seed=7)).distance <= 2
    )


def test_many_variables_are_screened_first(scene_labels):
    data = scene_labels("synthetic", "environments", variables=20, samples=8000, structure_seed=7)
    assert learn_graph(data).distance <= 2


def test_unknown_targets_are_found(scene_labels):
    learned = learn_graph(scene_labels("circuit", "environments", targets=False))
    assert learned.changes == {"arm": 1, "blue": 1, "green": 1, "red": 1}


def test_observation_directs_a_collider_but_not_a_chain(labels):
    a, b, c, d = noise(4)
    assert edges(learn_graph(labels(a=a, b=b, c=a + b + c, d=a + b + c + d))) == {
        "a -> c",
        "b -> c",
        "c -> d",
    }
    chain = learn_graph(labels(a=a, b=a + b, c=a + b + c))
    assert edges(chain) == {"a -- b", "b -- c"}
    assert str(chain.graph) == "a -> b, b -> c"
    assert "arbitrary" in chain.notes[0]


def test_independent_and_constant_variables_get_no_edges(labels):
    a, b, c = noise(3)
    assert not learn_graph(labels(a=a, b=np.exp(2 * b), c=c > 1, d=0 * a, e=np.nan * a)).edges


def test_mechanisms_that_correlation_misses(labels):
    a, b, c, d = noise(4)
    assert edges(learn_graph(labels(a=a, b=a**2 + b))) == {"a -- b"}
    kinds = [Variable("kind", "categorical", ("x", "y", "z")), Variable("turn", "circular")]
    kind, turn = np.digitize(a, [-0.5, 0.5]), 3 * b % (2 * np.pi)
    data = labels(kinds=kinds, kind=kind, turn=turn, size=(kind == 1) + np.cos(2 * turn) + c / 2, other=d)
    assert edges(learn_graph(data)) == {"kind -> size", "turn -> size"}


def test_interchangeable_parents_lower_the_confidence(labels):
    a, b, c = noise(3)
    learned = learn_graph(labels(a=a, twin=2 * a, b=b, effect=a + b + c))
    found = {edge.parent: edge.confidence for edge in learned.edges if edge.child == "effect"}
    assert found.pop("b") > 0.99
    assert list(found.values()) == [pytest.approx(0.5, abs=0.05)]


def test_empty_cells_and_a_mistyped_label(scene_labels):
    data = scene_labels("spring", "environments")
    values = np.where(np.random.default_rng(0).random(data.factors.shape) < 1 / 3, np.nan, data.factors)
    values[np.flatnonzero(data.table["split"] == "train")[0]] = 1e6
    table = data.table.assign(**{f"factor/{name}": v for name, v in zip(data.names, values.T, strict=True)})
    assert learn_graph(replace(data, table=table)).distance == 0


def test_only_the_remaining_training_labels_are_read(scene_labels):
    data = with_fewer_labels(scene_labels("circuit"), 0.5, seed=0)
    learned, table = learn_graph(data), data.table.copy()
    assert learned.rows == np.isfinite(data.split("train").factors[:, 0]).sum()
    table.loc[table["split"] != "train", [f"factor/{name}" for name in data.names]] = 7.0
    table[[f"noise/{name}" for name in data.names]] = 0.0
    blind = learn_graph(replace(data, table=table, description=replace(data.description, graph=None)))
    assert blind == learned.model_copy(update={"distance": None})


def test_views_of_an_instance_count_once(scene_labels):
    data = scene_labels("circuit", "views")
    assert learn_graph(data).rows == data.split("train").table["instance"].nunique()


def test_refusals_name_a_remedy(labels):
    with pytest.raises(CrlkitError, match="needs 20 labelled"):
        learn_graph(labels(a=np.arange(10.0), b=np.arange(10.0)))
    with pytest.raises(CrlkitError, match="--variables"):
        learn_graph(labels(**{f"v{number}": column for number, column in enumerate(noise(101, 30))}))
    data = labels(a=noise(1)[0])
    with pytest.raises(CrlkitError, match="frames of clips"):
        learn_graph(replace(data, table=data.table.assign(time=data.table.index % 2)))


def test_distance_counts_missing_extra_reversed_and_undirected_edges():
    found = [("a", "b", True), ("c", "b", True), ("c", "d", False), ("a", "d", True)]
    learned = LearnedGraph(
        variables=list("abcde"),
        edges=[LearnedEdge(parent=a, child=b, directed=directed, confidence=1) for a, b, directed in found],
        rows=0,
        evidence="",
    )
    assert learned.distance_from(Graph.parse("a->b->c->d->e", "abcde")) == 4


@pytest.mark.parametrize("seed", range(40))
def test_directions_agree_with_every_equivalent_graph(seed):
    def colliders(arrows):
        joined = set(map(frozenset, arrows))
        return {(a, b, c) for a, b in arrows for c, d in arrows if b == d and a < c and {a, c} not in joined}

    def along(order):
        return {tuple(sorted(edge, key=order.index)) for edge in true}

    rng = np.random.default_rng(seed)
    true = {edge for edge in combinations(rng.permutation(5).tolist(), 2) if rng.random() < 0.65}
    fixed = {edge for edge in sorted(true) if rng.random() < 0.2}
    dag = tuple(frozenset(a for a, b in true if b == child) for child in range(5))
    graphs = (along(order) for order in permutations(range(5)))
    equivalent = [graph for graph in graphs if colliders(graph) == colliders(true) and fixed <= graph]
    undirected = undirected_edges(dag, set(edges_of(dag)) - fixed)
    assert undirected == true - set.intersection(*equivalent)
    assert along(causes_first(dag, undirected)) in equivalent


def test_a_run_uses_and_reports_the_learned_graph(cli, tmp_path):
    data = crlkit.generate("synthetic", out=tmp_path / "data", variables=3, graph="z3->z1", samples=1200)
    arguments = ("train", "icm-vae", data.folder, "--graph", "learn", "--steps", 5, "--out", tmp_path / "run")
    graph = cli(*arguments, "--json").json["graph"]
    assert [(e["parent"], e["child"], e["directed"]) for e in graph["edges"]] == [("z1", "z3", False)]
    assert graph["distance"] == 1
    assert str(crlkit.load_run(tmp_path / "run").method.task.graph) == "z1 -> z3"
    assert "z1 -- z3" in (tmp_path / "run/report.html").read_text()
    again = cli(*arguments)
    assert "already holds this run" in again.err
    assert "z1 -- z3" in again.out
    assert cli("inspect", data.folder, "--graph", "learn", "--json").json["learned_graph"] == graph


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_awkward_tables_give_a_graph_or_a_refusal(labels, seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([15, 40, 150, 600])
    a, b = rng.normal(size=(2, rows))
    choices = [
        a,
        a,
        a + b,
        0 * a,
        np.nan * a,
        1e12 + a,
        1e-30 * b,
        1.0 * (a > 2.5),
        np.exp(9 * b),
        a.round() % 3,
    ]
    picked = rng.integers(len(choices), size=rng.choice([1, 2, 5, 14]))
    gaps = rng.random((len(picked), rows)) < rng.choice([0, 0.3, 0.9])
    columns = {f"v{i}": np.where(gaps[i], np.nan, choices[choice]) for i, choice in enumerate(picked)}
    kinds = [Variable(f"v{i}", "categorical", ("x", "y", "z")) for i in np.flatnonzero(picked == 9)]
    data = labels("none", kinds, **columns)
    environment = rng.integers(rng.choice([1, 3, 50]), size=rows)
    extras = {
        "environment": environment,
        "target/v0": environment >= seed % 3,
        "pair": rng.integers(2, size=rows),
    }
    data = replace(data, table=data.table.assign(**{k: v for k, v in extras.items() if rng.random() < 0.5}))
    assert all("no edge joins them" in warning for warning in contradictions(data))
    try:
        learned = learn_graph(data)
    except CrlkitError as error:
        assert "labelled training instances" in str(error)
    else:
        assert learned.graph.names == data.names
        assert all(0 <= edge.confidence <= 1 for edge in learned.edges)
