"""Data as other libraries keep it: Hugging Face's layouts, class folders and PyTorch data sets."""

import io
import json
import shutil
import tarfile

import datasets
import numpy as np
import pytest
import torch

from crlkit import CrlkitError, load_data

SPLITS = {"train": range(20), "test": range(20, 30)}
TREES = ["oak", "ash", "elm"]


@pytest.fixture
def trees(make):
    """A picture's brightness is 4 × its dose."""

    def split(rows):
        columns = {
            "image": [{"bytes": make.encoded(make.flat(2 * row)), "path": f"{row}.png"} for row in rows],
            "dose": [row / 2 for row in rows],
            "tree": [row % 3 if row < 29 else -1 for row in rows],
            "boxes": [[1] * row for row in rows],
        }
        typed = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
        return typed.cast_column("tree", datasets.ClassLabel(names=TREES))

    return datasets.DatasetDict({name: split(rows) for name, rows in SPLITS.items()})


def assert_doses(data, make):
    assert np.array_equal(make.brightness(data), 4 * data.table["factor/dose"])
    assert sorted(2 * data.split("test").table["factor/dose"]) == list(SPLITS["test"])


@pytest.mark.parametrize("form", ["parquet", "configured", "saved", "loaded"])
def test_hugging_face_rows(form, trees, tmp_path, make):
    if form == "saved":
        trees.save_to_disk(tmp_path)
    for name, split in trees.items() if form in ("parquet", "configured") else ():
        split.to_parquet(tmp_path / "data" / f"{name}-00000-of-00001.parquet")
    if form == "configured":
        files = [{"split": name, "path": f"data/{name}-*"} for name in SPLITS]
        card = {"configs": [{"config_name": name, "data_files": files} for name in ("big", "small")]}
        (tmp_path / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
        with pytest.raises(CrlkitError, match=r"big, small.*--subset"):
            load_data(tmp_path)
    data = load_data(trees if form == "loaded" else tmp_path, subset="big" if form == "configured" else None)
    assert_doses(data, make)
    assert data.names == ("dose", "tree")
    assert [data.variables[1].show(value) for value in data.factors[[0, 1, 29], 1]] == ["oak", "ash", ""]
    assert any("boxes" in note for note in data.description.notes)


def test_one_shard_a_sample_and_a_damaged_shard(trees, tmp_path, make):
    trees["train"].shuffle(0).to_parquet(path := tmp_path / "train-00000-of-00001.parquet")
    data = load_data(path, samples=10)
    assert len(data) == 10 and np.array_equal(make.brightness(data), 4 * data.factors[:, 0])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(CrlkitError, match="Cannot read"):
        load_data(tmp_path)


def test_web_dataset(tmp_path, make):
    for split, rows in SPLITS.items():
        with tarfile.open(tmp_path / f"trees-{split}-0000.tar", "w") as shard:
            for row in rows:
                labels = {"json": json.dumps({"dose": row / 2}).encode(), "cls": b"%d" % (row % 3)}
                for suffix, content in {"png": make.encoded(make.flat(2 * row)), **labels}.items():
                    (member := tarfile.TarInfo(f"{row:04d}.{suffix}")).size = len(content)
                    shard.addfile(member, io.BytesIO(content))
    data = load_data(tmp_path)
    assert_doses(data, make)
    assert {v.name: v.kind for v in data.variables} == {"dose": "continuous", "cls": "categorical"}
    assert len(load_data(tmp_path / "trees-train-0000.tar").names) == 2


@pytest.mark.parametrize("zipped", [False, True])
def test_imagefolder(zipped, tmp_path, make):
    for split, rows in SPLITS.items():
        (folder := tmp_path / "data" / split).mkdir(parents=True)
        for number, row in enumerate(rows):
            make.flat(2 * row).save(folder / f"{number}.png")
        lines = [json.dumps({"file_name": f"{n}.png", "dose": row / 2}) for n, row in enumerate(rows)]
        (folder / "metadata.jsonl").write_text("\n".join(lines))
        if zipped:
            shutil.make_archive(folder, "zip", folder)
            shutil.rmtree(folder)
    assert_doses(load_data(tmp_path), make)


@pytest.mark.parametrize(
    ("train", "test", "classes"),
    [
        ("train/{}", "test/{}", TREES),
        ("photos/{}/train", "photos/{}/test", TREES),
        ("train/{}/images", "test/images", [""] * 3),
    ],
)
def test_a_folder_for_each_class(train, test, classes, tmp_path, make):
    for row in range(30):
        (folder := tmp_path / (train if row < 21 else test).format(TREES[row % 3])).mkdir(
            parents=True, exist_ok=True
        )
        make.flat(row).save(folder / f"{row:02d}.png")
    (tmp_path / "annotations.json").write_text("{}")
    (tmp_path / "README.txt").write_text("Trees")
    data = load_data(tmp_path)
    labels = dict(zip(make.brightness(data), map(data.variables[0].show, data.factors[:, 0]), strict=True))
    assert [labels[row] for row in (0, 1, 2, 21, 22, 23)] == TREES + classes
    assert "No labels were read from annotations.json. " in " ".join(data.description.notes)


class Items(torch.utils.data.Dataset):
    def __init__(self, item, classes=None):
        self.item, self.asked = item, 0
        if classes:
            self.classes = classes

    def __len__(self):
        return 20

    def __getitem__(self, row):
        self.asked += 1
        return self.item(row)


def grey(row):
    return torch.full((3, 6, 8), row / 255)


@pytest.mark.parametrize(
    ("item", "kinds"),
    [
        (lambda row: (grey(row), row % 3), {"label": "categorical"}),
        (
            lambda row: (grey(row), torch.tensor([row / 7, row**0.5])),
            dict.fromkeys(["factor_0", "factor_1"], "continuous"),
        ),
        (
            lambda row: {"image": grey(row), "dose": torch.tensor(row / 7), "tree": TREES[row % 3]},
            {"dose": "continuous", "tree": "categorical"},
        ),
        (lambda row: (np.full((6 + row % 2, 8), row, np.uint8), {"dose": row / 7}), {"dose": "continuous"}),
        (grey, {}),
    ],
)
def test_a_pytorch_dataset(item, kinds, make):
    data = load_data(items := Items(item))
    assert {variable.name: variable.kind for variable in data.variables} == kinds
    assert make.brightness(data).tolist() == list(range(20))
    assert items.asked == 20


def test_pytorchs_own_wrappers(make):
    items = Items(lambda row: (make.flat(row), row % 3), TREES)
    data = load_data(torch.utils.data.DataLoader(torch.utils.data.Subset(items, range(1, 20)), 4))
    assert data.variables[0].show(data.factors[0, 0]) == "ash" and make.brightness(data)[0] == 1
    pictures = torch.linspace(-1, 1, 20 * 64).reshape(20, 1, 8, 8)
    data = load_data(torch.utils.data.TensorDataset(pictures, torch.rand(20, 2), torch.rand(20)))
    assert len(data.names) == 3 and len(np.unique(data.observations())) == 256


def test_a_dataset_shows_itself_in_a_notebook():
    data = load_data((np.zeros((9, 8, 8), np.uint8) + 9, {'"><script>': list("abc") * 3}))
    page = data.split("train")._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page and "data:image/png" in page
