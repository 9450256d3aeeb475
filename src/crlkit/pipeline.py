"""The main job: data to a trained run, its scores and its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import cache_folder, digest, locked
from crlkit.core.progress import say
from crlkit.core.settings import normalise_keys, read_toml
from crlkit.data.loading import load_data
from crlkit.data.options import DataOptions
from crlkit.methods.base import METHODS, Method
from crlkit.training.backbones import Backbone
from crlkit.training.fitting import claim_folder, fit, plan_job
from crlkit.training.inference import choose_device
from crlkit.training.loop import seeded
from crlkit.training.run import Run, load_run
from crlkit.training.signals import with_fewer_labels
from crlkit.training.specification import REPORT


def train(
    method: str | type[Method],
    data: Any,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    preset: str | None = None,
    config: str | Path | None = None,
    force: bool = False,
    device: str = "auto",
    devices: int = 1,
    threads: int | None = None,
    report: bool = True,
    **settings: Any,
) -> Run:
    cls = METHODS.get(method)
    values = normalise_keys(read_toml(config) if config else {}) | normalise_keys(settings)
    options = {key: values.pop(key) for key in list(values) if key in DataOptions.model_fields}
    if preset is not None and preset not in cls.presets:
        raise unknown_name("preset", preset, cls.presets)
    values = cls.presets.get(preset or "", {}) | values
    source = values.pop("backbone", None)
    parsed = cls.Settings.parse(values)
    dataset = load_data(data, **options)
    seen = with_fewer_labels(
        dataset.subset((dataset.table["split"] != "test").to_numpy()), parsed.label_fraction, seed
    )
    with seeded(seed):
        backbone = Backbone.load(source, dataset.shape[0]) if source is not None else None
    parsed = parsed.model_copy(update={"backbone": backbone.reference if backbone else None})
    details = {
        "seed": seed,
        "devices": devices,
        "threads": threads or max(1, torch.get_num_threads() // devices),
    }
    job = plan_job(cls, parsed, seen, backbone, choose_device(device), details)
    folder = Path(out) if out else cache_folder("runs", digest(job.specification.identity()))
    with locked(folder, wait=out is None):
        fit(folder, claim_folder(folder, job, force=force))
        return load_run(folder, device=device, backbone=None if isinstance(source, str) else source)
