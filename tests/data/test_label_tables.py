import shutil

import numpy as np
import pandas as pd
import pytest

from crlkit import CrlkitError, load_data

ROWS = np.arange(40)


def edit(root, change):
    change(pd.read_csv(root / "labels.csv")).to_csv(root / "labels.csv", index=False)


def test_a_folder_with_a_table_trains_and_is_scored(folder, works):
    assert works(folder(), "--variables", "level", "--graph", "none", train=True)["mcc"]["value"] > 0.999


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: name,
        lambda name: f"./{name}",
        lambda name: name.rpartition("/")[2],
        lambda name: name.removesuffix(".png"),
        lambda name: name.upper(),
        lambda name: "C:\\Users\\lab\\" + name.replace("/", "\\"),
        lambda name: int(name[-7:-4]),
    ],
)
def test_rows_find_their_pictures_in_any_order_and_spelling(spell, folder, make):
    root = folder(names=[f"images/{row:03d}.png" for row in ROWS])
    edit(root, lambda table: table.assign(file=table["file"].map(spell)).sample(frac=1, random_state=0))
    data = load_data(root)
    assert data.names == ("level", "dose")
    assert np.array_equal(make.brightness(data), data.factors[:, 0])
    assert data.table["file"].str.fullmatch(r"images/\d{3}\.png").all()


def test_the_table_may_be_a_workbook_elsewhere_or_the_source_itself(folder, tmp_path):
    root = folder()
    expected = load_data(root).description.fingerprint
    assert load_data(root / "labels.csv").description.fingerprint == expected
    pd.read_csv(root / "labels.csv").to_excel(tmp_path / "book.xlsx", index=False)
    (root / "labels.csv").unlink()
    assert load_data(root, labels=tmp_path / "book.xlsx").description.fingerprint == expected


def test_a_table_without_a_header_takes_names(folder):
    root = folder()
    pd.read_csv(root / "labels.csv").to_csv(root / "labels.csv", index=False, header=False)
    assert load_data(root, variables="a,b").factors[:, 0].tolist() == (5 * ROWS).tolist()


def test_column_types_and_unknown_labels(folder):
    columns = {"colour": ["red", "blue"] * 20, "remark": [f"looked at by pass {row}" for row in ROWS]}
    data = load_data(
        folder(dose=np.where(ROWS == 3, np.nan, 1.5), kind=ROWS % 3, **columns), categorical="kind"
    )
    assert {v.name: v.categories for v in data.variables} == {
        "level": (),
        "dose": (),
        "kind": ("0", "1", "2"),
        "colour": ("blue", "red"),
    }
    assert np.argwhere(np.isnan(data.factors)).tolist() == [[3, 1]]
    assert "Not used as variables: remark" in " ".join(data.description.notes)


def test_pictures_without_a_row_are_counted(folder, make):
    root = folder()
    make.flat(0).save(root / "extra.png")
    (root / "dataset.json").write_text("{}")
    (root / "README.txt").write_text("Pictures of things.\nMade, in a hurry, today.\n")
    assert (
        "1 picture has no row in the table and will not be used: extra.png"
        in load_data(root).description.notes
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: (root / "p007.png").unlink(), "row 9.*p007.png, which is missing"),
        (lambda root: (root / "p007.png").write_bytes(b"junk"), r"p007.png \(labels.csv, row 9\)"),
        (
            lambda root: edit(root, lambda t: t.replace({"level": {35: "<LOD"}})),
            "row 9, column 'level' holds '<LOD'",
        ),
        (
            lambda root: edit(root, lambda t: t.replace("p007.png", "p006.png")),
            "p006.png is named twice.*row 8.*row 9",
        ),
        (lambda root: edit(root, lambda t: t.replace("p007.png", "")), "row 9, column 'file' is empty"),
        (lambda root: edit(root, lambda t: t.assign(split="trian")), "row 2, column 'split' holds 'trian'"),
        (lambda root: shutil.copy(root / "labels.csv", root / "labels.tsv"), "Several tables"),
    ],
)
def test_a_bad_row_is_named(spoil, message, folder):
    spoil(root := folder())
    with pytest.raises(CrlkitError, match=message):
        load_data(root)


def test_a_missing_picture_is_not_replaced_by_its_namesake(folder):
    root = folder(names=[f"{'train' if row < 20 else 'test'}/{row % 20}.png" for row in ROWS])
    (root / "train" / "3.png").unlink()
    with pytest.raises(CrlkitError, match=r"train/3\.png, which is missing"):
        load_data(root)


@pytest.mark.parametrize("form", ["column", "folders", "bare names", "table in each", "table for each"])
def test_a_given_split_is_honoured(form, folder, make):
    split = np.where(ROWS < 25, "train", "test")
    if form == "column":
        root = folder(split=np.where(ROWS < 25, "Train", "TEST"))
    else:
        root = folder(names=[f"{split[row]}/{row % 25}.png" for row in ROWS])
    table = pd.read_csv(root / "labels.csv")
    bare = table.assign(file=table["file"].str.rpartition("/")[2])
    if form == "bare names":
        bare.assign(split=split).to_csv(root / "labels.csv", index=False)
    elif form.startswith("table"):
        (root / "labels.csv").unlink()
        for name, part in bare.groupby(split):
            part.to_csv(root / (f"{name}/labels.csv" if "in" in form else f"{name}.csv"), index=False)
    data = load_data(root)
    assert np.array_equal(make.brightness(data), data.factors[:, 0])
    assert sorted(data.split("test").factors[:, 0]) == (5 * ROWS[25:]).tolist()
    assert len(data.split("validation")) == 2


def test_instances_and_groups_stay_on_one_side(folder):
    root = folder(id=ROWS // 2, view=["left", "right"] * 20, patient=[f"P{row // 5}" for row in ROWS])
    data = load_data(root, groups="patient")
    assert data.names == ("level", "dose")
    assert data.table["view"].tolist() == [0, 1] * 20
    for together in (ROWS // 2, ROWS // 5):
        assert (data.table.groupby(together)["split"].nunique() == 1).all()
    assert data.table["split"].nunique() == 3


def test_groups_that_contradict_the_given_split_are_an_error(folder):
    with pytest.raises(CrlkitError, match="puts '0' in both"):
        load_data(folder(split=["train", "test"] * 20, well=ROWS // 4), groups="well")


@pytest.mark.parametrize(
    ("columns", "index", "variables"),
    [
        ({"time": ROWS / 2}, {}, ("time",)),
        ({"id": ROWS // 4, "time": ROWS % 4 / 10}, {"time": ROWS % 4}, ()),
        ({"view": ROWS * 1.5}, {}, ("view",)),
        ({"environment": ["drug", "obs"] * 20}, {"environment": 1 - ROWS % 2}, ()),
        ({"id": ROWS // 2, "pair": ["before", "after"] * 20}, {"pair": ROWS % 2}, ()),
        ({"pair": ROWS // 2}, {"pair": ROWS % 2}, ()),
        ({"frame": ROWS}, {"time": ROWS % 4}, ()),
    ],
)
def test_a_column_is_an_index_only_where_it_means_one(columns, index, variables, folder):
    data = load_data(folder(**columns))
    assert data.names[2:] == variables
    found = data.table.filter(["view", "time", "environment", "pair"]).to_dict("list")
    assert found == {name: values.tolist() for name, values in index.items()}


def test_a_named_column_is_a_variable_whatever_its_name(folder):
    data = load_data(folder(view=ROWS % 4), variables="view,level")
    assert "view" not in data.table
    assert data.factors[:, 0].tolist() == (ROWS % 4).tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#N/A"])
def test_a_spreadsheet_error_is_the_same_in_every_file(error, suffix, folder):
    table = pd.read_csv((root := folder()) / "labels.csv").replace({"level": {35: error}})
    (root / "labels.csv").unlink()
    (table.to_csv if suffix == "csv" else table.to_excel)(root / f"labels.{suffix}", index=False)
    if error == "#N/A":
        assert np.argwhere(np.isnan(load_data(root).factors)).tolist() == [[7, 0]]
    else:
        with pytest.raises(CrlkitError, match=f"row 9, column 'level' holds '{error}'"):
            load_data(root)


def test_each_split_may_count_its_episodes_from_the_start(folder):
    data = load_data(
        folder(split=np.where(ROWS < 24, "train", "test"), episode=ROWS % 24 // 4, frame=ROWS % 4)
    )
    assert data.names == ("level", "dose")
    assert data.table.groupby("instance")["time"].apply(list).tolist() == [[0, 1, 2, 3]] * 10
    assert (data.table.groupby("instance")["split"].nunique() == 1).all()
    assert data.row_keys["instance"].tolist() == (ROWS % 24 // 4).tolist()
