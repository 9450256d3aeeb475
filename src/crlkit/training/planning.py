"""What to train, and whether a folder may hold it."""

import re
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import torch

from crlkit.core.discovery import source_hash
from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest, visible_entries, write_json
from crlkit.core.progress import say
from crlkit.data.dataset import Dataset
from crlkit.data.store import description_to_json
from crlkit.methods.base import METHODS, Method
from crlkit.nn.seeding import seeded
from crlkit.runs.backbones import NamedNetwork
from crlkit.runs.inference import choose_device
from crlkit.runs.specification import (
    CHECKPOINT,
    RUN_FILES,
    SCORES,
    SPECIFICATION,
    WEIGHTS,
    Specification,
    StoredTask,
)
from crlkit.structure.contradictions import contradictions
from crlkit.structure.learning import with_learned_graph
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


def training_source(method: type[Method]) -> str:
    """Changes with any code that decides a method's weights: its own, the shared networks, or the loop."""
    package = Path(__file__).parents[1]
    loop = (package / "training" / f"{name}.py" for name in ("batches", "loop", "optimizers", "schedule"))
    return digest(
        source_hash(method), [path.read_bytes() for path in (*sorted(package.glob("nn/*.py")), *loop)]
    )


def plan_training(recipe: Recipe, data: Dataset, request: Request) -> TrainingPlan:
    """The test split is dropped here, before anything is learned from the data."""
    method, settings, device = recipe.method, recipe.settings, choose_device(request.device)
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

    if not len(data.variables) and "codes" not in settings.model_fields_set:
        raise CrlkitError("The data has no variables. Give labels with --labels FILE or --like SCENE.")
    task, shape = task_for(method, settings, data), data.shape
    if reserved := [variable.name for variable in task.variables if RESERVED.fullmatch(variable.name)]:
        raise CrlkitError(
            f"A variable cannot be called {reserved[0]!r}: tables of codes use that name for something else. "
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
    return TrainingPlan(specification, data, backbone, device)


def claim_folder(folder: Path, plan: TrainingPlan, *, force: bool) -> TrainingPlan:
    """Make the folder this plan's. What is in it stays, if it is the same run."""
    if force:
        for name in RUN_FILES:
            (folder / name).unlink(missing_ok=True)
    elif (folder / SPECIFICATION).exists():
        stored = Specification.read(folder)
        before, now = _as_of_today(stored, plan.specification).identity(), plan.specification.identity()
        if not (differing := [key for key in now if before.get(key) != now[key]]):
            return replace(plan, specification=stored)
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
    write_json(folder / SPECIFICATION, plan.specification.model_dump(mode="json"))
    return plan


def _as_of_today(stored: Specification, wanted: Specification) -> Specification:
    """An upgrade of crlkit does not turn a run of one of its own methods into another run."""
    release, method = stored.versions["crlkit"], METHODS.find(stored.method)
    if release == wanted.versions["crlkit"] or not method or not method.__module__.startswith("crlkit."):
        return stored
    say(f"The run in this folder is from crlkit {release}.")
    # What follows the source's hash is that of the backbone, which must still agree.
    source = training_source(method)
    settings = method.Settings.parse(stored.settings).model_dump(mode="json")
    return stored.model_copy(
        update={"method_source": source + stored.method_source[len(source) :], "settings": settings}
    )
