import base64
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from crlkit import CrlkitError, load_data

FRAMES = np.arange(8)
ROBOT = {"joint_pos": 7, "joint_vel": 7, "eef_pos": 3, "eef_quat": 4, "gripper_qpos": 2, "gripper_qvel": 2}
MOTION = ("position", "rotation", "linear_velocity", "angular_velocity")


def levels(episode):
    return 20 + 10 * FRAMES + 20 * episode


@pytest.fixture
def clips(tmp_path, make):
    """Five videos, and a table in which `level` is each frame's brightness."""
    (root := tmp_path / "clips").mkdir()
    parts = []
    for episode in range(5):
        (root / f"{episode}.mp4").write_bytes(make.video(levels(episode)))
        parts.append(
            pd.DataFrame(
                {"video": f"{episode}.mp4", "frame": FRAMES, "level": levels(episode), "mass": episode / 2}
            )
        )

    def write(change=lambda table: table):
        change(pd.concat(parts, ignore_index=True)).to_csv(root / "labels.csv", index=False)
        return root

    return write


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.assign(frame=table["frame"] + 1, id=range(40)),
        lambda table: table.assign(time=table["frame"] / 10).drop(columns="frame"),
        lambda table: table.assign(time=table["frame"] / 10),
        lambda table: table.drop(columns="frame"),
    ],
)
def test_frames_meet_their_labels(change, clips, make):
    data = load_data(clips(change))
    assert [(v.name, v.per_frame) for v in data.variables] == [("level", True), ("mass", False)]
    assert np.abs(make.brightness(data) - data.factors[:, 0]).max() < 3
    assert (data.table.groupby("file")["split"].nunique() == 1).all()
    assert data.table.groupby("instance")["time"].apply(sorted).tolist() == [FRAMES.tolist()] * 5


def test_stride_length_samples_and_size(clips, make, works):
    data = load_data(clips(), stride=2, length=3, samples=7, size=16)
    assert data.table["time"].tolist() == [0, 1, 2] * 3
    assert np.diff(data.factors[:3, 0]).tolist() == [20, 20]
    assert np.abs(make.brightness(data) - data.factors[:, 0]).max() < 3
    assert data.shape == (3, 12, 16)
    works(clips())


def test_frames_are_spread_over_a_clip_that_is_too_short(clips, tmp_path, make):
    for source in (clips(), write_scene(tmp_path / "fall", "fall", make)):
        for stride, frames in {2: [0, 2, 4], 30: [0, 3, 7]}.items():
            data = load_data(source, stride=stride, length=3, spread=True)
            assert data.table["time"][:4].tolist() == [0, 1, 2, 0]
            assert np.abs(make.brightness(data)[:3] - levels(0)[frames]).max() < 3


def test_cameras_of_one_episode(clips):
    data = load_data(clips(lambda table: table.assign(episode=table.index // 16)))
    assert data.table.groupby("file")[["instance", "view"]].first().to_numpy().tolist() == [
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
        [2, 0],
    ]


def test_a_row_for_each_video_or_no_table_at_all(clips):
    root = clips(lambda table: table[["video", "mass"]].drop_duplicates())
    assert load_data(root).factors[:, 0].tolist() == np.repeat(np.arange(5) / 2, 8).tolist()
    (root / "labels.csv").unlink()
    assert load_data(root).factors.shape == (40, 0)


@pytest.mark.parametrize("length", [None, 2])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(15), "1.mp4 has 8 frames, but labels for 7"),
        (
            lambda table: pd.concat([table, table[15:16].assign(frame=8)]),
            "1.mp4 has 8 frames, but labels for 9",
        ),
        (lambda table: table.drop(11), "row 13.*frames of 1.mp4 skip"),
    ],
)
def test_a_mismatch_is_an_error(change, message, length, clips):
    with pytest.raises(CrlkitError, match=message):
        load_data(clips(change), length=length)


@pytest.mark.parametrize("content", [b"junk", b"ffconcat version 1.0\nfile 0.mp4\n"])
def test_what_is_not_a_video_is_named(content, clips):
    (clips() / "3.mp4").write_bytes(content)
    with pytest.raises(CrlkitError, match=r"Cannot read the video .*3\.mp4"):
        load_data(clips())


def test_a_truncated_video_is_named(clips):
    video = clips() / "3.mp4"
    video.write_bytes(video.read_bytes()[:900])
    with pytest.raises(CrlkitError, match=r"3\.mp4"):
        load_data(clips())


def test_rows_keep_the_frame_numbers_of_the_table(clips):
    data = load_data(clips(lambda table: table.assign(frame=table["frame"] + 1)), stride=3)
    assert data.row_keys["frame"].tolist() == [1, 4, 7] * 5


def test_one_upright_phone_clip(tmp_path, make):
    picture = np.zeros((24, 32, 3), np.uint8)
    picture[:, 16:] = 255
    (tmp_path / "phone.mp4").write_bytes(make.video([Image.fromarray(picture)] * 20, rotation=90))
    data = load_data(tmp_path)
    assert np.abs(data.observations(0) - np.rot90(picture).astype(int)).mean() < 3
    assert data.table["split"].tolist() == ["train"] * 14 + ["validation"] * 2 + ["test"] * 4


def episode_labels(family, episode, frames=None):
    values = levels(episode) if frames is None else np.arange(frames)

    def series(width, *objects):
        return np.broadcast_to(values[:, None].astype(float), (*objects, len(values), width))

    if family == "kitchen":
        count = 4 if episode else 3
        objects = [{"instance_name": f"{name}_1"} for name in ("plate", "milk", "moka_pot", "butter")[:count]]
        arrays = {key: series(width) for key, width in ROBOT.items()}
        return {"Global": {"Robots": {}, "Object": objects}}, arrays | {
            "pos_objects": series(3, count),
            "rot_objects": series(4, count),
        }
    body = {"asset": f"data/{('banana', 'skillet')[episode % 2]}.object_config.json", "mass": 1 + episode}
    world = {
        "Scene": {"scene": f"apt_{episode % 3}", "gravity": 9 + episode / 5},
        "Object": [body] * 2 if family == "collision" else body,
    }
    objects = {"fall": (1,), "projectile": (), "collision": (2,)}[family]
    return {"Global": world}, {key: series(3, *objects) for key in MOTION}


def write_scene(root, family, make):
    for part in ("meta", "video"):
        (root / part).mkdir(parents=True)
    cameras = (
        ("agentview", "robot0_eye_in_hand")
        if family == "kitchen"
        else ("bird_color", "left_color", "left_depth")
    )
    for episode in range(4):
        uuid, (record, arrays) = f"{episode:032x}", episode_labels(family, episode)
        (root / "meta" / f"{uuid}{'_meta' * (episode % 2)}.json").write_text(json.dumps(record))
        np.savez(root / "meta" / f"{uuid}.npz", **arrays)
        content = make.video(levels(episode))
        for camera in cameras:
            (root / "video" / f"{uuid}_{camera}.mp4").write_bytes(content)
    return root


@pytest.mark.parametrize(
    ("family", "constant", "changing"),
    [("fall", 3, 6), ("projectile", 4, 12), ("collision", 6, 24), ("kitchen", 4, 53)],
)
def test_causalverse_folders(family, constant, changing, tmp_path, make, works):
    data = load_data(write_scene(tmp_path / family, family, make), stride=2)
    assert [v.per_frame for v in data.variables] == [False] * constant + [True] * changing
    assert data.table.groupby(["instance", "view"])["time"].apply(list).tolist() == [[0, 1, 2, 3]] * 8
    assert np.abs(make.brightness(data) - data.factors[:, constant]).max() < 3
    if family == "kitchen":
        assert data.table.groupby("instance")["factor/object3_pos_x"].count().tolist() == [0, 8, 8, 8]
    if family == "fall":
        assert data.variables[2].categories == ("banana", "skillet")
        assert len(load_data(tmp_path, samples=32)) == 32
        works(tmp_path / family)


def test_causalverse_folders_that_differ(tmp_path, make):
    root, uuid = write_scene(tmp_path, "fall", make), f"{2:032x}"
    np.savez(root / "meta" / f"{uuid}.npz", **episode_labels("fall", 2, frames=6)[1])
    with pytest.raises(CrlkitError, match="8 frames, but labels for 6"):
        load_data(root)
    np.savez(root / "meta" / f"{uuid}.npz", position=np.zeros((1, 8, 3)))
    with pytest.raises(CrlkitError, match="has no 'rotation'"):
        load_data(root)
    (root / "meta" / f"{uuid}.npz").unlink()
    assert "1 of 4 episodes have no" in load_data(root).description.notes[1]
    (root / "video" / f"{1:032x}_bird_color.mp4").unlink()
    with pytest.raises(CrlkitError, match="lacks its bird video"):
        load_data(root)


def test_a_real_causalverse_clip(shared, tmp_path):
    uuid, (record, arrays) = "0b339ad1c58a4977b5320c6d8e60e194", episode_labels("fall", 0, frames=180)
    for part in ("meta", "video"):
        (tmp_path / part).mkdir()
    shutil.copy(shared / "causalverse-samples" / f"{uuid}_right_color.mp4", tmp_path / "video")
    (tmp_path / "meta" / f"{uuid}.json").write_text(json.dumps(record))
    np.savez(tmp_path / "meta" / f"{uuid}.npz", **arrays)
    data = load_data(tmp_path, stride=30)
    assert data.observations().shape == (6, 128, 128, 3)
    assert not np.array_equal(data.observations(0), data.observations(1))


def test_the_hub_form_of_robotics(tmp_path, make):
    import datasets

    rows = []
    for episode in range(4):
        record, arrays = episode_labels("kitchen", episode)
        videos = [base64.b64encode(make.video(levels(episode) + 30 * view)).decode() for view in range(2)]
        lists = {key: array.tolist() for key, array in arrays.items()}
        rows.append({"videos": videos, "metavalue": json.dumps(record), "npz_data": json.dumps(lists)})
    path = tmp_path / "robotics_kitchen-00000-of-00001.parquet"
    datasets.Dataset.from_list(rows).to_parquet(path)
    data = load_data(tmp_path, samples=48)
    assert len(data) == 48
    expected = data.table["factor/joint_pos_0"] + 30 * data.table["view"]
    assert np.abs(make.brightness(data) - expected).max() < 3

    datasets.Dataset.from_list([row | {"npz_data": '{"data": "UEsDB"}'} for row in rows]).to_parquet(path)
    with pytest.raises(CrlkitError, match=r"npz_data.* row 0 .*nested list"):
        load_data(tmp_path)
