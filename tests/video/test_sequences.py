import numpy as np
import pytest

from crlkit import CrlkitError, Intervention, generate
from crlkit.data.simulation.clips import counterfactual_clip
from crlkit.scm.model import cause
from crlkit.scm.temporal import TemporalSCM, start, state


def clips(**settings):
    return generate("synthetic", design="sequences", **{"samples": 640} | settings)


def test_a_roll_out_follows_lags_and_starts_in_rows_of_any_order():
    fibonacci = state("f", ["f[t-1]", "f[t-2]", "gain"], lambda _, a, b, gain: gain * (a + b))
    scm = TemporalSCM([fibonacci, start("f", 1, 1), cause("gain", 1, 1, bounds=(0, 2))])
    clip, time = np.array([0, 1, 0, 0, 1, 0]), np.array([3, 1, 0, 1, 0, 2])
    noise = scm.sample_noise(np.random.default_rng(0), 6)
    assert scm.roll_out(noise, clip, time)["f"].tolist() == [8, 3, 2, 3, 2, 5]
    do = {"f": Intervention(np.where((clip == 0) & (time == 1), 10, np.nan))}
    assert scm.roll_out(noise, clip, time, do)["f"].tolist() == [22, 3, 2, 10, 2, 12]


def test_the_settings_choose_the_lags_of_the_graph():
    def lags(**settings):
        return {edge.lag for edge in clips(**settings).graph.edges}

    assert (lags(), lags(lag=0), lags(lag=4, graph="z1->z2")) == ({1, 2}, set(), {0, 1, 4})


def test_cameras_show_one_episode_which_stays_in_one_split():
    table = clips(cameras=3, intervention_rate=0.1, samples=2000).table
    assert table.groupby("instance")["split"].nunique().max() == 1
    assert table.groupby(["instance", "time"])["factor/z1"].agg(["nunique", "size"]).max().tolist() == [1, 3]


def test_the_intervention_history_is_recorded():
    table = clips(intervention_rate=0.2, targets="z2").table
    assert table["target/z2"].mean() == pytest.approx(0.2, abs=0.05) and not table["target/z1"].any()
    assert table["target/z2"].equals(table["factor/z2"] == table["value/z2"])


@pytest.mark.parametrize(("change", "spreads"), [("shift", [1, 1]), ("noise", [2**-0.5, 2**0.5])])
def test_segments_change_the_mean_or_the_spread(change, spreads):
    table = clips(lag=0, segments=2, strength=1, segment_change=change, samples=8000).table
    halves = table.groupby(table["time"] // 16)["factor/z3"]
    assert sorted(halves.std()) == pytest.approx(spreads, rel=0.05)
    quartile = np.log(2) / 2**0.5  # of a Laplace distribution with variance 1
    assert np.ptp(halves.mean()) == pytest.approx(2 * quartile * (change == "shift"), abs=0.1)


def test_with_persistence_it_takes_several_frames_to_determine_the_variables():
    data = clips(persistence=0.7, mixing="none", samples=3200)
    frames = data.observations()

    def unexplained(count):
        window = np.hstack([np.roll(frames, back, axis=0) for back in range(count)])
        late = (data.table["time"] >= 8).to_numpy()
        return (
            np.linalg.lstsq(window[late], data.factors[late])[1].sum() / np.square(data.factors[late]).sum()
        )

    assert unexplained(1) > 0.1 and unexplained(8) < 0.005


def test_a_counterfactual_clip_replays_the_noise():
    data = generate("falling", samples=48, frames=8, cameras=2, size=32)
    actual = data.subset((data.table["instance"] == 1).to_numpy())
    np.testing.assert_array_equal(counterfactual_clip(data, 1, {}).observations(), actual.observations())

    moved = counterfactual_clip(data, 1, {"x": 0.6, "room": "yard"}, frame=3)
    time, x = moved.table["time"].to_numpy(), moved.table["factor/x"].to_numpy()
    np.testing.assert_array_equal((moved.observations() != actual.observations()).any((1, 2, 3)), time >= 3)
    np.testing.assert_array_equal(x == 0.6, time == 3)
    np.testing.assert_array_equal(moved.table["factor/y"], actual.table["factor/y"])
    assert (moved.table["factor/room"][time >= 3] == 2).all()
    held = counterfactual_clip(data, 1, {"x": 0.6}, frame=3, hold=True)
    np.testing.assert_array_equal(held.table["factor/x"] == 0.6, time >= 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: generate("pendulum", design="sequences"), "No variable of this scene changes"),
        (lambda: generate("falling", cameras=5), "has 4 cameras"),
        (lambda: generate("falling", intervention_rate=0.1, targets="room"), "room is fixed within a clip"),
        (lambda: generate("falling", segments=2, process_noise=0), "Raise process_noise"),
        (lambda: generate("synthetic", persistence=0.5), "needs --design sequences"),
        (lambda: clips(segments=40), "Set frames=40"),
        (lambda: counterfactual_clip(clips(), 99, {}), "no episode 99"),
        (lambda: counterfactual_clip(clips(), 0, {}, frame=32), "from 0 to 31"),
        (lambda: counterfactual_clip(clips(), 0, {"z9": 1}), "z9"),
        (lambda: counterfactual_clip(generate("synthetic", samples=50), 0, {}), "needs clips"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(CrlkitError, match=message):
        call()
