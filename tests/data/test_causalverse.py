"""The real `datasets` library writes the shards, and the real hub client fetches them over loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from huggingface_hub import constants, file_download

from crlkit import CrlkitError, load_data

ADDRESS = "hf://CausalVerse/CausalVerse_Image/spring"


def write_shards(root, split, pictures, records, shards=3, spell=json.dumps):
    import datasets

    rows = {
        "image": [{"bytes": picture, "path": None} for picture in pictures],
        "render_path": [f"/renders/{row}.png" for row in range(len(records))],
        "metavalue": [spell(record) for record in records],
    }
    whole = datasets.Dataset.from_dict(rows).cast_column("image", datasets.Image())
    (root / "data").mkdir(parents=True, exist_ok=True)
    for index in range(shards):
        path = root / "data" / f"{split}-{index:05d}-of-{shards:05d}.parquet"
        whole.shard(shards, index).to_parquet(path, batch_size=10)
    return root


def spring_records(instances=25):
    values = np.random.default_rng(0).uniform(1, 2, (instances, 2))
    return [
        {"id": n, "h": n + 1, "r": r, "m": (n + 1) * r**2, "k": k, "l": (n + 1) * r**2 / k, "view": view}
        for n, (r, k) in enumerate(values.tolist())
        for view in range(4)
    ]


@pytest.fixture
def spring(make):
    records = spring_records()
    return [make.encoded(make.flat(4 * r["h"] + r["view"])) for r in records], records


def assert_spring(data, make):
    assert data.names == ("h", "r", "m", "k", "l")
    assert data.graph.parents("l") == ("m", "k")
    assert np.array_equal(make.brightness(data), 4 * data.factors[:, 0] + data.table["view"])
    instances = data.table.groupby("instance")
    assert (instances.size() == 4).all()
    assert (instances["split"].nunique() == 1).all()


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        repr,
        lambda record: json.dumps({key: str(value) for key, value in record.items()}),
        lambda record: "; ".join(f"{key}={value}" for key, value in record.items()),
    ],
)
def test_local_shards(spell, spring, tmp_path, make):
    data = load_data(write_shards(tmp_path, "spring", *spring, spell=spell))
    assert len(data) == 100
    assert_spring(data, make)


def test_shards_train_and_are_scored(spring, tmp_path, works):
    works(write_shards(tmp_path / "shards", "spring", *spring), train=True)


def test_samples_are_whole_instances_from_all_shards(spring, tmp_path, make):
    data = load_data(write_shards(tmp_path, "spring", *spring), samples=40)
    assert len(data) == 40
    assert set((data.factors[:, 0] - 1) // 9) == {0, 1, 2}
    assert_spring(data, make)
    one = load_data(tmp_path / "data" / "spring-00001-of-00003.parquet")
    assert "biased sample" in one.description.notes[-1]


@pytest.mark.parametrize(
    ("split", "keys", "effect", "causes"),
    [
        ("fall", "h1 r u h2", "h2", "h1 r u"),
        ("refraction", "theta1 theta2 n1", "theta2", "theta1 n1"),
        ("slope", "roughness theta mu_2 mu_1 l v1 v0", "l", "v1 mu_2 theta"),
    ],
)
def test_physics_graphs(split, keys, effect, causes, spring, tmp_path):
    records = [
        {"id": row // 4, **dict.fromkeys(keys.split(), row / 3), "view": row % 4} for row in range(100)
    ]
    write_shards(write_shards(tmp_path, "spring", *spring), split, spring[0], records)
    with pytest.raises(CrlkitError, match="--subset"):
        load_data(tmp_path)
    assert set(load_data(tmp_path, subset=split).graph.parents(effect)) == set(causes.split())


def test_human_splits(tmp_path, make, works):
    records = [
        {
            "domain": "scene2",
            "age": row / 30,
            "gender": row % 2,
            "suit": row % 3 - 1,
            "pose": f"pose{row % 4}",
        }
        for row in range(30)
    ]
    pictures = [make.encoded(make.flat(row, (16 + row % 2 * 16,) * 2, "RGBA")) for row in range(30)]
    data = load_data(write_shards(tmp_path / "shards", "scene2", pictures, records))
    assert [v.kind for v in data.variables] == ["continuous"] + ["categorical"] * 3
    assert data.variables[2].categories == ("-1", "0", "1")
    assert data.graph is None
    assert make.brightness(data).tolist() == list(range(30))
    assert data.table["instance"].is_unique
    works(tmp_path / "shards")


def test_the_real_sample_pictures(shared, tmp_path):
    pictures = [
        (shared / "causalverse-samples" / f"spring{1 + row // 4}.png").read_bytes() for row in range(8)
    ]
    data = load_data(write_shards(tmp_path, "spring", pictures, spring_records(2), shards=2))
    assert data.shape == (3, 128, 128)
    assert data.observations().std() > 20


def test_damage_is_named(spring, tmp_path):
    spring[0][40] = spring[0][40][:45]
    with pytest.raises(CrlkitError, match="row 6 of spring-00001-of-00003"):
        load_data(write_shards(tmp_path, "spring", *spring))
    (tmp_path / "data" / "spring-00002-of-00003.parquet").write_bytes(b"PAR1")
    with pytest.raises(CrlkitError, match=r"00002-of-00003.*fetch it again"):
        load_data(tmp_path)


@pytest.mark.parametrize("below", ["", "SPRING", "SPRING/SPRING.csv"])
def test_export_folders(below, spring, tmp_path, make, works):
    (folder := tmp_path / "image" / "SPRING").mkdir(parents=True)
    for row, picture in enumerate(spring[0]):
        (folder / f"{row}.png").write_bytes(picture)
    table = pd.DataFrame(spring[1]).assign(render_path=[f"SPRING/{row}.png" for row in range(100)])
    table.to_csv(folder / "SPRING.csv", index=False)
    assert_spring(load_data(tmp_path / "image" / below), make)
    if not below:
        works(tmp_path / "image", train=True)


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.server
        files = {str(p.relative_to(hub.root)): p.read_bytes() for p in sorted(hub.root.rglob("*.*"))}
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        commit = hashlib.sha1(repr(hashes).encode()).hexdigest()
        if "CausalVerse_Image" not in self.path and "/trees" not in self.path:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        if "/revision/" in self.path and "/revision/refs%2Fpr%2F1?" not in self.path:
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if hub.gated and "/resolve/" in self.path:
            return self.reply(403, b"", {"X-Error-Code": "GatedRepo"})
        if self.path.startswith("/api/datasets/"):
            siblings = [
                {
                    "rfilename": name,
                    "size": len(content),
                    "lfs": {"sha256": hashes[name], "size": len(content), "pointerSize": 1},
                }
                for name, content in files.items()
            ]
            return self.reply(
                200, json.dumps({"id": "x/y", "sha": commit, "siblings": siblings}).encode(), {}
            )
        name = self.path.partition(f"/resolve/{commit}/")[2]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        content, headers = files[name], {"ETag": f'"{hashes[name]}"', "X-Repo-Commit": commit}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        sent = None
        if self.command == "GET":
            hub.fetched.append((name, start))
            if "00001-of" in name and hub.faults:
                sent = hub.faults.pop()
        return self.reply(206 if start else 200, content[start:], headers, sent)

    do_HEAD = do_GET

    def reply(self, status, content, headers, sent=None):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[:sent])


@pytest.fixture
def hub(spring, tmp_path, monkeypatch):
    """`hub.faults` holds, for each download of the second shard, the bytes after which the line drops."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.root = write_shards(write_shards(tmp_path / "hub", "spring", *spring), "fall", *spring)
    server.fetched, server.faults, server.gated = [], [], False
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 100)
    monkeypatch.setattr(file_download, "time", type("NoWaiting", (), {"sleep": lambda _: None}))
    monkeypatch.setenv("CRLKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def test_the_hub_gives_one_split_once_and_a_change_is_noticed(hub, spring, make, capsys, works, monkeypatch):
    assert_spring(load_data(ADDRESS), make)
    assert "MB (3 of 3 shards)" in capsys.readouterr().err
    assert [name for name, _ in hub.fetched] == [f"data/spring-0000{n}-of-00003.parquet" for n in range(3)]
    works(ADDRESS)
    assert len(hub.fetched) == 3

    spring[0][-1] = make.encoded(make.flat(255))
    write_shards(hub.root, "spring", *spring)
    assert make.brightness(load_data(ADDRESS))[-1] == 255
    assert len(hub.fetched) == 4

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert make.brightness(load_data(ADDRESS))[-1] == 255
    assert "as it was last seen" in capsys.readouterr().err


def test_a_dropped_connection_resumes_within_the_shard(hub, make):
    hub.faults = [1000]
    assert_spring(load_data(ADDRESS), make)
    assert ("data/spring-00001-of-00003.parquet", 1000) in hub.fetched


def test_a_failed_download_resumes_at_its_shard(hub, make):
    hub.faults = [0] * 20
    with pytest.raises(CrlkitError, match=r"00001-of-00003.*Repeat the command"):
        load_data(ADDRESS)
    hub.faults, hub.fetched = [], []
    assert_spring(load_data(ADDRESS), make)
    assert len(hub.fetched) == 2


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (ADDRESS[:-1], "Did you mean 'spring'"),
        (ADDRESS.removesuffix("/spring"), "Name one split"),
        ("hf://someone/else/train", "no data set"),
        ("hf://spring", "not a hub address"),
    ],
)
def test_wrong_addresses_download_nothing(address, message, hub):
    with pytest.raises(CrlkitError, match=message):
        load_data(address)
    assert not hub.fetched


@pytest.mark.parametrize("revision", ["refs/pr/1", "refs%2Fpr%2F1"])
def test_a_revision_may_hold_slashes(revision, hub, make):
    name = ADDRESS.removesuffix("/spring")
    assert_spring(load_data(f"{name}@{revision}/spring"), make)
    assert_spring(load_data(f"{name}@{revision}", subset="spring"), make)


def test_a_gated_data_set_and_a_failure_of_xet_are_explained(hub, monkeypatch):
    hub.gated = True
    with pytest.raises(CrlkitError, match="hf auth login"):
        load_data(ADDRESS)

    def fail(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(CrlkitError, match=r"CAS service error.*Repeat the command"):
        load_data(ADDRESS)


@pytest.mark.parametrize("layout", ["parquet", "folders"])
def test_any_data_set_on_the_hub(layout, hub, tmp_path, make):
    hub.root = tmp_path / "trees"
    for split, rows in {"train": range(8), "test": range(8, 12)}.items():
        pictures = {row: make.encoded(make.flat(row)) for row in rows}
        for row in rows if layout == "folders" else ():
            (folder := hub.root / split / ("ash", "oak")[row % 2]).mkdir(parents=True, exist_ok=True)
            (folder / f"{row}.png").write_bytes(pictures[row])
        if layout == "parquet":
            (hub.root / "data").mkdir(parents=True, exist_ok=True)
            records = [{"image": {"bytes": pictures[row]}, "label": ("ash", "oak")[row % 2]} for row in rows]
            pd.DataFrame(records).to_parquet(hub.root / "data" / f"{split}-00000-of-00001.parquet")
    assert len(load_data("hf://someone/trees/train")) == 8
    assert not any("test" in name for name, _ in hub.fetched)
    data = load_data("hf://someone/trees")
    assert np.array_equal(make.brightness(data) % 2, data.factors[:, 0])
    assert sorted(make.brightness(data.split("test"))) == [8, 9, 10, 11]
