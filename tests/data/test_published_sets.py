"""Well-known data sets as published, in miniature. Brightness tells each picture's row."""

import gzip
import itertools
import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

from crlkit import CrlkitError, load_data


def kinds(data):
    return {variable.name: variable.kind for variable in data.variables}


def shown(data, name):
    variable = data.variables[data.names.index(name)]
    return [variable.show(value) for value in data.table[f"factor/{name}"]]


def flat(levels, *shape):
    return np.broadcast_to(np.uint8(levels).reshape(-1, *[1] * len(shape)), (len(levels), *shape))


def write_idx(path, array):
    content = (
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + np.uint8(array).tobytes()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


@pytest.mark.parametrize(("folder", "ending"), [("", "-idx{}-ubyte.gz"), ("MNIST/raw/", ".idx{}-ubyte")])
def test_morpho_mnist(folder, ending, tmp_path, make):
    for split, rows in {"train": np.arange(30), "t10k": np.arange(30, 40)}.items():
        write_idx(tmp_path / f"{folder}{split}-images{ending.format(3)}", flat(rows, 8, 8))
        write_idx(tmp_path / f"{folder}{split}-labels{ending.format(1)}", rows % 10)
        write_idx(tmp_path / f"{folder}{split}-pert{ending.format(1)}", rows % 3)
        table = pd.DataFrame({"index": range(len(rows)), "thickness": rows / 2})[::-1]
        table.to_csv(tmp_path / f"{folder}{split}-morpho.csv", index=False)
    data = load_data(tmp_path)
    assert kinds(data) == {"thickness": "continuous", "digit": "categorical", "perturbation": "categorical"}
    assert np.array_equal(make.brightness(data), 2 * data.factors[:, 0])
    assert np.array_equal(make.brightness(data) % 10, data.factors[:, 1])
    assert make.brightness(data.split("test")).tolist() == list(range(30, 40))

    labels = tmp_path / f"{folder}t10k-labels{ending.format(1)}"
    write_idx(labels, np.arange(9))
    with pytest.raises(CrlkitError, match=r"t10k-labels.* 9 rows"):
        load_data(tmp_path)
    labels.write_bytes(labels.read_bytes()[:12])
    with pytest.raises(CrlkitError, match=r"t10k-labels.* damaged"):
        load_data(tmp_path)


def test_the_real_morpho_mnist(shared):
    data = load_data(shared / "morphomnist", samples=500)
    assert np.corrcoef(data.observations().max((1, 2, 3)), data.table["factor/intensity"])[0, 1] > 0.95


@pytest.mark.parametrize("suffix", ["npz", "hdf5"])
def test_dsprites(suffix, tmp_path, make):
    values = np.array(list(itertools.product([1], [1, 2, 3], [0.5, 1], [0, 2, 2 * np.pi], [0, 1], [0, 1])))
    masks = (np.arange(81) < np.arange(len(values))[:, None]).astype(np.uint8).reshape(-1, 9, 9)
    make.flat(0).save(tmp_path / "dsprites.gif")
    if suffix == "npz":
        np.savez(tmp_path / "dsprites.npz", imgs=masks, latents_values=values, metadata=np.array({}))
    else:
        with h5py.File(tmp_path / "dsprites.hdf5", "w") as file:
            file["imgs"], file["latents/values"] = masks, values
    data = load_data(tmp_path)
    assert data.names == ("shape", "scale", "orientation", "posX", "posY")
    assert [v.kind for v in data.variables[:3]] == ["categorical", "continuous", "circular"]
    assert shown(data, "shape")[::24] == ["square", "ellipse", "heart"]
    assert np.array_equal(data.observations()[..., 0], 255 * masks)


def test_shapes3d_and_other_hdf5_files(tmp_path, make):
    values = np.array(list(itertools.product([0, 0.5], [0, 0.1], [0, 0.9], [0.75, 1], range(4), [-30, 30])))
    for name, labels in {"renamed.h5": values, "mine.h5": values + np.arange(1, 129)[:, None]}.items():
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset(
                "images", data=flat(range(128), 8, 8, 3), chunks=(50, 4, 4, 1), compression="gzip"
            )
            file["labels"] = labels
    data = load_data(tmp_path / "renamed.h5")
    assert list(kinds(data).values()) == ["circular"] * 3 + ["continuous", "categorical", "continuous"]
    assert data.variables[0].period == 1 and np.array_equal(data.factors, values)
    assert make.brightness(data).tolist() == list(range(128))
    assert load_data(tmp_path / "mine.h5").names[0] == "factor_0"


def test_mpi3d_takes_its_labels_from_the_order(tmp_path, make):
    grid = np.indices((4, 4, 2, 3, 3, 40, 40), np.uint8)
    np.savez(tmp_path / "mpi3d_real_complex.npz", images=np.stack(grid[[1, 4, 5]], -1).reshape(-1, 1, 1, 3))
    data = load_data(tmp_path, samples=300)
    expected = data.table[["factor/object_shape", "factor/background_color", "factor/horizontal_axis"]]
    assert np.array_equal(data.observations()[:, 0, 0], expected)
    assert data.variables[1].categories[2] == "croissant"
    np.savez(tmp_path / "mpi3d_toy.npz", images=flat(range(9), 4, 4, 3))
    with pytest.raises(CrlkitError, match="has 9 pictures, but MPI3D"):
        load_data(tmp_path, subset="mpi3d_toy")


def test_medmnist(tmp_path, make):
    def write(name, labels, *shape):
        rows = {"train": np.arange(20), "val": np.arange(20, 26), "test": np.arange(26, 32)}
        arrays = {f"{split}_images": flat(part, *shape) for split, part in rows.items()}
        np.savez(
            tmp_path / name, **arrays, **{f"{split}_labels": labels[part] for split, part in rows.items()}
        )
        return tmp_path / name

    data = load_data(write("pneumoniamnist_64.npz", np.arange(32)[:, None] % 2, 8, 8))
    assert shown(data, "label")[:2] == ["normal", "pneumonia"]
    assert make.brightness(data.split("validation")).tolist() == list(range(20, 26))
    chest = load_data(write("chestmnist.npz", np.eye(14, dtype=np.uint8)[np.arange(32) % 14], 8, 8, 3))
    assert chest.names[1] == "cardiomegaly" and set(kinds(chest).values()) == {"categorical"}
    with pytest.raises(CrlkitError, match="volumes"):
        load_data(write("organmnist3d.npz", np.zeros((32, 1)), 8, 8, 8))


def test_static_causal3dident(tmp_path, make):
    for split, shape in itertools.product(("train", "test"), range(2)):
        (folder := tmp_path / f"{split}set" / f"images_{shape}").mkdir(parents=True)
        levels = 100 * (split == "test") + 20 * shape + np.arange(12)
        np.save(folder.parent / f"raw_latents_{shape}.npy", np.tile(levels[:, None] / 256, 10))
        for row, level in enumerate(levels):
            make.flat(level).save(folder / f"{row:02d}.png")
    data = load_data(tmp_path)
    assert len(data.names) == 11 and kinds(data)["obj-shape"] == "categorical"
    assert np.array_equal(make.brightness(data), 256 * data.table["factor/hue-back"])
    assert np.array_equal(data.table["split"] == "test", make.brightness(data) >= 100)
    (folder / "03.png").unlink()
    with pytest.raises(CrlkitError, match="11 pictures in testset/images_1"):
        load_data(tmp_path)


@pytest.mark.parametrize("form", ["official", "zipped", "csv"])
def test_celeba(form, tmp_path, make):
    root, files = tmp_path / "celeba", [f"{row + 1:06d}.jpg" for row in range(30)]
    for folder in ("Img/img_align_celeba", "Anno", "Eval"):
        (root / folder).mkdir(parents=True)
    for row, file in enumerate(files[:-1]):
        make.flat(8 * row).save(root / "Img/img_align_celeba" / file)
    attributes = pd.DataFrame({"Bald": np.resize([-1, 1], 30), "Male": np.repeat([1, -1], 15)}, files)
    parts = pd.Series(np.repeat([0, 1, 2], 10), files, name="partition")
    if form == "csv":
        attributes.to_csv(root / "list_attr_celeba.csv", index_label="image_id")
        parts.to_csv(root / "list_eval_partition.csv", index_label="image_id")
    else:
        lines = [f"{file} {bald:2d} {male:2d}\r\n" for file, bald, male in attributes.itertuples()]
        (root / "Anno/list_attr_celeba.txt").write_text("30\r\nBald Male \r\n" + "".join(lines))
        parts[::-1].to_csv(root / "Eval/list_eval_partition.txt", sep=" ", header=False)
    (root / "Anno/identity_CelebA.txt").write_text(
        "".join(f"{f} {row // 2}\n" for row, f in enumerate(files))
    )
    if form == "zipped":
        shutil.make_archive(root / "Img/img_align_celeba", "zip", root / "Img", "img_align_celeba")
        shutil.rmtree(root / "Img/img_align_celeba")
    data = load_data(root)
    assert shown(data, "Bald") == ["-1", "1"] * 14 + ["-1"]
    assert np.rint(make.brightness(data.split("test")) / 8).tolist() == list(range(20, 29))
    assert data.table["group"].nunique() == 15
    assert "1 of the 30 listed" in data.description.notes[0]


def citris_game(path, names, latents, targets, **more):
    np.savez(path, images=flat(latents[:, 0], 8, 8, 4), latents=latents, targets=targets, keys=names, **more)


def test_pinball_and_the_independent_draws(tmp_path, make):
    names, groups = ["ball_x", "ball_x_vel", "cyl_0_active", "score"], ["ball", "cyl", "score"]
    for start, name in enumerate(("train", "val", "test", "val_indep", "test_indep")):
        latents = np.stack([40 * start + np.arange(30), *[np.arange(30) % n for n in (7, 3, 4)]], 1)
        targets = np.ones((30, 3)) if "indep" in name else np.eye(3)[np.arange(29) % 3]
        citris_game(tmp_path / f"{name}.npz", names, latents, targets, keys_targets=groups)
    data = load_data(tmp_path)
    assert kinds(data)["score"] == "categorical" and data.shape[0] == 4
    assert data.split("test").table.filter(like="target/")[1:3].to_numpy().tolist() == [
        [1, 1, 0, 0],
        [0, 0, 1, 0],
    ]
    assert make.brightness(data.split("intervened")).tolist() == list(range(160, 190))
    assert make.brightness(load_data(tmp_path, subset="val_indep").split("intervened"))[0] == 120


def test_voronoi_brings_its_graph(tmp_path):
    citris_game(tmp_path / "train.npz", ["c0", "c1"], np.arange(80.0).reshape(40, 2), np.zeros((39, 2)))
    graphs = {"causal_graph": [[0, 0], [1, 0]], "temporal_causal_graph": [[1, 1], [0, 0]]}
    (tmp_path / "settings.json").write_text(json.dumps(graphs))
    assert set(load_data(tmp_path).graph.edges) == {("c1", "c0", 0), ("c0", "c0", 1), ("c0", "c1", 1)}


@pytest.mark.parametrize("lag", [0, 1])
def test_causal3dident_shows_whether_its_effects_are_instantaneous(lag, tmp_path):
    rng = np.random.default_rng(0)
    raw = rng.normal(0, 0.3, (200, 10)).cumsum(0) % (2 * np.pi)
    for step in range(1, 200):
        alpha, beta = raw[step - lag, 3:5]
        goal = 1.5 * np.array([np.sin(beta), np.sin(alpha), np.cos(alpha)])
        raw[step, :3] = (raw[step - 1, :3] + goal) / 2 + rng.normal(0, 0.1, 3)
    arrays = {"raw_latents": raw, "shape_latents": rng.integers(7, size=(200, 2))}
    np.savez(
        tmp_path / "train.npz", imgs=flat(range(200), 4, 4, 3), interventions=np.zeros((199, 12)), **arrays
    )
    edges = load_data(tmp_path).graph.edges
    assert ("rot-beta", "pos-x", lag) in edges and ("rot-beta", "pos-x", 1 - lag) not in edges
    assert ("pos-x", "pos-x", 1) in edges
