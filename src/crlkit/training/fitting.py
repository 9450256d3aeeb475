"""From a request to a trained run in its folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from lightning_fabric import Fabric

from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, digest, locked, write_text
from crlkit.core.progress import say
from crlkit.core.threads import limited_threads
from crlkit.data.dataset import SPLITS, Dataset
from crlkit.data.loading import load_data
from crlkit.data.splits import with_splits
from crlkit.nn.seeding import seeded
from crlkit.runs.inference import moved_to
from crlkit.runs.run import Run, load_run
from crlkit.runs.specification import (
    CHECKPOINT,
    HISTORY,
    SUMMARY,
    WEIGHTS,
    Specification,
)
from crlkit.runs.summary import DataSummary
from crlkit.runs.weights import write_tensors
from crlkit.training.batches import Batches
from crlkit.training.folders import workplace
from crlkit.training.launching import launch
from crlkit.training.loop import Trainer
from crlkit.training.planning import TrainingPlan, plan_training
from crlkit.training.reporting import OnCheck
from crlkit.training.request import Recipe, Request


@contextmanager
def trained(
    recipe: Recipe, data: Dataset, request: Request, on_check: OnCheck = lambda record: None
) -> Iterator[tuple[Run, Dataset]]:
    """Train, resume or reuse a run, and hold its folder. Also yields the data, with its final splits."""
    data = _with_every_split(load_data(data))
    plan = plan_training(recipe, data, request)
    in_cache = cache_folder("runs", digest(plan.specification.identity()))
    folder = request.out.expanduser() if request.out else in_cache
    with locked(folder, wait=request.out is None):
        with workplace(folder, plan.specification, force=request.force) as place:
            if not (place / WEIGHTS).exists():
                saw_labels = "labels" in plan.specification.task.signals
                DataSummary.of(plan.observed, with_labels=saw_labels).write(place / SUMMARY)
                # A resumed run keeps what it started with, such as its threads.
                resumed = replace(plan, specification=Specification.read(place))
                launch(partial(_fit, place, resumed), plan.device, request.devices, on_check)
            network = None if isinstance(recipe.backbone, str) else recipe.backbone
            run = load_run(place, device=request.device, backbone=network)
            yield run, data
        # A forced run has moved, and the block may have written its scores.
        run.folder = folder
        vars(run).pop("cautions", None)


def _with_every_split(data: Dataset) -> Dataset:
    """A part of a dataset, such as its training split alone, is divided as a whole one would be."""
    if set(data.table["split"]) != set(SPLITS):
        data = load_data(replace(data, table=with_splits(data.table)))
    if empty := [split for split in SPLITS if split not in set(data.table["split"])]:
        raise CrlkitError(
            f"The data has no {empty[0]} rows, and too few training instances to spare any. Add more rows."
        )
    return data


def _fit(folder: Path, plan: TrainingPlan, fabric: Fabric, on_check: OnCheck) -> None:
    """Train, or continue training, until the folder has its weights."""
    specification = plan.specification
    with limited_threads(specification.threads), torch.enable_grad():
        with seeded(specification.seed):
            method = specification.build(plan.backbone.factory if plan.backbone else None)
        moved_to(fabric.device, method)
        training, validation = (
            Batches(plan.data.split(name), method.task.signals, method.clip_frames, fabric.device)
            for name in ("train", "validation")
        )
        weights = sum(parameter.numel() for parameter in method.parameters())
        say(f"Training {specification.method} ({weights / 1e6:.1f}M weights) on {fabric.device}")
        trainer = Trainer(fabric, method, training, validation, specification.seed, on_check)
        history = trainer.fit(folder / CHECKPOINT)
    if fabric.is_global_zero:
        tensors = {f"method/{name}": tensor for name, tensor in method.state_dict().items()}
        if plan.backbone and method.settings.freeze_backbone:
            tensors |= {
                f"backbone/{name}": tensor for name, tensor in plan.backbone.network.state_dict().items()
            }
        write_text(folder / HISTORY, pd.DataFrame(history).to_csv(index=False))
        write_tensors(folder / WEIGHTS, tensors)
        (folder / CHECKPOINT).unlink(missing_ok=True)
