"""Train a plan into its folder, on one device or several."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import joblib
import pandas as pd
import torch
from lightning_fabric import Fabric

from crlkit.core.discovery import load_plugin, loaded_plugins
from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, digest, locked, write_text
from crlkit.core.progress import console, say
from crlkit.core.threads import limited_threads
from crlkit.data.dataset import SPLITS, Dataset
from crlkit.data.loading import load_data
from crlkit.data.splits import with_splits
from crlkit.nn.seeding import seeded
from crlkit.runs.run import Run, load_run
from crlkit.runs.specification import (
    CHECKPOINT,
    HISTORY,
    WEIGHTS,
    Specification,
)
from crlkit.runs.weights import write_tensors
from crlkit.training.batches import Batches
from crlkit.training.folders import workplace
from crlkit.training.loop import Trainer
from crlkit.training.planning import TrainingPlan, plan_training
from crlkit.training.request import Recipe, Request


@contextmanager
def trained(recipe: Recipe, data: Dataset, request: Request) -> Iterator[tuple[Run, Dataset]]:
    """Train, resume or reuse a run, and hold its folder. Also yields the data, with its final splits."""
    data = _with_every_split(load_data(data))
    plan = plan_training(recipe, data, request)
    in_cache = cache_folder("runs", digest(plan.specification.identity()))
    folder = request.out.expanduser() if request.out else in_cache
    with locked(folder, wait=request.out is None):
        with workplace(folder, plan.specification, force=request.force) as place:
            # A resumed run keeps what it started with, such as its threads.
            fit(place, replace(plan, specification=Specification.read(place)))
            network = None if isinstance(recipe.backbone, str) else recipe.backbone
            run = load_run(place, device=request.device, backbone=network)
            yield run, data
        run.folder = folder


def _with_every_split(data: Dataset) -> Dataset:
    """A part of a dataset, such as its training split alone, is divided as a whole one would be."""
    if set(data.table["split"]) != set(SPLITS):
        data = load_data(replace(data, table=with_splits(data.table)))
    if empty := [split for split in SPLITS if split not in set(data.table["split"])]:
        raise CrlkitError(
            f"The data has no {empty[0]} rows, and too few training instances to spare any. Add more rows."
        )
    return data


def fit(folder: Path, plan: TrainingPlan) -> None:
    """Train, or continue training, until the folder has its weights."""
    devices = plan.specification.devices
    if (folder / WEIGHTS).exists():
        return
    if devices == 1:
        _fit_on(Fabric(accelerator=plan.device.type, devices=1), folder, plan)
        return
    if plan.device.type == "cuda" and devices > torch.cuda.device_count():
        raise CrlkitError(f"This machine has {torch.cuda.device_count()} GPUs. Lower --devices.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Fabric's own launchers would run the user's script again in every process.
    ranks = (joblib.delayed(_fit_rank)(rank, port, loaded_plugins(), folder, plan) for rank in range(devices))
    joblib.Parallel(devices, batch_size=1)(ranks)


def _fit_rank(rank: int, port: int, plugins: list[str], folder: Path, plan: TrainingPlan) -> None:
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    if "lo" in dict(socket.if_nameindex()).values():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    console.quiet = rank > 0
    for plugin in plugins:
        load_plugin(plugin)
    fabric = Fabric(accelerator=plan.device.type, devices=plan.specification.devices, strategy="ddp")
    fabric.launch()
    try:
        _fit_on(fabric, folder, plan)
    finally:
        torch.distributed.destroy_process_group()


def _fit_on(fabric: Fabric, folder: Path, plan: TrainingPlan) -> None:
    specification = plan.specification
    with limited_threads(specification.threads), torch.enable_grad():
        with seeded(specification.seed):
            method = specification.build(plan.backbone.factory if plan.backbone else None)
        training, validation = (
            Batches(plan.data.split(name), method.task.signals, method.clip_frames, fabric.device)
            for name in ("train", "validation")
        )
        weights = sum(parameter.numel() for parameter in method.parameters())
        say(f"Training {specification.method} ({weights / 1e6:.1f}M weights) on {plan.device.type}")
        history = Trainer(fabric, method, training, validation, specification.seed).fit(folder / CHECKPOINT)
    if fabric.is_global_zero:
        tensors = {f"method/{name}": tensor for name, tensor in method.state_dict().items()}
        if plan.backbone and method.settings.freeze_backbone:
            tensors |= {
                f"backbone/{name}": tensor for name, tensor in plan.backbone.network.state_dict().items()
            }
        write_text(folder / HISTORY, pd.DataFrame(history).to_csv(index=False))
        write_tensors(folder / WEIGHTS, tensors)
        (folder / CHECKPOINT).unlink(missing_ok=True)
