"""No picture, subject or moment of a recording is on both sides of a split, and clean data is left alone."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from crlkit import CrlkitError, load_data
from crlkit.data.leaks import unseen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def textures(rng, count):
    return np.kron(rng.random((count, 4, 4)), np.ones((4, 4)))


def discs(place, radius):
    down, across = np.mgrid[:16, :16]
    place, radius = (np.asarray(v, float)[:, None, None] for v in np.broadcast_arrays(place, radius))
    return np.clip(2.5 + 3 * radius - np.hypot(across - 4 - 7 * place, down - 7.5), 0, 1)


def stored(pictures):
    return np.rint(255 * np.clip(pictures, 0, 1)).astype(np.uint8)[..., None]


def as_jpeg(picture, quality):
    Image.fromarray(picture[..., 0]).save(content := io.BytesIO(), "JPEG", quality=int(quality))
    return np.asarray(Image.open(content))[..., None]


def divided(data, owners):
    return int((data.table.groupby(np.asarray(owners))["split"].nunique() > 1).sum())


def write(root, pictures, files, **labels):
    for file, picture in zip(files, stored(pictures), strict=True):
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture[..., 0]).save(root / file)
    pd.DataFrame({"file": files, **labels}).to_csv(root / "labels.csv", index=False)
    return root


@pytest.mark.parametrize("label", ["measured", "binary", "measured again", "none"])
@pytest.mark.parametrize("copy", ["exact", "jpeg", "noisy"])
def test_copies_stay_on_one_side(copy, label, rng):
    who = rng.permutation(np.repeat(np.arange(40), 6))
    pictures = stored(textures(rng, 40)[who] + (copy == "noisy") * 0.04 * rng.normal(size=(240, 16, 16)))
    if copy == "jpeg":
        pictures = np.stack([as_jpeg(picture, rng.integers(40, 96)) for picture in pictures])
    risk = rng.normal(size=40)[who]
    risk = {"measured": risk, "binary": risk > 0, "measured again": risk + 0.01 * rng.normal(size=240)}
    data = load_data((pictures, {"risk": risk[label]} if label in risk else None))
    assert divided(data, who) == 0 and data.table["group"].nunique() == 40
    assert 30 <= len(data.split("test")) <= 60 and "copies (200 found)" in data.description.split_note
    again = load_data(data.description.source, stored=True, **data.description.options)
    assert again.description.fingerprint == data.description.fingerprint


def test_flipped_copies_are_known_by_their_labels(rng):
    pictures = stored(textures(rng, 60))
    data = load_data((np.r_[pictures, pictures[:, ::-1]], np.tile(rng.normal(size=60), 2)))
    assert divided(data, np.arange(120) % 60) == 0


def test_a_stray_copy_moves_no_other_row(rng):
    pictures = stored(textures(rng, 100))
    clean = load_data(pictures).table["split"]
    stray = clean.eq("test").idxmax()
    pictures[stray] = pictures[clean.eq("train").idxmax()]
    assert np.flatnonzero(load_data(pictures).table["split"] != clean).tolist() == [stray]


def test_copied_test_rows_of_a_given_split_are_left_out_and_counted(rng):
    pictures, risk = stored(textures(rng, 100)), rng.normal(size=100)
    pictures[80:85], risk[80:90] = pictures[:5], risk[:10]
    pictures[85:90] = [as_jpeg(picture, 60) for picture in pictures[5:10]]
    data = load_data((pictures, {"risk": risk, "split": np.repeat(["train", "test"], [80, 20])}))
    rows, warnings = unseen(data, "test")
    assert len(data.split("test")) == 20 and rows.table.index.tolist() == list(range(90, 100))
    assert warnings[0].startswith("10 of 20 test rows copy")


def test_a_given_split_that_shares_every_subject_is_refused(rng):
    labels = {
        "risk": rng.normal(size=60),
        "patient": np.arange(60) // 3,
        "split": ["train", "train", "test"] * 20,
    }
    arrays = stored(textures(rng, 60)), labels
    with pytest.raises(CrlkitError, match="none is held out"):
        unseen(load_data(arrays), "test")
    assert len(unseen(load_data(arrays, groups="file"), "test")[0]) == 20


@pytest.mark.parametrize("ids", ["text", "integers"])
@pytest.mark.parametrize("name", ["patient", "Subject ID", "participant_no", "PatientID", "mouse", "tree_id"])
def test_a_subject_is_a_group_and_no_variable(name, ids, rng):
    who = rng.permutation(np.repeat(np.arange(15), 4))
    subjects = [f"P{i}" for i in who] if ids == "text" else who + 100
    data = load_data((rng.normal(size=(60, 3)), {"risk": rng.normal(size=60), name: subjects}))
    assert data.names == ("risk",) and divided(data, who) == 0
    assert data.split("test").table["group"].nunique() == 5


@pytest.mark.parametrize(
    "column", [{"animal": list("abcdef") * 10}, {"patient": [0, 1] * 30}, {"class_id": list(range(12)) * 5}]
)
def test_a_class_is_no_subject(column, rng):
    data = load_data((rng.normal(size=(60, 3)), column))
    assert data.names == tuple(column) and "group" not in data.table


def drifting(rng, frames):
    """Pictures that fade from one texture into the next, over ten frames each."""
    anchors, (index, share) = textures(rng, frames // 10 + 2), np.divmod(np.arange(frames), 10)
    share = share[:, None, None] / 10
    return (1 - share) * anchors[index] + share * anchors[index + 1]


@pytest.mark.parametrize("pattern", ["frame_{:04d}.png", "{}.png", "t{}_cam2.png"])
def test_the_end_of_a_recording_is_its_test_split(pattern, rng, tmp_path):
    order = rng.permutation(100)
    files = [pattern.format(frame) for frame in order]
    data = load_data(write(tmp_path, drifting(rng, 100)[order], files, risk=rng.normal(size=100)))
    assert (data.table["split"].eq("test") == (order >= 80)).all()
    assert data.split("test").table["group"].nunique() == 5 and "frames" in data.description.split_note


def test_several_recordings_are_held_out_whole(rng, tmp_path):
    files = [f"take{take}/{frame}.png" for take in range(8) for frame in range(15)]
    pictures = np.concatenate([drifting(rng, 15) for _ in range(8)])
    assert (
        divided(load_data(write(tmp_path, pictures, files, x=rng.normal(size=120))), np.arange(120) // 15)
        == 0
    )


@pytest.mark.parametrize("kind", ["similar", "grid", "sorted by class", "four pictures"])
def test_clean_data_keeps_its_split_by_row(kind, rng):
    if kind == "grid":
        factors = np.array(list(itertools.product(np.linspace(0, 1, 10), np.linspace(0, 1, 30))))
    else:
        factors = rng.integers(0, 2, (300, 2)) if kind == "four pictures" else rng.random((300, 2))
    pictures = discs(*factors.T)
    if kind == "sorted by class":
        factors = np.arange(300) // 100
        pictures = textures(rng, 3)[factors] + 0.05 * rng.normal(size=(300, 16, 16))
    data = load_data((stored(pictures), factors))
    assert "group" not in data.table and data.description.split_note == "Split: drawn at random by row."


def test_the_public_pendulum_keeps_its_test_rows(shared):
    data = load_data(shared / "pendulum.tar.xz", like="pendulum", samples=600)
    assert len(unseen(data, "test")[0]) == len(data.split("test"))


@pytest.mark.parametrize("form", ["table", "by subject", "lists", "test list", "partition", "column"])
def test_a_split_beside_the_labels_is_honoured(form, folder):
    split = np.where(np.arange(40) % 10 < 7, "train", "test")
    root = folder(patient=np.arange(40) % 10, **({"Usage": split} if form == "column" else {}))
    files = pd.read_csv(root / "labels.csv")["file"]
    load_data(root)  # The cache must notice the new file.
    if form == "table":
        pd.DataFrame({"image": files, "set": split})[::-1].to_csv(root / "splits.csv", index=False)
    elif form == "by subject":
        pd.DataFrame({"patient": range(10), "split": split[:10]}).to_csv(root / "split.csv", index=False)
    elif form == "partition":
        lines = [f"{file} {2 * (side == 'test')}\n" for file, side in zip(files, split, strict=True)]
        (root / "list_eval_partition.txt").write_text("".join(lines))
    for name in {"lists": ("train", "test"), "test list": ("test",)}.get(form, ()):
        (root / f"{name}.txt").write_text("\n".join(files[split == name].str.removesuffix(".png")))
    data = load_data(root)
    assert data.names == ("level", "dose") and (data.table["split"].eq("test") == (split == "test")).all()
    assert not any("No labels were read" in note for note in data.description.notes)


def test_tables_named_after_splits_may_be_the_labels(folder):
    table = pd.read_csv((root := folder()) / "labels.csv")
    (root / "labels.csv").unlink()
    for name, part in {
        "train": table[:30],
        "test": table[30:],
        "classes": pd.DataFrame({"name": ["a"]}),
    }.items():
        part.to_csv(root / f"{name}.csv", index=False)
    data = load_data(root)
    assert data.names == ("level", "dose") and len(data.split("test")) == 10


def test_a_log_named_train_is_no_split(folder):
    (folder() / "train.txt").write_text("step 1, loss 0.5\nstep 2, loss 0.4\n")
    (folder() / "test.txt").touch()
    assert "given_split" not in load_data(folder()).table


def test_a_column_of_frame_numbers_under_another_name(folder):
    data = load_data(folder(episode_id=np.arange(40) // 4, frame_idx=np.arange(40) % 4))
    assert data.names == ("level", "dose") and data.table["time"].tolist() == [0, 1, 2, 3] * 10


def test_a_label_that_holds_for_a_while_does_not_chain_a_recording_together(rng):
    moments = np.arange(300) // 14
    data = load_data((stored(drifting(rng, 300)), rng.normal(size=22)[moments]))
    rows, warnings = unseen(data, "test")
    assert divided(data, moments) == 0 and rows.table.index.tolist() == list(range(252, 300)) and not warnings


@pytest.mark.parametrize(("tested", "kept"), [([7, 30, 31, 32, 33], 8), ([0, 1, 2, 3, 4], 10)])
def test_an_instance_on_both_sides_is_left_out_unless_each_split_counts_anew(tested, kept, rng):
    labels = {"id": np.repeat([*range(20), *tested], 2), "split": np.repeat(["train", "test"], [40, 10])}
    data = load_data((rng.normal(size=(50, 3)), labels | {"x": rng.normal(size=50)}))
    assert len(unseen(data, "test")[0]) == kept
