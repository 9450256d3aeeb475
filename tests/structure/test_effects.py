import numpy as np
import pytest

from crlkit import CrlkitError, Graph, Variable
from crlkit.structure.ambiguity import Ambiguity
from crlkit.structure.effects import Responses
from crlkit.structure.evidence import Evidence


def responses(data):
    return Responses(Evidence.of(data), data.graph)


def test_a_confounder_is_adjusted_for_and_a_mediator_followed(labels):
    c, *noise = np.random.default_rng(0).normal(size=(4, 1500))
    x = c + noise[0]
    m = np.sin(x) + 0.3 * noise[1]
    data = labels("c->x, x->m, m->y, c->y", c=c, x=x, m=m, y=m**2 + 2 * c + 0.1 * noise[2])
    table = responses(data).effect("x", "y", [-1, 0, 1, 9]).table
    truth = np.sin([-1, 0, 1]) ** 2 + 0.09
    assert table["supported"].tolist() == [True, True, True, False]
    assert (table["low"][:3] < truth).all() and (truth < table["high"][:3]).all()
    assert (table["high"] - table["low"])[:3].max() < 0.5
    assert np.ptp(responses(data).effect("y", "x").table["mean"]) == 0


def test_categories_as_cause_mediator_and_outcome(labels):
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=3000)
    b = a * (rng.random(3000) < 0.3)
    kinds = [Variable(name, "categorical", ("no", "yes")) for name in "ab"]
    fitted = responses(labels("a->b->y", kinds, a=a, b=b, y=10 * b + rng.normal(size=3000)))
    shares = fitted.effect("a", "b").table.set_index(["value", "category"])["mean"]
    assert shares.tolist() == pytest.approx([1, 0, 0.7, 0.3], abs=0.03) and shares["no", "yes"] < 0.01
    assert fitted.effect("a", "y").table["mean"].tolist() == pytest.approx([0, 3], abs=0.3)


def test_a_mediators_noise_follows_its_level(labels):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2500)
    m = 2 * x + 2 * x * rng.normal(size=2500)
    table = responses(labels("x->m->y", x=x, m=m, y=m**2)).effect("x", "y", [0.25, 0.75]).table
    assert table["mean"].tolist() == pytest.approx([0.5, 4.5], rel=0.2)


def test_a_long_tailed_dose_keeps_its_scale(labels):
    rng = np.random.default_rng(0)
    dose = 10 ** rng.uniform(0, 4, 600)
    data = labels("dose->level", dose=dose, level=dose * np.exp(0.1 * rng.normal(size=600)))
    table = responses(data).effect("dose", "level").table
    assert table["mean"].tolist() == pytest.approx(table["value"].tolist(), rel=0.05)


def test_intervals_cover_at_their_rate_with_repeated_subjects(labels):
    covered, widths = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        subject = np.arange(320) // 4
        x, own = rng.normal(size=(2, 80))[:, subject]
        data = labels("x->y", x=x, y=np.tanh(x) + 0.5 * own + 0.1 * rng.normal(size=320))
        data.table["group"] = subject
        table = responses(data).effect("x", "y", [-1, 0, 1]).table
        covered += table["low"].lt(truth := np.tanh([-1, 0, 1])).mul(table["high"] > truth).tolist()
        widths += (table["high"] - table["low"]).tolist()
    assert np.mean(covered) > 0.85 and np.median(widths) < 0.7


def test_rows_whose_mechanism_was_changed_are_left_out(scene_labels):
    usual = responses(scene_labels("circuit", samples=2000)).effect("arm", "blue", [0.25, 0.75]).table
    for targets in (True, False):
        data = scene_labels("circuit", "environments", samples=4000, targets=targets)
        table = responses(data).effect("arm", "blue", [0.25, 0.75]).table
        assert table["mean"].tolist() == pytest.approx(usual["mean"].tolist(), abs=0.06)


def test_a_parent_that_never_moves_alone_is_not_supported(labels):
    a = np.random.default_rng(0).uniform(size=400)
    assert (
        not responses(labels("a->b, a->y, b->y", a=a, b=2 * a, y=a)).effect("b", "y").table["supported"].any()
    )


def test_a_gap_in_the_labels_is_not_supported(labels):
    x = np.r_[np.linspace(-3, -2, 150), np.linspace(2, 3, 150)]
    table = responses(labels("x->y", x=x, y=x**2)).effect("x", "y", [-2.5, -1, 1, 2.5]).table
    assert table["supported"].tolist() == [True, False, False, True]


def ambiguity(text):
    graph = Graph.parse(text, "abcde")
    return Ambiguity.among(graph, graph.edges)


def test_only_answers_that_depend_on_an_open_edge_are_refused():
    open_ab = ambiguity("a->b, b->d, c->d, a->e")
    for names, outcome in [("c", None), ("d", None), ("abe", None), ("b", "d")]:
        open_ab.check(names, outcome)
    for names, outcome in [("a", None), ("b", None), ("ab", None), ("a", "d"), ("b", "e")]:
        with pytest.raises(CrlkitError, match="--direct"):
            open_ab.check(names, outcome)


def test_directing_one_edge_directs_those_that_follow():
    chain = ambiguity("a->b->c")
    assert chain.directed("a->b").arbitrary == () and len(chain.directed("b->c").arbitrary) == 1
    with pytest.raises(CrlkitError, match='--graph "b -> a, c -> b"'):
        chain.directed("c->b")
