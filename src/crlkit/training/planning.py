"""From a request and data to the specification of a run."""

import re
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import torch

from crlkit.core.discovery import source_hash
from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest
from crlkit.core.progress import say
from crlkit.data.dataset import Dataset
from crlkit.data.store import description_to_json
from crlkit.methods.base import METHODS, Method
from crlkit.nn.seeding import seeded
from crlkit.runs.backbones import NamedNetwork
from crlkit.runs.inference import choose_device
from crlkit.runs.specification import (
    Specification,
    StoredTask,
)
from crlkit.structure.contradictions import contradictions
from crlkit.structure.learning import with_learned_graph
from crlkit.training.launching import check_devices
from crlkit.training.request import Recipe, Request
from crlkit.training.signals import task_for, with_fewer_labels

RESERVED = re.compile(r"file|split|style(\.\d+)?")


@dataclass(frozen=True)
class TrainingPlan:
    """A validated run that has yet to be trained."""

    specification: Specification
    data: Dataset
    """Train and validation rows only."""
    backbone: NamedNetwork | None
    device: torch.device
    observed: Dataset
    """The same rows, with their observations even where `data` has a frozen backbone's features."""


def training_source(method: type[Method]) -> str:
    """Changes with any code that decides a method's weights: its own, the shared networks, or the loop."""
    package = Path(__file__).parents[1]
    loop = (f"training/{name}.py" for name in ("averaging", "batches", "loop", "optimizers", "schedule"))
    patterns = ("nn/**/*.py", "methods/parts/*.py", "methods/icm_vae_paper.py", "structure/*.py", *loop)
    paths = (path for pattern in patterns for path in sorted(package.glob(pattern)))
    return digest(source_hash(method), [path.read_bytes() for path in paths])


def plan_training(recipe: Recipe, data: Dataset, request: Request) -> TrainingPlan:
    """The test split is dropped here, before anything is learned from the data."""
    method, settings, device = recipe.method, recipe.settings, choose_device(request.device)
    check_devices(device, request.devices)
    if settings.batch_size < request.devices:
        raise CrlkitError("--devices is larger than --batch-size, which they share. Raise --batch-size.")
    data = data.subset((data.table["split"] != "test").to_numpy())
    data = with_fewer_labels(data, settings.label_fraction, request.seed)
    data, learned = with_learned_graph(data, request.seed) if recipe.learns_graph else (data, None)
    objections = [] if recipe.learns_graph else contradictions(data)
    for warning in objections:
        say(f"Warning: {warning}")
    with seeded(request.seed):
        backbone = None if recipe.backbone is None else NamedNetwork.load(recipe.backbone, data.shape[0])
    settings = settings.model_copy(update={"backbone": backbone.reference if backbone else None})

    if not len(data.variables) and "codes" not in settings.model_fields_set and "targets" not in method.needs:
        remedy = ", or the number of codes with --codes" * ("codes" in method.Settings.model_fields)
        raise CrlkitError(
            f"The data has no variables. Give labels with --labels FILE or --like SCENE{remedy}."
        )
    task, shape = task_for(method, settings, data), data.shape
    if reserved := [variable.name for variable in task.variables if RESERVED.fullmatch(variable.name)]:
        raise CrlkitError(
            f"A variable cannot be called {reserved[0]!r}: tables of codes use that name for something else. "
            "Rename its column."
        )
    observed = data
    if settings.freeze_backbone:
        if backbone is None:
            raise CrlkitError("--freeze-backbone needs a network. Name one with --backbone.")
        data = backbone.features(data, device)
        task = replace(task, shape=data.shape)
    labels = pd.DataFrame(data.split("train").factors, columns=data.names).dropna(axis=1, how="all")
    specification = Specification(
        method=METHODS.reference(method),
        method_source=training_source(method) + (backbone.fingerprint if backbone else ""),
        settings=settings.model_dump(mode="json"),
        data=description_to_json(data.description),
        observation_shape=shape,
        label_ranges={name: (labels[name].min(), labels[name].max()) for name in labels if task.variables},
        task=StoredTask.of(task),
        backbone_config=backbone.config if backbone else None,
        versions={name: version(name) for name in ("crlkit", "torch", "numpy")},
        seed=request.seed,
        devices=request.devices,
        threads=request.threads or max(1, torch.get_num_threads() // request.devices),
        learned_graph=learned,
        contradictions=objections,
    )
    return TrainingPlan(specification, data, backbone, device, observed)
