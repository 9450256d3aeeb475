import resource
import signal
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from crlkit import CrlkitError, generate, load_data
from crlkit.core.files import REPLACEMENT
from crlkit.data.simulation import rendering, simulator_for
from crlkit.data.store import open_store
from crlkit.scenes.pendulum import Pendulum


class Fragile(Pendulum):
    """Fails once it has drawn `limit` pictures."""

    state: ClassVar = {"drawn": 0, "limit": 0}

    def draw(self, canvas, sample):
        if self.state["drawn"] >= self.state["limit"]:
            raise KeyboardInterrupt
        self.state["drawn"] += 1
        super().draw(canvas, sample)


def test_the_command_writes_a_dataset_that_loads_and_re_renders(cli, tmp_path):
    cli(
        *("generate", "figure", "--out", tmp_path, "--samples", 7, "--design", "views", "--size", 24),
        *("--set", "cameras=2", "--set", "remove-edges=age->height", "--do", "room=shop", "--seed", 3),
    )
    data = load_data(tmp_path)
    assert data.store.shape == (8, 24, 24, 3)
    assert (data.table["factor/room"] == 1).all()
    assert data.graph.parents("height") == ()
    assert simulator_for(data.split("test")) is not None


def test_workers_and_chunks_do_not_change_the_data(tmp_path, monkeypatch):
    alone = generate("circuit", out=tmp_path / "one", samples=40, view="random", workers=1)
    monkeypatch.setattr(rendering, "CHUNK_SECONDS", 0)
    together = generate("circuit", out=tmp_path / "two", samples=40, view="random", workers=2)
    np.testing.assert_array_equal(alone.store, together.store)
    pd.testing.assert_frame_equal(alone.table, together.table)


def test_an_interrupted_generation_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(rendering, "CHUNK_BYTES", 10 * 16 * 16 * 3)
    Fragile.state.update(drawn=0, limit=80)
    with pytest.raises(KeyboardInterrupt):
        generate(Fragile, out=tmp_path, samples=100, size=16)
    Fragile.state.update(drawn=0, limit=50)
    resumed = generate(Fragile, out=tmp_path, samples=100, size=16)
    np.testing.assert_array_equal(resumed.store, generate("pendulum", samples=100, size=16).store)


def test_other_data_stays_until_its_replacement_is_complete(tmp_path):
    before = generate("flow", out=tmp_path, samples=20, size=16).observations()
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CrlkitError, match="--force"):
        generate("pendulum", out=tmp_path, samples=100, size=16)
    Fragile.state.update(drawn=0, limit=50)
    with pytest.raises(KeyboardInterrupt):
        generate(Fragile, out=tmp_path, samples=100, size=16, force=True)
    np.testing.assert_array_equal(open_store(tmp_path).store, before)

    assert len(generate("pendulum", out=tmp_path, samples=100, size=16, force=True)) == 100
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert not (tmp_path / REPLACEMENT).exists()


def test_a_cache_hit_imports_no_renderer():
    calls = "[crlkit.generate(name, samples=5) for name in ('pendulum', 'circuit')]"
    folders = [generate(name, samples=5).folder for name in ("pendulum", "circuit")]
    script = f"import crlkit, sys; print(*(d.folder for d in {calls})); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.splitlines()[0] == " ".join(map(str, folders))
    assert not {"matplotlib", "mujoco", "mitsuba", "torch"} & set(printed.split())


@pytest.mark.parametrize("settings", [{}, {"seed": 1}, {"design": "pairs"}, {"do": {"angle": 3}}])
def test_the_source_gives_the_same_data_again(settings):
    data = generate("pendulum", samples=12, size=16, **settings)
    again = load_data(data.description.source, stored=True, **data.description.options)
    np.testing.assert_array_equal(again.store, data.store)


def test_a_relative_change_starts_from_each_rows_own_value():
    before, after = (generate("synthetic", samples=50, graph="z1->z2", do=do) for do in ({}, ["z1+=2"]))
    np.testing.assert_allclose(after.factors[:, 0], before.factors[:, 0] + 2)
    assert np.array_equal(after.factors[:, 2:], before.factors[:, 2:])
    assert (after.factors[:, 1] != before.factors[:, 1]).all() and simulator_for(after) is not None


def test_a_failed_write_names_its_place(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [sys.executable, "-m", "crlkit", "generate", "synthetic", "--out", str(tmp_path / "full")]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert done.returncode == 1 and f"File too large: {tmp_path / 'full'}" in done.stderr


def test_export_writes_causalverses_layout_and_replaces_an_earlier_one(tmp_path):
    generate("spring", out=tmp_path, samples=12, size=16, export=True)
    data = generate("spring", out=tmp_path, samples=8, size=16, design="views", export=True, force=True)
    table = pd.read_csv(tmp_path / "SPRING" / "SPRING.csv")
    assert list(table) == ["id", "h", "r", "m", "k", "l", "view", "render_path"]
    assert (table["id"].tolist(), table["view"].tolist()) == ([0] * 4 + [1] * 4, [0, 1, 2, 3] * 2)
    np.testing.assert_allclose(table[list(data.names)], data.factors, rtol=1e-12)
    np.testing.assert_array_equal([Image.open(tmp_path / path) for path in table["render_path"]], data.store)
    assert len(list(tmp_path.glob("SPRING/*.png"))) == 8
    np.testing.assert_array_equal(load_data(tmp_path / "SPRING").observations(), data.store)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sprung", "Did you mean 'spring'"),
        ("spring --design view", "Did you mean 'views'"),
        ("spring --set colour=red", "Unknown setting 'colour'"),
        ("spring --set strength=2", "needs --design environments"),
        ("spring --set seed=2", "Write --seed"),
        ("spring --set view=4", "last is 3"),
        ("spring --set remove_edges=h->l", "Unknown edge 'h -> l'"),
        ("spring --set remove_edges=h", "write edges as"),
        ("spring --size 2000", "less than or equal to 1024"),
        ("spring --samples 0", "greater than or equal to 1"),
        ("spring --renderer blender", "'fast' or 'photoreal'"),
        ("spring --do mass=3", "Unknown variable 'mass'"),
        ("spring --do m=heavy", "finite number"),
        ("spring --do r=-1", "Choose from 0.17 to 0.33"),
        ("spring --design pairs --do m=20", "--set targets"),
        ("spring --design environments --samples 3", "at least 6 samples"),
        ("spring --design environments --set intervention=noise --set targets=l", "does not apply to l"),
        ("spring --design environments --set intervention=do,shift", "cannot be combined"),
        ("figure --do room=attic", "Choose from: living_room"),
        ("pendulum --design views", "this scene has 1"),
        ("pendulum --renderer photoreal", "Leave out --renderer"),
        ("pendulum --size 1024 --samples 5000000", "B free"),
        ("synthetic --size 64", "Leave out --size"),
        ("synthetic --export", "pictures"),
        ("synthetic --set features=2", "features of 5 or more"),
        ("synthetic --set graph=z1->z2,z2->z1", "cycle"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(cli, tmp_path, arguments, message):
    assert message in cli("generate", *arguments.split(), "--out", tmp_path / "data", fails=True).err
    assert not (tmp_path / "data").exists()
