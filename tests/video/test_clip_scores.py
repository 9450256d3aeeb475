import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import crlkit
from crlkit.report.run_sequences import aligned

QUICK = {"steps": 4, "batch_size": 4, "width": 16}


@pytest.fixture(scope="module")
def falling():
    return crlkit.generate("falling", samples=480, frames=4, size=16)


@pytest.mark.parametrize("per_frame", [True, False])
def test_global_and_per_frame_variables_are_scored_apart(falling, per_frame):
    shown = [variable.per_frame == per_frame for variable in falling.variables]
    truth = replace(falling, store=falling.factors[:, shown].astype(np.float32))
    result = crlkit.evaluate(torch.clone, truth, split="all", metrics="mcc", context=False)
    assert [factor["name"] for factor in result.factors] == ["x", "y", "z", "pitch", "yaw"]
    assert (result.rows, result.global_scores["rows"]) == (480, 120)
    scores = result["mcc"], result.global_scores["metrics"]["mcc"]["value"]
    assert scores[not per_frame] > 0.99 and scores[per_frame] < 0.3
    assert "per-frame variables" in repr(result) and "gravity" in repr(result)


def test_a_published_protocol_pools_all_variables(falling):
    result = crlkit.evaluate(
        lambda x: x[:, 0, 8], falling, protocol="causalverse-video", metrics="mcc", context=False
    )
    assert len(result.factors) == 8 and result.global_scores is None


def test_too_few_clips_leave_the_per_frame_scores(falling):
    result = crlkit.evaluate(
        lambda x: x[:, 0, 8], falling.subset(slice(12)), split="all", metrics="mcc", context=False
    )
    assert result.global_scores is None and any("these 3 clips" in warning for warning in result.warnings)


def test_the_report_has_trajectories_and_moving_clips(falling, tmp_path):
    run = crlkit.train("tdrl", falling, out=tmp_path, **QUICK)
    page = run.report.read_text(encoding="utf-8")
    assert "Global variables" in page and page.count(" over time") == 5
    files = [base64.b64decode(text) for text in re.findall(r'png;base64,([^"]+)" alt="Episode', page)]
    assert [Image.open(io.BytesIO(file)).n_frames for file in files] == [4] * 4


def test_a_code_is_drawn_in_its_variables_units():
    truth = np.array([1, 4, np.nan, 2])
    np.testing.assert_allclose(aligned(7 - 3 * np.array([1, 4, 0, 2.0]), truth), [1, 4, 0, 2], atol=1e-9)


@pytest.mark.parametrize("name", ["tdrl", "caring", "idol"])
def test_short_clips_train_and_a_lag_beyond_them_is_refused(name):
    data = crlkit.generate("synthetic", design="sequences", frames=2, samples=100)
    assert crlkit.train(name, data, lag=1, codes=3, report=False, **QUICK).encode(data).shape == (100, 3)
    with pytest.raises(crlkit.CrlkitError, match="needs clips of 3 frames"):
        crlkit.train(name, data, report=False, **QUICK)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", ["caring", "idol", "tcl"])
def test_a_backbone_works_on_clips(falling, name, frozen):
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 4, 4), torch.nn.Flatten())

    run = crlkit.train(name, falling, backbone=backbone, freeze_backbone=frozen, report=False, **QUICK)
    codes = run.encode(falling)
    assert codes.shape == (480, 8) and np.isfinite(codes).all()


def test_idols_codes_decode_as_the_networks_do(falling):
    method = crlkit.train("idol", falling, report=False, **QUICK).method
    pictures = torch.stack([falling[row][0] for row in range(4)])
    assert not torch.allclose(method.basis, torch.eye(8), atol=1e-3)
    expected = method.model.decoder(method.model.posterior(pictures).mean)
    torch.testing.assert_close(method.decode(method.encode(pictures)), expected, atol=1e-3, rtol=0)
