import numpy as np
from PIL import Image

from crlkit.evaluation.inspection import inspect

ROWS = np.arange(200)


def test_json_and_contact_sheet(folder, cli, tmp_path):
    found = cli("inspect", folder(), "--graph", "dose->level", "--sheet", tmp_path / "s.png", "--json").json
    assert (found["samples"], found["graph"], found["warnings"]) == (40, [["dose", "level"]], [])
    assert (
        found["variables"][0].items() >= {"name": "level", "kind": "continuous", "min": 0, "max": 195}.items()
    )
    assert {"name": "icm-vae", "supported": True, "lacks": []} in found["methods"]
    # The second strip is `level` from low to high.
    strip = np.asarray(Image.open(tmp_path / "s.png"))[160, 50::100, 0]
    assert strip.tolist() == (5 * np.linspace(0, 39, 10).round()).tolist()


def test_text_keeps_names_and_promises_nothing(folder, cli):
    text = cli("inspect", folder(**{"[bold]x": np.arange(40) % 3})).out
    assert "[bold]x" in text
    assert "Without graph, not" in text
    assert "necessary conditions only" in text


def test_warnings():
    a, b, c = np.random.default_rng(0).normal(size=(3, 200))
    labels = {"a": a, "b": b, "c": c, "twin": 2 * c, "sum": a + b, "fixed": np.ones(200)}
    labels |= {"id": ROWS // 2, "split": np.where(ROWS < 151, "train", "test"), "environment": ROWS // 2 % 3}
    vectors = np.stack([a, b], 1)
    vectors[-1] = vectors[0]
    text = "\n".join(inspect((vectors, labels))["warnings"])
    for part in (
        "scored: fixed",
        "twin duplicates c",
        "sum can each be computed",
        "shared between splits: 1,",
    ):
        assert part in text
    assert "1 of 49 test observations have an exact copy" in text
    assert "Too few environments" in text
    assert "takes 7 if" in text


def test_too_few_distinct_labels():
    found = inspect((np.eye(200), {"a": ROWS % 2, "b": ROWS // 2 % 2}), graph="a->b")
    assert [warning[:23] for warning in found["warnings"]] == ["Too few distinct labels"]
