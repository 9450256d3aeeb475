"""From a method, data and settings to a run folder with trained weights."""

import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import torch
from lightning_fabric import Fabric

from crlkit.core.discovery import load_plugin, loaded_plugins, source_hash
from crlkit.core.errors import CrlkitError
from crlkit.core.files import visible_entries, write_json, write_text
from crlkit.core.progress import console, say
from crlkit.data.dataset import Dataset
from crlkit.data.store import description_to_json
from crlkit.methods.base import METHODS, Method, MethodSettings
from crlkit.training.backbones import Backbone
from crlkit.training.batches import Batches
from crlkit.training.checkpoint import write_tensors
from crlkit.training.loop import Trainer, seeded
from crlkit.training.signals import task_for
from crlkit.training.specification import (
    CHECKPOINT,
    HISTORY,
    RUN_FILES,
    SCORES,
    SPECIFICATION,
    WEIGHTS,
    Specification,
    StoredTask,
)

RESERVED = re.compile(r"file|split|style(\.\d+)?")


@dataclass(frozen=True)
class Job:
    """A validated run that has yet to be trained."""

    specification: Specification
    data: Dataset
    """Train and validation rows only."""
    backbone: Backbone | None
    device: torch.device


def plan_job(
    method: type[Method],
    settings: MethodSettings,
    data: Dataset,
    backbone: Backbone | None,
    device: torch.device,
    details: Mapping[str, Any],
) -> Job:
    """`details` are further fields of the specification."""
    if not len(data.variables) and "codes" not in settings.model_fields_set:
        raise CrlkitError("The data has no variables. Give labels with --labels FILE or --like SCENE.")
    task, shape = task_for(method, settings, data), data.shape
    for name in (variable.name for variable in task.variables if RESERVED.fullmatch(variable.name)):
        raise CrlkitError(
            f"A variable cannot be called {name!r}: tables of codes use that name for something else. "
            "Rename its column."
        )
    if settings.freeze_backbone:
        if backbone is None:
            raise CrlkitError("--freeze-backbone needs a network. Name one with --backbone.")
        data = backbone.features(data, device)
        task = replace(task, shape=data.shape)
    labels = pd.DataFrame(data.split("train").factors, columns=data.names).dropna(axis=1, how="all")
    specification = Specification(
        method=METHODS.reference(method),
        method_source=source_hash(method) + (backbone.fingerprint if backbone else ""),
        settings=settings.model_dump(mode="json"),
        data=description_to_json(data.description),
        observation_shape=shape,
        label_ranges={name: (labels[name].min(), labels[name].max()) for name in labels if task.variables},
        task=StoredTask.of(task),
        backbone_config=backbone.config if backbone else None,
        versions={name: version(name) for name in ("crlkit", "torch", "numpy")},
        **details,
    )
    return Job(specification, data, backbone, device)


def claim_folder(folder: Path, job: Job, *, force: bool) -> Job:
    """Make the folder this job's. What is in it stays, if it is the same run."""
    if force:
        for name in RUN_FILES:
            (folder / name).unlink(missing_ok=True)
    elif (folder / SPECIFICATION).exists():
        stored = Specification.read(folder)
        before, now = stored.identity(), job.specification.identity()
        if not (differing := [key for key in now if before.get(key) != now[key]]):
            return replace(job, specification=stored)
        # A run that failed before its first checkpoint has nothing to lose.
        if (folder / CHECKPOINT).exists() or (folder / WEIGHTS).exists() or (folder / SCORES).exists():
            raise CrlkitError(
                f"{folder} holds a run that differs in: {', '.join(differing[:4])}. "
                "Use another --out, or add --force to replace it."
            )
    elif visible_entries(folder):
        raise CrlkitError(
            f"{folder} holds other files. Use another --out, or add --force to write beside them."
        )
    write_json(folder / SPECIFICATION, job.specification.model_dump(mode="json"))
    return job


def fit(folder: Path, job: Job) -> None:
    """Train, or continue training, until the folder has its weights."""
    devices = job.specification.devices
    if (folder / WEIGHTS).exists():
        return
    if devices == 1:
        _fit_on(Fabric(accelerator=job.device.type, devices=1), folder, job)
        return
    if job.device.type == "cuda" and devices > torch.cuda.device_count():
        raise CrlkitError(f"This machine has {torch.cuda.device_count()} GPUs. Lower --devices.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Fabric's own launchers would run the user's script again in every process.
    ranks = (joblib.delayed(_fit_rank)(rank, port, loaded_plugins(), folder, job) for rank in range(devices))
    joblib.Parallel(devices, batch_size=1)(ranks)


def _fit_rank(rank: int, port: int, plugins: list[str], folder: Path, job: Job) -> None:
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    if "lo" in dict(socket.if_nameindex()).values():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    console.quiet = rank > 0
    for plugin in plugins:
        load_plugin(plugin)
    fabric = Fabric(accelerator=job.device.type, devices=job.specification.devices, strategy="ddp")
    fabric.launch()
    try:
        _fit_on(fabric, folder, job)
    finally:
        torch.distributed.destroy_process_group()


def _fit_on(fabric: Fabric, folder: Path, job: Job) -> None:
    specification = job.specification
    with _threads(specification.threads), torch.enable_grad():
        with seeded(specification.seed):
            method = specification.build(job.backbone.factory if job.backbone else None)
        training, validation = (
            Batches(job.data.split(name), method.task.signals, method.clip_frames, fabric.device)
            for name in ("train", "validation")
        )
        weights = sum(parameter.numel() for parameter in method.parameters())
        say(f"Training {specification.method} ({weights / 1e6:.1f}M weights) on {job.device.type}")
        history = Trainer(fabric, method, training, validation, specification.seed).fit(folder / CHECKPOINT)
    if fabric.is_global_zero:
        tensors = {f"method/{name}": tensor for name, tensor in method.state_dict().items()}
        if job.backbone and method.settings.freeze_backbone:
            tensors |= {
                f"backbone/{name}": tensor for name, tensor in job.backbone.network.state_dict().items()
            }
        write_text(folder / HISTORY, pd.DataFrame(history).to_csv(index=False))
        write_tensors(folder / WEIGHTS, tensors)
        (folder / CHECKPOINT).unlink(missing_ok=True)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
