import numpy as np
import pytest

from crlkit import SCM, CrlkitError, Intervention, Mechanism, Variable, generate
from crlkit.scenes.spring import Spring
from crlkit.scm.model import cause, effect, normal, with_values

MODEL = SCM(
    [
        Mechanism(Variable("y"), ("x",), lambda noise, x: 2 * x + noise, normal()),
        cause("x", 0, 4),
        effect("z", lambda y: y + 1),
    ]
)
NOISE = {"x": np.array([-1.0, 1.5]), "y": np.array([0.5, -0.5]), "z": np.zeros(2)}


@pytest.mark.parametrize(
    ("changes", "z"),
    [
        ({}, [3.5, 7.5]),
        ({"y": Intervention(np.array([np.nan, 10]))}, [3.5, 11]),
        ({"y": Intervention(shift=1)}, [4.5, 8.5]),
        ({"y": Intervention(noise_scale=3)}, [4.5, 6.5]),
        ({"x": Intervention(noise_scale=0)}, [5.5, 4.5]),
        ({"x": Intervention(shift=1.5)}, [6.5, 6.5]),  # x = 5 is reflected at 4, to 3
    ],
)
def test_interventions_reuse_the_noise(changes, z):
    assert MODEL.evaluate(NOISE, changes)["z"].tolist() == z


def test_a_later_do_overrules_only_its_own_rows():
    changes = with_values({"y": Intervention(1.0)}, {"y": np.array([np.nan, 2])})
    assert MODEL.evaluate(NOISE, changes)["y"].tolist() == [1, 2]


def test_values_that_cannot_be_shown_are_refused():
    with pytest.raises(CrlkitError, match=r"cannot show x = 5\. Choose from 0 to 4"):
        MODEL.evaluate(NOISE, {"x": Intervention(5)})
    with pytest.raises(CrlkitError, match="Unknown variable 'w'"):
        MODEL.evaluate(NOISE, {"w": Intervention(1)})


def test_a_removed_edge_leaves_the_graph_and_the_data():
    plain, cut = Spring().causal_model(), Spring(remove_edges="k->l").causal_model()
    assert set(plain.graph.edges) - set(cut.graph.edges) == {("k", "l", 0)}
    before, after = (scm.sample(np.random.default_rng(0), 8000) for scm in (plain, cut))
    assert np.corrcoef(before["k"], before["l"])[0, 1] < -0.3
    assert abs(np.corrcoef(after["k"], after["l"])[0, 1]) < 0.04
    assert after["l"].std() == pytest.approx(before["l"].std(), rel=0.05)


def test_mechanism_noise_is_a_share_of_the_effects_deviation():
    values = Spring(mechanism_noise=0.1).causal_model().sample(np.random.default_rng(0), 8000)
    residual = values["l"] - 9.81 * values["m"] / values["k"]
    assert residual.std() / values["l"].std() == pytest.approx(0.1, rel=0.1)


def test_observation_noise_has_its_deviation_and_differs_between_views():
    clean, noisy = (
        generate("synthetic", samples=4000, design="views", observation_noise=x) for x in (0, 0.2)
    )
    noise = noisy.observations() - clean.observations()
    assert noise.std() == pytest.approx(0.2, rel=0.03)
    assert abs(np.corrcoef(noise[0::4].ravel(), noise[1::4].ravel())[0, 1]) < 0.05
