"""CausalCircuit, Causal Chambers and CITRIS, as small files in their documented layouts."""

import numpy as np
import pandas as pd
import pytest

import crlkit
from crlkit import CrlkitError, load_data

FACTORS = ["red", "green", "blue", "pol_1", "pol_2"]


@pytest.fixture
def circuit(tmp_path, make):
    rng = np.random.default_rng(0)
    (root := tmp_path / "circuit").mkdir()
    for name in ("train-0", "train-1", "val", "test"):
        latents = rng.uniform(0.25, 1, (15, 2, 4))
        # red, green, blue, arm: one row for each line of the ICM-VAE filter, then two on its bounds.
        latents[:5, 1] = [
            [0.6, 0.5, 0.1, 0.2],
            [0.7, 0.1, 0.1, 0.5],
            [0.8, 0.1, 0.5, 0.8],
            [0.5, 0.1, 0.1, 0.5],
            [0.9, 0.1, 0.1, 0.4],
        ]
        pictures = [[make.encoded(make.flat(255 * row[0]), "JPEG") for row in pair] for pair in latents]
        masks = np.eye(4, dtype=bool)[np.arange(15) % 4]
        np.savez(
            root / f"{name}.npz", imgs=np.array(pictures), original_latents=latents, intervention_masks=masks
        )
    return root


def test_causal_circuit(circuit, make, works):
    data = load_data(circuit, samples=80)
    assert data.table["split"].value_counts().to_dict() == {"train": 40, "validation": 20, "test": 20}
    assert np.abs(make.brightness(data) - 255 * data.factors[:, 0]).max() < 2
    assert data.table["pair"].tolist() == [0, 1] * 40
    assert np.array_equal(data.table.filter(like="target/").sum(axis=1), data.table["pair"])
    assert set(data.graph.parents("red")) == {"arm", "green", "blue"}
    works(circuit, train=True)


def test_the_icm_vae_subset(circuit, make):
    data = load_data(circuit, subset="icm-vae")
    assert data.names == ("arm", "blue", "green", "red")
    assert len(data) == 9
    assert data.split("test").factors.tolist() == [
        [0.2, 0.1, 0.5, 0.6],
        [0.5, 0.1, 0.1, 0.7],
        [0.8, 0.5, 0.1, 0.8],
    ]
    assert np.abs(make.brightness(data) - 255 * data.factors[:, 3]).max() < 2


@pytest.fixture
def chambers(tmp_path, make):
    rng = np.random.default_rng(0)
    for name in (
        "buchholz_1_obs",
        "buchholz_1_blue",
        "buchholz_1_red",
        "buchholz_1_red_synth_det",
        "citris_1",
    ):
        (folder := tmp_path / "lt" / name / "images_64").mkdir(parents=True)
        table = pd.DataFrame(rng.integers(0, 90, (30, 5)), columns=FACTORS)
        table = table.assign(ir_1=1.5, flag=np.arange(30) % 6, intervention=1, camera=1)
        table["image_file"] = [f"image_{row}.png" for row in range(30)]
        table.to_csv(folder.parent / f"{name}.csv", index=False)
        for row in table.itertuples():
            make.flat(row.red).save(folder / row.image_file)
    return tmp_path / "lt"


def test_chambers_environments(chambers, make, works):
    with pytest.raises(CrlkitError, match=r"buchholz_1.*citris_1.*--subset"):
        load_data(chambers)
    data = load_data(chambers, subset="buchholz_1")
    assert list(data.names) == FACTORS
    assert np.array_equal(make.brightness(data), data.factors[:, 0])
    assert data.table.groupby("environment")[["target/red", "target/blue"]].all().to_numpy().tolist() == [
        [0, 0],
        [1, 0],
        [0, 1],
    ]
    assert set(data.graph.parents("red")) == {"green", "pol_1"}
    assert len(load_data(chambers / "buchholz_1_red")) == 30
    works(chambers, "--subset", "buchholz_1", train=True)


def test_a_sensor_joins_the_known_graph(chambers):
    graph = load_data(chambers, subset="buchholz_1", variables="red,green,pol_2,ir_1").graph
    assert set(graph.parents("ir_1")) == {"red", "green"} and graph.parents("red") == ("green",)


def test_one_trajectory_is_split_into_contiguous_blocks(chambers):
    data = load_data(chambers / "citris_1", length=3)
    assert data.table["split"].tolist() == ["train"] * 21 + ["validation"] * 3 + ["test"] * 6
    assert data.table["time"].tolist() == [0, 1, 2] * 10
    assert np.flatnonzero(data.table["target/green"]).tolist() == [2, 8, 14, 20, 26]
    assert ["red", "green", 1] in data.graph.to_list()
    assert all(variable.per_frame for variable in data.variables)


def test_pong(tmp_path, works):
    (root := tmp_path / "pong").mkdir()
    keys, steps = ["ball_vel_dir", "ball_vel_magn", "ball_x", "score_left"], np.arange(40)
    for name, start in {"train": 0, "test": 100, "test_indep": 200}.items():
        latents = np.stack([steps / 7, np.full(40, 2), start + steps, steps % 5], 1).astype(np.float32)
        images = np.broadcast_to((start + steps).astype(np.uint8)[:, None, None, None], (40, 8, 8, 4))
        targets = np.eye(4, dtype=np.float32)[steps[:-1] % 4]
        np.savez_compressed(root / f"{name}.npz", images=images, latents=latents, targets=targets, keys=keys)
    data = load_data(root, length=10)
    assert len(data.split("intervened")) == 40
    data = data.subset((data.table["split"] != "intervened").to_numpy())
    assert [(v.name, v.kind) for v in data.variables] == [
        ("ball_vel_dir", "circular"),
        ("ball_x", "continuous"),
        ("score_left", "categorical"),
    ]
    assert np.array_equal(data.observations()[:, 0, 0, 3], data.factors[:, 1])
    assert np.array_equal(data.table["split"] == "test", data.factors[:, 1] >= 100)
    assert np.flatnonzero(data.split("test").table["target/ball_x"])[:2].tolist() == [3, 7]
    assert data.table["instance"].nunique() == 8
    assert "time" not in load_data(root / "test_indep.npz").table
    works(root)
    run = crlkit.train("citris", data, steps=2, width=16, restarts=1, report=False)
    assert run.graph.names == ("code.0", "code.1", "code.2")


def test_temporal_causal3dident(tmp_path, works):
    rng = np.random.default_rng(0)
    raw, shapes = rng.uniform(0, 2, (60, 10)), np.stack([np.arange(60) % 7, np.zeros(60)], 1)
    raw[:, 5] = 0
    arrays = {"raw_latents": raw, "shape_latents": shapes, "interventions": np.zeros((59, 12))}
    pictures = rng.integers(256, size=(60, 8, 8, 4), dtype=np.uint8)
    np.savez(tmp_path / "train.npz", imgs=pictures, **arrays)
    data = load_data(tmp_path / "train.npz", stride=2)
    assert len(data.names) == 10
    assert np.array_equal(data.observations(), pictures[::2, ..., :3])
    assert ["obj-shape", "hue-object", 1] in data.graph.to_list()
    works(tmp_path / "train.npz")

    np.savez(tmp_path / "test_triplets.npz", imgs=np.zeros((60, 3, 8, 8, 3), np.uint8), **arrays)
    with pytest.raises(CrlkitError, match="triplets"):
        load_data(tmp_path / "test_triplets.npz")


@pytest.mark.parametrize(
    ("method", "layout", "subset"),
    [
        ("ilcm", "circuit", None),
        ("contrastive-interventions", "chambers", "buchholz_1"),
        ("citris", "chambers", "citris_1"),
    ],
)
def test_each_layout_trains_the_method_that_it_was_made_for(method, layout, subset, request):
    data = load_data(request.getfixturevalue(layout), subset=subset)
    run = crlkit.train(method, data, steps=2, width=16, restarts=1, report=False)
    assert np.isfinite(run.encode(data)).all() and run.graph.names[0] == "code.0"
