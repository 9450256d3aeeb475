"""Folders written by 0.1.0 and 0.2.0 still open. `expected.npz` holds what each release made of them."""

import json
from pathlib import Path

import numpy as np
import pytest

import crlkit

FORMAT_1 = Path(__file__).with_name("format-1")
EXPECTED = dict(np.load(FORMAT_1 / "expected.npz"))


def test_a_dataset_opens_whole():
    data = crlkit.load_data(FORMAT_1 / "dataset")
    np.testing.assert_array_equal(data.observations(), EXPECTED["observations"])
    np.testing.assert_array_equal(data.factors, EXPECTED["factors"])
    assert data.graph.parents("shadow_length") == ("angle", "light")


RUNS = sorted(path.parent for path in FORMAT_1.parent.glob("*/*/model.safetensors"))


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_run_encodes_and_intervenes_as_it_did(folder):
    expected, method = np.load(folder.parent / "expected.npz"), folder.name
    run, pictures = crlkit.load_run(folder, device="cpu"), expected["pictures"]
    np.testing.assert_allclose(run.encode(pictures), expected[method], atol=1e-3)
    if run.can_intervene:
        edited = run.read_variables(pictures, {"c": 0.5}).astype(float)
        np.testing.assert_allclose(edited, expected[f"{method}/edited"], atol=1e-3)
    if f"{method}/drawn" in expected:
        np.testing.assert_allclose(
            run.counterfactual(pictures, {"c": 0.5}), expected[f"{method}/drawn"], atol=1
        )


def test_repeating_a_command_after_an_upgrade_keeps_the_run(tmp_path):
    def train(**changed):
        settings = {"out": tmp_path / "run", "steps": 2, "width": 8, "report": False} | changed
        return crlkit.train("scm-vae", FORMAT_1 / "dataset", **settings)

    file = train().folder / "run.json"
    stored = json.loads(file.read_text()) | {"format": 1, "method_source": "0" * 16}
    del stored["settings"]["compile"]
    file.write_text(json.dumps(stored))
    with pytest.raises(crlkit.CrlkitError, match="source code"):
        train()
    file.write_text(json.dumps(stored | {"versions": {"crlkit": "0.1.0"}}))
    assert train().specification.format == 1
    with pytest.raises(crlkit.CrlkitError, match="differs in: width"):
        train(width=16)
