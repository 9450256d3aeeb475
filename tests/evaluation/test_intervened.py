"""Scores on independently set variables tell reading an effect from computing it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import crlkit
from crlkit import SCM, Scene
from crlkit.data.simulation import simulator_for
from crlkit.scm.model import cause, effect


class Sums(Scene):
    name = "sums"

    def scm(self):
        return SCM([cause("a", 0, 1), cause("b", 0, 1), effect("total", lambda a, b: a + b)])

    def render(self, values, view):
        return np.column_stack(list(values.values())).astype(np.float32)


def from_causes(x):
    return torch.column_stack([x[:, :2], x[:, 0] + x[:, 1]])


@pytest.fixture(scope="module")
def sums():
    return crlkit.generate(Sums, samples=2500)


def test_an_effect_that_is_computed_from_its_causes_is_found_out(sums):
    honest, lazy = (
        crlkit.evaluate(f, sums, metrics="mcc,r2", context=False) for f in (torch.clone, from_causes)
    )
    assert [honest["mcc"], lazy["mcc"], honest.intervened["metrics"]["mcc"]["value"]] == pytest.approx(
        [1, 1, 1]
    )
    for metric in ("mcc", "r2"):
        assert lazy.intervened["metrics"][metric]["per_factor"] == pytest.approx(
            {"a": 1, "b": 1, "total": 0}, abs=0.12
        )
    assert lazy.intervened["source"] == "simulator" and "lowest: total" in repr(lazy)


def test_each_variable_keeps_its_marginal(sums):
    rows = simulator_for(sums).independent(np.arange(1000), np.random.default_rng(0))
    assert np.array_equal(np.sort(rows.factors, axis=0), np.sort(sums.factors[:1000], axis=0))
    assert np.abs(np.corrcoef(rows.factors.T) - np.eye(3)).max() < 0.1
    np.testing.assert_allclose(rows.observations(), rows.factors, atol=1e-6)


def test_an_intervened_split_needs_no_simulator(sums):
    observed = replace(sums, description=replace(sums.description, scene=None))
    assert crlkit.evaluate(from_causes, observed, metrics="mcc", context=False).intervened is None
    factors = sums.factors.copy()
    factors[:400] = np.random.default_rng(0).permuted(factors[:400], axis=0)
    table = sums.table.assign(**{f"factor/{name}": factors[:, i] for i, name in enumerate(sums.names)})
    table.loc[:399, "split"] = "intervened"
    data = replace(observed, table=table, store=factors.astype("f"))
    scores = crlkit.evaluate(from_causes, data, metrics="mcc", context=False).intervened
    assert (scores["source"], scores["rows"]) == ("split", 400)
    assert scores["metrics"]["mcc"]["value"] == pytest.approx(2 / 3, abs=0.05)


def test_clips_keep_their_global_variables_and_are_scored_on_what_a_frame_shows():
    clips = crlkit.generate("projectile", samples=200, frames=4, size=8)
    table = simulator_for(clips).independent(np.arange(40), np.random.default_rng(0)).table
    assert table.groupby("instance")[["factor/gravity", "factor/x"]].nunique().max().tolist() == [1, 4]
    scores = crlkit.evaluate(lambda x: x.mean((1, 2)), clips, metrics="mcc", context=False).intervened
    assert [factor["name"] for factor in scores["factors"]] == ["x", "y", "z", "pitch", "yaw"]
