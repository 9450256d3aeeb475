"""From what a user asks for to a trained run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import cache_folder, digest, locked
from crlkit.core.progress import say
from crlkit.core.settings import Settings, normalise_keys
from crlkit.data.dataset import SPLITS, Dataset
from crlkit.data.loading import load_data
from crlkit.data.options import DataOptions
from crlkit.data.splits import with_splits
from crlkit.methods.base import METHODS, Method
from crlkit.nn.seeding import seeded
from crlkit.runs.backbones import Backbone
from crlkit.runs.inference import choose_device
from crlkit.runs.run import Run, load_run
from crlkit.structure.contradictions import contradictions
from crlkit.structure.learning import wants_learning, with_learned_graph
from crlkit.training.fitting import fit
from crlkit.training.planning import claim_folder, plan_job
from crlkit.training.signals import with_fewer_labels


class Request(Settings):
    """Where and how to train, as opposed to what."""

    out: Path | None = None
    """The run folder."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes the initial weights, the batches and all noise."""
    preset: str | None = None
    """A named set of the method's settings."""
    force: bool = False
    """Replace a run that is already in the folder."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """By default, a GPU if there is one."""
    devices: int = Field(1, ge=1, le=64)
    """Share each batch among this many GPUs or processes."""
    threads: int | None = Field(None, ge=1, le=1024)
    """CPU threads for each device. By default, all."""


@contextmanager
def trained(
    method: str | type[Method], data: Any, request: Request, settings: Mapping[str, Any]
) -> Iterator[tuple[Run, Dataset]]:
    """Train, resume or reuse a run, and hold its folder. `settings` are the method's and the data's."""
    cls, values = METHODS.get(method), normalise_keys(settings)
    if request.preset is not None and request.preset not in cls.presets:
        raise unknown_name("preset", request.preset, cls.presets)
    options = {key: values.pop(key) for key in list(values) if key in DataOptions.model_fields}
    values = cls.presets.get(request.preset or "", {}) | values
    network = values.pop("backbone", None)
    parsed, device = cls.Settings.parse(values), choose_device(request.device)
    if parsed.batch_size < request.devices:
        raise CrlkitError("--devices is larger than --batch-size, which they share. Raise --batch-size.")

    learn = wants_learning(options)
    dataset = _with_every_split(load_data(data, **options))
    seen = dataset.subset((dataset.table["split"] != "test").to_numpy())
    seen = with_fewer_labels(seen, parsed.label_fraction, request.seed)
    seen, learned = with_learned_graph(seen, request.seed) if learn else (seen, None)
    objections = [] if learn else contradictions(seen)
    for warning in objections:
        say(f"Warning: {warning}")
    with seeded(request.seed):
        backbone = None if network is None else Backbone.load(network, dataset.shape[0])
    parsed = parsed.model_copy(update={"backbone": backbone.reference if backbone else None})
    threads = request.threads or max(1, torch.get_num_threads() // request.devices)
    details = {"seed": request.seed, "devices": request.devices, "threads": threads}
    findings = {"learned_graph": learned, "contradictions": objections}
    job = plan_job(cls, parsed, seen, backbone, device, details | findings)

    folder = (
        request.out.expanduser()
        if request.out
        else cache_folder("runs", digest(job.specification.identity()))
    )
    with locked(folder, wait=request.out is None):
        fit(folder, claim_folder(folder, job, force=request.force))
        yield (
            load_run(folder, device=request.device, backbone=None if isinstance(network, str) else network),
            dataset,
        )


def _with_every_split(data: Dataset) -> Dataset:
    """A part of a dataset, such as its training split alone, is divided as a whole one would be."""
    if set(data.table["split"]) != set(SPLITS):
        data = load_data(replace(data, table=with_splits(data.table)))
    for split in (split for split in SPLITS if split not in set(data.table["split"])):
        raise CrlkitError(
            f"The data has no {split} rows, and too few training instances to spare any. Add more rows."
        )
    return data
