"""The measures pass editors that are right, and fail each way of being wrong."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from sklearn.datasets import load_sample_images

import crlkit
from crlkit.data.simulation import simulator_for
from crlkit.evaluation.counterfactuals.examiner import Examiner
from crlkit.evaluation.results import Evaluation

DOWN, ACROSS = np.mgrid[:16, :16]


def stored(floats):
    return np.rint(255 * np.clip(floats, 0, 1)).astype(np.uint8)


class World:
    """Pictures `draw(labels, rows)`, and editors that know which held-out row they are given."""

    def __init__(self, draw, labels, variables, graph="none", follow=lambda labels: labels, **columns):
        self.draw, self.labels, self.follow = draw, labels, follow
        pictures = draw(labels, np.arange(len(labels)))
        data = crlkit.load_data((pictures, labels), variables=variables, graph=graph)
        split = np.where(np.arange(len(labels)) < 0.75 * len(labels), "train", "test")
        self.data = replace(
            data, table=data.table.drop(columns="group", errors="ignore").assign(split=split, **columns)
        )
        self.rows = {picture.tobytes(): row for row, picture in enumerate(pictures)}

    def edit(self, pictures, values):
        rows = np.array([self.rows.get(picture.tobytes(), 0) for picture in pictures])
        asked = np.where(np.isnan(values), self.labels[rows], values)
        return self.draw(np.where(np.isnan(values), self.follow(asked), values), rows)

    def examine(self, edit=None, data=None, **options):
        data = data or self.data
        examiner = Examiner(data.split("test"), data.split("train"), data.variables, data.graph, count=48)
        scores = examiner.scores(edit or self.edit, **options)
        json.dumps(scores, allow_nan=False)
        return scores


def verdicts(scores):
    return {name: entry["verdict"] for name, entry in scores["variables"].items()}


@pytest.fixture(scope="module")
def lamps():
    """A disc, and a small lamp whose brightness the disc's radius determines."""

    def draw(labels, _):
        place, radius, lamp = labels.T[..., None, None]
        pictures = 2.5 + 3 * radius - np.hypot(ACROSS - 4 - 7 * place, DOWN - 9.5)
        pictures[:, :3, :3] = lamp
        return stored(pictures)[..., None]

    labels = np.random.default_rng(0).random((500, 2))[:, [0, 1, 1]]
    return World(draw, labels, "place,radius,lamp", "radius->lamp", lambda labels: labels[:, [0, 1, 1]])


def photographs(subjects, each, same_tint=False, contrast=0.14):
    """Crops of real photographs, lit from one side and tinted."""
    rng, whole = np.random.default_rng(0), load_sample_images().images[0][::4, ::4] / 255
    corners = rng.integers((30, 0), (91, 144), (subjects, 2))
    crops = np.stack([whole[y : y + 16, x : x + 16].mean(-1) for y, x in corners])
    crops = 0.45 + contrast * (crops - crops.mean((1, 2), keepdims=True)) / crops.std((1, 2), keepdims=True)
    who = np.arange(subjects).repeat(each)
    labels = rng.uniform(-1, 1, (len(who), 2))
    if same_tint:
        labels[:, 1] = labels[who * each, 1]

    def draw(labels, rows):
        light, tint = labels.T[..., None, None, None]
        lit = crops[who[rows], ..., None] * (1 + light * (ACROSS[..., None] - 7.5) / 10)
        return stored(lit * (1 + 0.3 * tint * np.array([1, 0, -1])))

    return World(draw, labels, "light,tint", **({"group": who.astype(str)} if each > 1 else {}))


@pytest.fixture(scope="module")
def crops():
    return photographs(600, 1)


def test_a_determined_effect_passes_only_if_it_alone_is_drawn(lamps):
    assert set(verdicts(lamps.examine()).values()) == {"good"}

    def ignoring(pictures, values):
        return lamps.edit(pictures, values * [1, 1, np.nan])

    def through_its_cause(pictures, values):
        return lamps.edit(pictures, np.where(np.isnan(values), values[:, [0, 2, 2]], values))

    for edit, reason in ((ignoring, "not drawn"), (through_its_cause, "change radius")):
        scores = lamps.examine(edit)
        assert verdicts(scores) == {"place": "good", "radius": "good", "lamp": "failed"}
        assert reason in scores["variables"]["lamp"]["reason"]


def test_the_trivial_editors_have_their_known_figures(crops):
    scores = crops.examine()
    light = scores["variables"]["light"]
    assert set(verdicts(scores).values()) == {"good"} and light["truth"] is None
    unchanged, mean, shifted = light["baselines"].values()
    assert unchanged["effectiveness"] > 0.8 > 0.3 > max(mean["effectiveness"], shifted["effectiveness"])
    assert mean["identity"] < 0.1 < 0.95 < min(shifted["identity"], light["identity"])
    assert mean["realism"] < 0.4 < 0.8 < light["realism"]
    assert unchanged["side_effects"] == unchanged["spill"] == 0


def test_a_sharp_picture_of_someone_else_fails_on_identity_alone(crops):
    def stranger(pictures, values):
        rows = np.array([crops.rows.get(picture.tobytes(), 0) for picture in pictures])
        return crops.draw(np.where(np.isnan(values), crops.labels[rows], values), rows - 300)

    light = crops.examine(stranger)["variables"]["light"]
    assert light["verdict"] == "failed" and "lose who" in light["reason"]
    assert light["realism"] > 0.8 and light["effectiveness"] < 0.3


def test_blur_is_weak(crops):
    def blurring(pictures, values):
        return ndimage.gaussian_filter(crops.edit(pictures, values), (0, 1, 1, 0))

    light = crops.examine(blurring)["variables"]["light"]
    assert light["verdict"] == "weak" and "blurred" in light["reason"]


def test_a_mark_far_from_the_variable_is_spill(lamps):
    def marking(pictures, values):
        edited = lamps.edit(pictures, values)
        edited[:, :2, 8:] = 255
        return edited

    assert lamps.examine()["variables"]["lamp"]["spill"] < 0.05
    assert lamps.examine(marking)["variables"]["lamp"]["spill"] > 0.8


def test_groups_give_real_counterfactuals():
    world = photographs(48, 10, same_tint=True)
    scores = world.examine()
    light, tint = scores["variables"].values()
    assert (light["truth"], light["error"], light["identity"], light["verdict"]) == ("pairs", 0, 1, "good")
    errors = {name: figures["error"] for name, figures in light["baselines"].items()}
    assert errors["unchanged"] == 1 and errors["truth"] == 0 and 0.02 < errors["shifted"] < errors["mean"]
    assert tint["truth"] is None and scores["pairs"]["error"] == 0


def test_a_small_error_does_not_excuse_the_loss_of_identity():
    world = photographs(48, 10, same_tint=True, contrast=0.02)

    def nobody(pictures, values):
        rows = np.array([world.rows.get(picture.tobytes(), 0) for picture in pictures])
        labels = np.where(np.isnan(values), world.labels[rows], values)
        return stored(
            np.mean([world.draw(labels, 0 * rows + row) for row in range(0, 360, 10)], axis=0) / 255
        )

    light = world.examine(nobody)["variables"]["light"]
    assert light["error"] < 0.1 and light["verdict"] != "good" and "lose who" in light["reason"]


def test_groups_that_are_not_subjects_are_no_truth(crops):
    sites = replace(crops.data, table=crops.data.table.assign(group=(np.arange(600) // 50).astype(str)))
    scores = crops.examine(data=sites)
    assert scores["pairs"] is None and {entry["truth"] for entry in scores["variables"].values()} == {None}


def test_a_label_that_is_noise_is_not_shown(crops):
    noise = np.random.default_rng(1).normal(size=600)
    data = replace(crops.data, table=crops.data.table.assign(**{"factor/tint": noise}))
    light, tint = crops.examine(lambda x, values: crops.edit(x, values * [1, np.nan]), data)[
        "variables"
    ].values()
    assert (tint["shown"], tint["predictor_useful"], tint["verdict"]) == (False, False, "failed")
    assert (light["shown"], light["verdict"]) == (True, "good")


def test_a_variable_that_only_the_model_reads_is_not_called_good(crops):
    noise = np.random.default_rng(1).normal(size=600)
    data = replace(crops.data, table=crops.data.table.assign(**{"factor/tint": noise}))

    def read(pictures):
        return data.factors[[crops.rows.get(picture.tobytes(), 0) for picture in pictures]]

    tint = crops.examine(lambda pictures, _: pictures, data, read=read)["variables"]["tint"]
    assert (tint["shown"], tint["verdict"]) == (True, "failed") and "model itself" in tint["reason"]


def test_most_labels_may_be_missing(crops):
    table = crops.data.table.copy()
    for name, rows in zip(crops.data.names, np.random.default_rng(1).random((2, 600)) < 0.7, strict=True):
        table.loc[rows, f"factor/{name}"] = np.nan
    data = replace(crops.data, table=table)
    assert set(verdicts(crops.examine(data=data)).values()) == {"good"}
    assert set(verdicts(crops.examine(lambda pictures, _: pictures, data)).values()) == {"failed"}


@pytest.mark.parametrize("rows", [4, 12, 40])
def test_few_rows_are_never_called_good(rows):
    assert "good" not in verdicts(photographs(rows, 1).examine()).values()


def test_vectors_with_a_rare_category_an_angle_and_a_skewed_dose():
    rng = np.random.default_rng(0)
    labels = np.column_stack(
        [rng.random(1200) < 0.05, rng.uniform(0, 2 * np.pi, 1200), 10 ** rng.normal(size=1200)]
    )
    own, mixing = rng.normal(size=(1200, 3)), rng.normal(size=(7, 10))

    def draw(labels, rows):
        sick, angle, dose = labels.T
        return (
            np.column_stack([sick, np.cos(angle), np.sin(angle), np.log(dose), own[rows]]) @ mixing
        ).astype("f")

    world = World(draw, labels, "sick,angle,dose")
    variables = (
        crlkit.Variable("sick", "categorical", ("no", "yes")),
        crlkit.Variable("angle", "circular"),
        crlkit.Variable("dose"),
    )
    data = replace(world.data, description=replace(world.data.description, variables=variables))
    assert set(verdicts(world.examine(data=data)).values()) == {"good"}
    assert set(verdicts(world.examine(lambda vectors, _: vectors, data)).values()) == {"failed"}


def test_a_simulator_passes_its_own_truth_and_fails_the_loss_of_nuisance():
    data = crlkit.generate("circuit", samples=200, size=24, nuisance=True)
    test = data.split("test")
    simulator, rows = simulator_for(test), {x.tobytes(): row for row, x in enumerate(test.observations())}
    examiner = Examiner(test, data.split("train"), data.variables, data.graph, simulator, count=16)

    def true(pictures, values):
        found = [rows.get(picture.tobytes(), 0) for picture in pictures]
        return simulator.counterfactual(found, dict(zip(data.names, values.T, strict=True)))[0]

    scores = examiner.scores(true)
    assert {
        (entry["error"], entry["identity"], entry["verdict"]) for entry in scores["variables"].values()
    } == {(0, 1, "good")}
    assert scores["variables"]["red"]["baselines"]["mean"]["error"] > 3
    assert set(verdicts(examiner.scores(lambda *given: true(*given)[::-1])).values()) == {"failed"}


def test_the_terminal_gives_each_verdict_and_the_reason_of_a_bad_one(lamps):
    scores = lamps.examine(lambda pictures, values: lamps.edit(pictures, values * [1, 1, np.nan]))
    evaluation = Evaluation({}, [], counterfactuals=scores)
    text = " ".join(repr(evaluation).split())
    assert "place good" in text and f"lamp failed. {scores['variables']['lamp']['reason']}" in text
    assert [line[0].strip() for line in evaluation.counterfactual_table()[1][:3]] == [
        "place",
        "doing nothing",
        "the mean",
    ]


def test_a_notebook_shows_the_verdicts_and_keeps_names_as_text(lamps):
    scores = lamps.examine()
    scores["variables"]["<b>"] = scores["variables"].pop("lamp")
    page = Evaluation({}, [], counterfactuals=scores, collapse="Collapsed <i>")._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
    assert page.index("Collapsed") < page.index("good") < page.index("doing nothing")
