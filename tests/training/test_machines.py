"""Loggers, devices and clusters."""

import pandas as pd
import pytest
import torch
from lightning_fabric.loggers import CSVLogger

import crlkit
from crlkit import CrlkitError
from crlkit.runs.inference import choose_device

TINY = {"samples": 60, "size": 16, "steps": 8, "width": 8, "report": False}
SLURM = {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "study", "SLURM_PROCID": "2", "SLURM_JOB_ID": "7"}


@pytest.mark.parametrize("devices", [1, 2])
def test_each_check_is_reported_once_also_in_a_slurm_job(devices, tmp_path, monkeypatch):
    for name, value in SLURM.items():
        monkeypatch.setenv(name, value)
    records, logger = [], CSVLogger(tmp_path, name="log", version="")
    settings = TINY | {"devices": devices, "loggers": logger, "callback": records.append}
    history = crlkit.train("supervised", "pendulum", out=tmp_path / "run", **settings).history
    pd.testing.assert_frame_equal(pd.DataFrame(records), history, check_dtype=False)
    logged = pd.read_csv(tmp_path / "log/metrics.csv")
    assert logged["validation/total"].tolist() == pytest.approx(history["validation/total"].tolist())


def test_tensorboard_gets_the_history(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = crlkit.train(
        "supervised", "pendulum", out=tmp_path / "run", tensorboard=tmp_path / "run/log", **TINY
    )
    logged = events.EventAccumulator(str(tmp_path / "run/log")).Reload().Scalars("validation/total")
    assert [event.value for event in logged] == pytest.approx(run.history["validation/total"].tolist())


def test_a_device_is_taken_by_its_number(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert choose_device("cuda:1") == torch.device("cuda", 1)
    for name in ("cuda:2", "mps", "gpu"):
        with pytest.raises(CrlkitError, match="cpu or cuda or cuda:0 or cuda:1"):
            choose_device(name)
