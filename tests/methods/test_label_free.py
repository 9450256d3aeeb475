"""Dependent variables and their graph without labels, on vectors that meet each method's assumptions."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import crlkit
from crlkit.core.errors import UnsupportedData
from crlkit.evaluation.graphs import structural_hamming_distance
from crlkit.methods.parts.restarts import Agreement, matched_correlations
from crlkit.nn.unrolling import geodesic_coordinates
from crlkit.runs.naming import match_names

CHAIN = {"variables": 3, "graph": "z1->z2, z2->z3", "mechanisms": "linear", "mixing": "linear"}
QUICK = {"steps": 300, "width": 32, "optimizer": "adam", "restarts": 1, "report": False}
BRIEFLY = {"steps": 3, "width": 16, "restarts": 1, "report": False}
DESIGNS = {
    "ilcm": {"design": "pairs"},
    "contrastive-interventions": {"design": "environments"},
    "citris": {"design": "sequences", "intervention_rate": 0.1},
}


def scores_of(run, data):
    return crlkit.evaluate(run, data, metrics="mcc", context=False, intervened=False, counterfactual_rows=0)


@pytest.fixture(scope="module")
def pairs():
    return crlkit.generate("synthetic", design="pairs", samples=6000, **CHAIN)


@pytest.fixture(scope="module")
def ilcm(pairs):
    return crlkit.train("ilcm", pairs, **QUICK | {"restarts": 2})


def test_ilcm_finds_a_chain_and_its_targets(ilcm, pairs):
    scores = scores_of(ilcm, pairs)
    assert scores["mcc"] > 0.95
    assert scores["shd"] == 0 and scores["target_accuracy"] > 0.95
    assert ilcm.agreement.restarts == 2 and ilcm.agreement.mean > 0.95


def test_setting_a_code_moves_its_effects_alone(ilcm, pairs):
    rows, code = pairs.subset(slice(20)), scores_of(ilcm, pairs).matching
    before, after = ilcm.read_variables(rows), ilcm.read_variables(rows, f"{code['z2']}+=1")
    change = (after - before).abs()
    assert change[code["z1"]].max() == 0 and change[code["z3"]].mean() == pytest.approx(0.5**0.5, abs=0.2)


def test_twenty_labels_give_names_units_and_true_counterfactuals(ilcm, pairs, tmp_path):
    run = crlkit.load_run(shutil.copytree(ilcm.folder, tmp_path / "run"))
    few, test = pairs.split("train").subset(slice(0, 40, 2)), pairs.split("test").subset(slice(200))
    run.name_codes(few.observations(), {"cause": 100 + 10 * few.factors[:, 0], "effect": -few.factors[:, 1]})
    run = crlkit.load_run(run.folder)
    assert run.graph.parents("effect") == ("cause",) and {"cause", "effect"} < set(run.code_names)
    read, after = run.read_variables(test), run.read_variables(test, "cause+=10")
    assert np.abs(read["cause"] - 100 - 10 * test.factors[:, 0]).mean() < 2.5
    slope = np.polyfit(*test.factors[:, :2].T, 1)[0]
    assert (after - read)["effect"].mean() == pytest.approx(-slope, abs=0.2)


def test_environments_give_a_chain_whichever_is_observational():
    data = crlkit.generate("synthetic", design="environments", samples=8000, **CHAIN)
    data = replace(data, table=data.table.assign(environment=(data.table["environment"] + 2) % 4))
    run = crlkit.train("contrastive-interventions", data, observational=2, refit_steps=150, **QUICK)
    scores = scores_of(run, data)
    assert scores["mcc"] > 0.95 and scores["shd"] == 0


def test_citris_gives_each_target_its_code():
    data = crlkit.generate("synthetic", samples=8000, variables=3, mixing="linear", **DESIGNS["citris"])
    run = crlkit.train("citris", data, **QUICK | {"steps": 800})
    scores = scores_of(run, data)
    assert scores["mcc"] > 0.93 and scores.matching == {"z1": "code.0", "z2": "code.1", "z3": "code.2"}
    assert all(edge.lag for edge in run.graph.edges) and scores["shd"] <= 3


@pytest.mark.parametrize("name", DESIGNS)
def test_the_published_objective_trains(name):
    data = crlkit.generate("synthetic", samples=640, variables=2, **DESIGNS[name])
    run = crlkit.train(name, data, objective="paper", **BRIEFLY)
    assert np.isfinite(run.encode(data)).all() and run.graph.names == ("code.0", "code.1")


def test_citris_needs_no_labels_and_takes_blocks():
    data = crlkit.generate("synthetic", samples=640, variables=2, **DESIGNS["citris"])
    bare = replace(data, description=replace(data.description, variables=(), graph=None))
    bare = replace(bare, table=data.table.drop(columns=data.table.filter(like="factor/").columns))
    run = crlkit.train("citris", bare, variable_dim=2, **BRIEFLY)
    assert run.code_names[:4] == ["code0.0", "code0.1", "code1.0", "code1.1"]


def test_data_without_targets_is_unsupported():
    with pytest.raises(UnsupportedData, match="signal 'targets'"):
        crlkit.train("citris", crlkit.generate("synthetic", design="sequences", samples=640))


def test_any_decoder_traverses_but_only_a_causal_model_propagates(pairs):
    run, rows = crlkit.train("beta-vae", pairs, steps=3, width=16, report=False), pairs.observations(slice(4))
    codes = run.encode(rows)
    moved = run.decode(np.where([False, True, False], 1.5, codes))
    np.testing.assert_allclose(run.traversal(rows, "code.1=1.5"), rows + moved - run.decode(codes), atol=1e-5)
    with pytest.raises(crlkit.CrlkitError, match="no causal model"):
        run.counterfactual(rows, "code.1=1.5")


def test_naming_refuses_noise_and_follows_a_curve():
    rng = np.random.default_rng(0)
    codes = rng.uniform(1, 3, (20, 3))
    labels = np.column_stack([-(codes[:, 2] ** 3), rng.normal(size=20), rng.integers(2, size=20)])
    variables = [crlkit.Variable("a"), crlkit.Variable("b"), crlkit.Variable("c", "categorical", ("x", "y"))]
    naming = match_names(codes, ["code.0", "code.1", "code.2"], labels, variables)
    [named] = naming.named
    assert named.code == "code.2" and [note[0] for note in naming.notes] == ["b", "c"]
    np.testing.assert_allclose(named.values, -(np.array(named.codes) ** 3))


def test_the_distance_counts_each_wrong_edge_once():
    truth = crlkit.Graph.parse("a->b, b->c, a[t-1]->a, a[t-2]->c, c->d", "abcd")
    found = crlkit.Graph.parse("y->x, x->z, x[t-1]->z, y->spare, spare->z", ["x", "y", "z", "spare"])
    entry = structural_hamming_distance(found, truth, {"a": "x", "b": "y", "c": "z", "d": None})
    assert (entry["reversed"], entry["extra"], entry["missing"]) == (["b -> a"], ["a -> c"], ["c -> d"])
    assert entry["value"] == 3


def test_restarts_agree_up_to_order_and_monotone_maps():
    codes = torch.randn(500, 3, generator=torch.Generator().manual_seed(0))
    other = torch.stack([-codes[:, 1].exp(), codes[:, 0], codes[:, 2].flip(0)], 1)
    agreement = Agreement.of(matched_correlations(codes, other)[None], ["a", "b", "c"])
    assert list(agreement.per_code.values()) == pytest.approx([1, 1, 0], abs=0.15)
    assert "differ on c:" in str(agreement)


def test_a_coiled_path_is_straightened():
    along = torch.rand(1000, generator=torch.Generator().manual_seed(0)) * 30
    coil = torch.stack([along.cos(), along.sin(), (0.37 * along).cos(), (0.37 * along).sin()], 1)
    assert torch.stack([geodesic_coordinates(coil, 1)[:, 0], along]).corrcoef()[0, 1].abs() > 0.99


def test_learn_graph_takes_a_matrix():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    learned = crlkit.learn_graph(np.column_stack([a, b, a + b + noise]))
    assert str(learned.graph) == "code.0 -> code.2, code.1 -> code.2"


def test_the_commands_name_and_edit_pictures(cli, tmp_path):
    """Brightness is all that varies, so the one code follows it."""
    levels, folder, run = np.linspace(20, 235, 40).round(), tmp_path / "pictures", tmp_path / "run"
    folder.mkdir()
    for row, level in enumerate(levels):
        Image.new("L", (16, 16), int(level)).save(folder / f"{row}.png")
    cli("train", "beta-vae", folder, "--codes", 1, "--steps", 300, "--width", 32, "--out", run)
    lines = (f"{row}.png,{level}" for row, level in list(enumerate(levels))[::2])
    (table := tmp_path / "few.csv").write_text("\n".join(["file,light", *lines]))
    assert "code.0 is light" in cli("name", run, folder, "--labels", table).out
    cli("intervene", run, folder / "5.png", "--do", "light=180", "--traversal", "--out", tmp_path / "new.png")
    assert np.mean(Image.open(tmp_path / "new.png")) == pytest.approx(180, abs=20)
