"""Train a planned job into its folder, on one device or several."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import pandas as pd
import torch
from lightning_fabric import Fabric

from crlkit.core.discovery import load_plugin, loaded_plugins
from crlkit.core.errors import CrlkitError
from crlkit.core.files import write_text
from crlkit.core.progress import console, say
from crlkit.nn.seeding import seeded
from crlkit.runs.specification import (
    CHECKPOINT,
    HISTORY,
    WEIGHTS,
)
from crlkit.runs.weights import write_tensors
from crlkit.training.batches import Batches
from crlkit.training.loop import Trainer
from crlkit.training.planning import Job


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
