import os
import shutil
import sys
import tarfile
import time

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import crlkit
from crlkit import CrlkitError, load_data
from crlkit.data.media import decoding, images
from crlkit.data.readers.base import READERS


def again(data):
    return load_data(data.description.source, stored=True, **data.description.options)


def assert_same(first, second):
    assert first.description.fingerprint == second.description.fingerprint
    assert (first.variables, first.graph) == (second.variables, second.graph)
    assert np.array_equal(first.observations(), second.observations())


@pytest.fixture
def public(tmp_path, make):
    for row in range(30):
        path = (
            tmp_path / "public" / ("train" if row % 5 else "test") / f"a_{row}_-{row % 4}_{row % 7}_1.5.png"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        make.flat(row, mode="RGBA").save(path)
    return tmp_path / "public"


@pytest.fixture
def decoded(monkeypatch):
    """The pictures that get decoded."""
    calls, original = [], images.read_image
    monkeypatch.setattr(images, "read_image", lambda *a, **k: calls.append(a[0]) or original(*a, **k))
    return calls


def test_like_borrows_names_label_order_and_graph(public, make, capsys):
    data = load_data(public, like="flow")
    assert capsys.readouterr().err.startswith(f"Reading {public} as pictures with labels in their file names")
    row = data.table.set_index("file").loc["train/a_13_-1_6_1.5.png"]
    assert row[[f"factor/{n}" for n in ("ball_size", "water_height", "water_flow", "hole")]].tolist() == [
        13,
        -1,
        6,
        1.5,
    ]
    assert data.graph.parents("water_flow") == ("water_height", "hole")
    assert data.shape == (3, 12, 16)
    assert np.array_equal(make.brightness(data), data.table["factor/ball_size"])
    assert (data.split("test").table["factor/ball_size"] % 5 == 0).all()


def test_an_archive_is_read_like_its_folder(public, tmp_path):
    for form in ("xztar", "zip"):
        archive = shutil.make_archive(tmp_path / "packed", form, tmp_path, "public")
        assert_same(load_data(archive, like="pendulum"), load_data(public, like="pendulum"))


def test_an_archive_cannot_write_elsewhere(public, tmp_path):
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.add(next(public.glob("test/*")), "../outside.png")
    with pytest.raises(CrlkitError, match="Cannot unpack"):
        load_data(tmp_path / "odd.tar")


def test_the_public_flow_archive(shared):
    data = load_data(shared / "flow.tar.xz", like="flow", samples=200)
    assert data.shape == (3, 96, 96)
    assert data.table["factor/hole"].between(6, 14).all()
    assert len(data.split("test")) == round(200 * 1620 / 6874)


def test_an_odd_file_name_is_an_error(public, make):
    make.flat(0).save(public / "train" / "a_1_2_3_4 (copy).png")
    with pytest.raises(CrlkitError, match=r"\(copy\).png does not hold 4 labels"):
        load_data(public)


def test_camera_file_names_are_not_labels(tmp_path, make):
    make.flat(0).save(tmp_path / "IMG_20240101_1200.jpg")
    assert load_data(tmp_path).factors.shape == (1, 0)


@pytest.mark.parametrize("kind", ["files", "scene", "store", "arrays", "dataset"])
def test_options_apply_to_every_source_and_are_remembered(kind, public, tmp_path):
    options = {"variables": "light,angle", "like": "pendulum", "size": 8, "samples": 20}
    if kind == "files":
        source = public
    elif kind == "scene":
        source = "pendulum"
    else:
        made = crlkit.generate("pendulum", samples=30, size=16, out=tmp_path / "store")
        source = {"store": made.folder, "arrays": (made.observations(), made.factors), "dataset": made}[kind]
    (tmp_path / "graph.txt").write_text("angle -> light\n")
    data = load_data(source, graph=tmp_path / "graph.txt", circular="angle:360", **options)
    (tmp_path / "graph.txt").unlink()
    assert [(v.name, v.kind) for v in data.variables] == [("light", "continuous"), ("angle", "circular")]
    assert data.graph.to_list() == [["angle", "light"]]
    assert (len(data), data.shape[-1]) == (20, 8)
    assert_same(data, again(data))


def test_options_on_a_loaded_dataset_are_remembered(public):
    data = load_data(load_data(public, variables="a,b,c,d"), categorical="b", groups="a")
    assert data.variables[1].categories == ("-3", "-2", "-1", "0")
    assert_same(data, again(data))


def test_a_path_wins_over_a_scene_but_not_in_a_stored_source(public, monkeypatch, capsys):
    monkeypatch.chdir(public.rename(public.with_name("flow")).parent)
    assert load_data("flow").shape == (3, 12, 16)
    assert "not the scene" in capsys.readouterr().err.splitlines()[0]
    assert load_data("flow", stored=True, samples=10).shape == (3, 96, 96)


@pytest.mark.parametrize(
    "arguments", [{"source": "unnamed_module:Own"}, {"source": "flow", "like": "unnamed_module:Own"}]
)
def test_a_stored_source_imports_no_code(arguments, tmp_path, monkeypatch):
    (tmp_path / "unnamed_module.py").write_text("Own = 1")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CrlkitError, match="--plugin unnamed_module"):
        load_data(**arguments, stored=True)
    assert "unnamed_module" not in sys.modules


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("pendulm", {}, "Did you mean 'pendulum'"),
        ("no/such/folder", {}, "does not exist"),
        (None, {"variables": "a,b"}, "2 names.*4 labels"),
        (None, {"variables": "a,a,b,c"}, "twice"),
        (None, {"like": "flow", "graph": "hole->ball"}, "Unknown variable in the graph 'ball'"),
        (None, {"circular": "factor_0"}, "Give its period"),
        (None, {"stride": 2}, "apply to clips"),
        (None, {"subset": "x"}, "does not apply"),
        (None, {"sise": 2}, "Did you mean 'size'"),
        (3, {}, "Cannot load data from this int"),
    ],
)
def test_mistakes_are_named_before_any_decoding(source, options, message, public, decoded):
    with pytest.raises(CrlkitError, match=message):
        load_data(source or public, **options)
    assert not decoded


def test_only_changed_pictures_cause_an_import(folder, decoded, make):
    root = folder()
    first = load_data(root)
    decoded.clear()
    table = pd.read_csv(root / "labels.csv")
    table.assign(dose=table["dose"] + 1).to_csv(root / "labels.csv", index=False)
    relabelled = load_data(root, variables="dose")
    assert np.allclose(relabelled.factors[:, 0], first.factors[:, 1] + 1)
    assert not decoded

    before = (root / "p001.png").stat()
    make.flat(6).save(root / "p001.png")
    os.utime(root / "p001.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    edited = load_data(root, variables="dose")
    assert make.brightness(edited)[1] == 6
    assert edited.description.fingerprint != relabelled.description.fingerprint


def test_moved_data_is_the_same_data(folder, tmp_path):
    root = folder()
    assert_same(load_data(root), load_data(shutil.copytree(root, tmp_path / "moved")))


def test_an_interrupted_import_resumes(folder, decoded, make, monkeypatch):
    root, counting = folder(rows=200), images.read_image

    def interrupted(path, *arguments, **keywords):
        if path.endswith("p150.png"):
            time.sleep(0.2)  # Finished chunks are recorded a moment later.
            raise KeyboardInterrupt
        return counting(path, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(images, "read_image", interrupted)
        load_data(root)
    decoded.clear()
    data = load_data(root)
    assert 0 < len(decoded) < 200
    assert np.array_equal(make.brightness(data), data.table["factor/level"])
    assert_same(data, load_data(shutil.copytree(root, root.with_name("whole"))))


def test_worker_processes_give_the_same_data_and_the_same_errors(folder, monkeypatch):
    root = folder()
    threaded = load_data(root)
    monkeypatch.setattr(decoding, "PROCESS_ROWS", 1)
    assert_same(threaded, load_data(copy := shutil.copytree(root, root.with_name("copy"))))
    (copy / "p007.png").write_bytes((copy / "p007.png").read_bytes()[:45])
    with pytest.raises(CrlkitError, match=r"p007\.png"):
        load_data(copy)


def test_a_damaged_cache_is_made_again(folder):
    root = folder()
    first = load_data(root)
    expected = first.observations()
    (first.folder / "observations.npy").unlink()
    assert np.array_equal(load_data(root).observations(), expected)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x.astype(np.uint16) * 257,
        lambda x: torch.tensor(x).permute(0, 3, 1, 2) / 255,
        lambda x: np.concatenate([x, np.full_like(x[..., :1], 255)], -1),
        lambda x: [Image.fromarray(picture) for picture in x],
    ],
)
def test_arrays_in_any_usual_form(form):
    pictures = np.random.default_rng(0).integers(256, size=(10, 6, 8, 3), dtype=np.uint8)
    data = load_data((form(pictures), pd.DataFrame({"a": range(10), "b": list("xy") * 5})), graph="a->b")
    assert np.array_equal(data.observations(), pictures)
    assert data.variables[1].categories == ("x", "y")
    assert data[3][1].tolist() == [3, 1]


def test_npz_of_vectors(tmp_path, works):
    factors = np.random.default_rng(0).normal(size=(60, 2))
    vectors = np.asfortranarray(factors[:, [1, 0, 1]] * 2)
    extra = {"names": ["a", "b"], "graph": [[0, 1], [0, 0]], "environment": np.arange(60) % 3}
    np.savez_compressed(tmp_path / "d.npz", x=vectors, factors=factors, split=["train", "test"] * 30, **extra)
    data = load_data(tmp_path / "d.npz")
    assert np.array_equal(data.observations(), vectors.astype(np.float32))
    assert data.graph.to_list() == [["a", "b"]]
    assert data.table["environment"].nunique() == 3
    assert data.split("test").table.index.tolist() == list(range(1, 60, 2))
    assert works(tmp_path / "d.npz", train=True)["mcc"]["value"] > 0.999


def test_a_folder_of_npz_splits_and_npy_with_labels(tmp_path, make):
    for name, start in {"train": 0, "test": 100}.items():
        levels = np.arange(start, start + 20, dtype=np.uint8)
        np.savez(tmp_path / f"{name}.npz", images=np.tile(levels[:, None, None], (1, 5, 5)), level=levels)
    data = load_data(tmp_path, samples=20)
    assert np.array_equal(make.brightness(data), data.factors[:, 0])
    assert np.array_equal(data.table["split"] == "test", data.factors[:, 0] >= 100)

    np.save(tmp_path / "x.npy", np.eye(3))
    (tmp_path / "y.csv").write_text("a,b\n1,2.5\n2,3.5\n")
    with pytest.raises(CrlkitError, match="3 observations but 2 rows"):
        load_data(tmp_path / "x.npy", labels=tmp_path / "y.csv")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((4, 8, 8, 5))}, "5 channels"),
        ({"images": np.zeros((4, 2, 8, 8, 3))}, "one row per frame"),
        ({"images": np.full((4, 8, 8), -1.0)}, "negative"),
        ({"x": np.array([[1.0], [np.nan]])}, "Row 1 .* not finite"),
        ({"x": np.eye(3), "factors": np.eye(2)}, "3 observations but 2 rows"),
        ({"x": np.eye(2), "factors": np.array([{}, {}])}, "pickled"),
        ({"p": np.eye(2), "q": np.eye(2)}, "Cannot tell which array"),
        ({"x": np.eye(2), "factors": np.zeros((2, 1001))}, "limit of 1,000"),
    ],
)
def test_bad_arrays_are_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(CrlkitError, match=message):
        load_data(tmp_path / "d.npz")


@pytest.mark.parametrize("reader", READERS.all().values())
def test_every_reader_is_described_and_declines_an_empty_folder(reader, tmp_path):
    from crlkit.data.options import DataOptions
    from crlkit.data.readers.base import Source

    assert reader.title
    assert reader.uses <= DataOptions.model_fields.keys()
    assert not reader(Source(str(tmp_path)), DataOptions()).recognises()


@pytest.mark.parametrize("graph", ["a->b->c", np.eye(3, k=1)])
@pytest.mark.parametrize(
    ("names", "variables", "edges"),
    [({}, "a,b,c", "a -> b, b -> c"), ({"names": list("abc")}, "c,a", "a -> c")],
)
def test_the_graph_of_an_npz_outlasts_naming_and_choosing(graph, names, variables, edges, tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 3))
    np.savez(tmp_path / "a.npz", observations=values, factors=values, graph=graph, **names)
    assert str(load_data(tmp_path / "a.npz", variables=variables).graph) == edges
