"""Perfect codes score 1 however the two tables name and order their rows, or the tables are refused."""

import numpy as np
import pandas as pd
import pytest

from crlkit import CrlkitError, score

ROWS = np.arange(120)


def mcc(factors, codes, **options):
    return score(factors, codes, metrics="mcc", context=False, **options)


@pytest.fixture
def tables(random):
    values = random.normal(size=(120, 2))
    return pd.DataFrame(values, columns=["a", "b"]), pd.DataFrame(values, columns=["z0", "z1"])


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def files(folder=""):
    return [f"{folder}{row:03d}.png" for row in ROWS]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"image_id": files()},) * 2,
        ({"name": files()},) * 2,
        ({"barcode": 7 * ROWS + 1000},) * 2,
        ({"stamp": 0.37 * ROWS + 1e9},) * 2,
        ({"SampleID": ROWS}, {"sample_id": ROWS}),
        ({"patient": ROWS // 4, "visit": ROWS % 4},) * 2,
        ({"photo": files()}, {"source": files("/data/images/")}),
        ({"image_id": ROWS}, {"file": files("images/")}),
        ({"id": ROWS + 1}, {"sample_id": ROWS + 1}),
        ({"Filepath": files("C:\\set\\cats\\")}, {"file": files("/mnt/cats/")}),
        (
            {"file": [f"{row % 60}.png" for row in ROWS], "split": np.repeat(["train", "test"], 60)},
            {"file": [f"{'train' if row < 60 else 'test'}/{row % 60}.png" for row in ROWS]},
        ),
    ],
)
def test_a_key_of_any_name_joins(ours, theirs, tables):
    scores = mcc(tables[0].assign(**ours), shuffled(tables[1].assign(**theirs)).reset_index(drop=True))
    assert scores["mcc"] > 0.999 and scores.codes == ["z0", "z1"]
    assert [factor["name"] for factor in scores.factors if factor["name"] != "visit"] == ["a", "b"]


@pytest.mark.parametrize("index", [ROWS, 3 * ROWS + 5, files(), pd.Index(ROWS[::-1], name="key")])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_saved_index_joins(index, suffix, tables, tmp_path):
    factors, codes = (table.set_axis(index) for table in tables)
    for name, table in (("f", factors), ("c", shuffled(codes)[:100])):
        getattr(table, f"to_{suffix}")(tmp_path / f"{name}.{suffix}")
    scores = mcc(tmp_path / f"f.{suffix}", tmp_path / f"c.{suffix}")
    assert scores["mcc"] > 0.999 and (scores.rows, len(scores.codes), len(scores.factors)) == (100, 2, 2)


@pytest.mark.parametrize(
    "folders", [("train/", "test/"), ("train/images/", "test/images/"), ("cats/", "dogs/")]
)
def test_namesakes_in_other_folders_are_not_joined(folders, tables):
    with pytest.raises(CrlkitError, match="share no value"):
        mcc(*(table.assign(file=files(folder)) for table, folder in zip(tables, folders, strict=True)))


@pytest.mark.parametrize("key", [[f"n{row // 2}" for row in ROWS], np.r_[1, ROWS[1:]], [None, *files()[1:]]])
def test_a_flawed_key_in_another_order_is_refused(key, tables):
    with pytest.raises(CrlkitError, match=r"repeats|is empty"):
        mcc(tables[0].assign(tag=key), shuffled(tables[1].assign(tag=key)).reset_index(drop=True))


def test_shuffled_factors_are_bad_codes(tables):
    assert mcc(tables[0], shuffled(tables[0]).reset_index(drop=True))["mcc"] < 0.3


def test_codes_named_after_whole_numbered_factors_are_no_key(tables):
    factors = tables[0].assign(level=5 * ROWS)
    assert [factor["name"] for factor in mcc(factors, factors).factors] == ["a", "b", "level"]


def test_the_labels_own_split_decides(tables, tmp_path):
    factors, codes = (table.assign(file=files()) for table in tables)
    split = np.where(ROWS < 90, "train", "test")
    codes["split"] = np.where(ROWS % 2, "train", "test")
    assert mcc(factors.assign(split=split), codes).rows == 30
    factors.to_csv(tmp_path / "labels.csv", index=False)
    pd.DataFrame({"file": files(), "split": split}).to_csv(tmp_path / "splits.csv", index=False)
    assert mcc(tmp_path / "labels.csv", codes).rows == 30


def test_subjects_group_and_seen_test_rows_are_left_out(tables):
    factors, codes = tables
    assert mcc(factors.assign(subject_id=ROWS // 4), codes).groups == 30
    split = np.where(ROWS < 90, "train", "test")
    assert mcc(factors.assign(subject_id=ROWS // 4, split=split), codes).rows == 28
    factors.iloc[-5:], codes.iloc[-5:] = factors[:5].to_numpy(), codes[:5].to_numpy()
    scores = mcc(factors.assign(split=split), codes)
    assert scores.rows == 25 and any("5 of 30 test rows copy" in text for text in scores.warnings)


@pytest.mark.parametrize("size", [40, 50])
@pytest.mark.parametrize(
    "form", ["arrays", "generator", "frames", "one factor", "codes only", "dictionaries"]
)
def test_batches_are_rows(form, size, pair):
    factors, codes = (pair[0][:, 0], pair[1]) if form == "one factor" else pair
    ours, theirs, groups = (
        np.split(x, range(size, 200, size)) for x in (factors, codes, np.arange(200) // 2)
    )
    given = {
        "generator": lambda: iter(ours),
        "frames": lambda: [pd.DataFrame(batch) for batch in ours],
        "codes only": lambda: factors,
        "dictionaries": lambda: [dict(zip("abc", batch.T, strict=True)) for batch in ours],
    }.get(form, lambda: ours)
    scores = mcc(given(), theirs)
    assert scores["mcc"] == pytest.approx(mcc(factors, codes)["mcc"]) and scores.groups == 200
    assert mcc(given(), theirs, groups=groups).groups == 100
