"""What every method provides, and all that it is allowed to see."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Protocol, TypeVar, runtime_checkable

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.core.discovery import Registry
from crlkit.core.graph import Graph
from crlkit.core.settings import CommaSeparated, Settings
from crlkit.core.variables import Variable

Signal = Literal["labels", "graph", "environment", "views", "pairs", "order", "groups", "targets"]
T = TypeVar("T")


@dataclass(frozen=True)
class Task:
    """The shape of the problem, which is enough to build a method. Undeclared signals are left empty."""

    shape: tuple[int, ...]
    """(channels, height, width) or (features,)."""
    variable_count: int
    """How many causal variables the data has: the default number of codes."""
    signals: frozenset[Signal] = frozenset()
    """The signals that batches will carry."""
    variables: tuple[Variable, ...] = ()
    graph: Graph | None = None
    environments: int = 0
    views: int = 0
    frames: int = 0
    """The length of the longest clip."""
    targets: tuple[int, ...] = ()
    """The columns of `Batch.targets` that are true in some rows and false in others."""
    backbone: Callable[[], nn.Module] | None = None
    """Builds the network to fine-tune. Pass it to `build_encoder`."""


@dataclass(frozen=True)
class Batch:
    """Rows for a loss. With `views`, `pairs` or `order`, every tensor has a second axis: the views of one
    instance, before and after, or consecutive frames."""

    observations: Tensor
    """Pictures as floats in [0, 1], (batch, channels, height, width), or vectors as stored."""
    labels: Tensor | None = None
    """(batch, variables) as float64 in the data's own units, 0 where unknown."""
    known: Tensor | None = None
    """The mask of `labels`."""
    environment: Tensor | None = None
    """(batch,), counted from 0, as are `view` and `time`."""
    view: Tensor | None = None
    time: Tensor | None = None
    targets: Tensor | None = None
    """(batch, variables), true where the variable was intervened on in this row."""


class MethodSettings(Settings):
    """Settings of the training loop. A method adds its own, and may change these defaults."""

    steps: int | None = Field(None, ge=1)
    """Training steps. By default, training lasts until the validation loss levels off."""
    min_steps: int = Field(800, ge=1)
    """Without `steps`: the least number of steps before the learning rate decays."""
    max_steps: int = Field(20_000, ge=1)
    """Without `steps`: the most steps in all."""
    tolerance: float = Field(0.02, gt=0)
    """Without `steps`: the loss is level if the steps' latter half made under this share of its fall."""
    batch_size: int = Field(64, ge=1)
    """Rows in a step, or groups of rows for a method that takes views, pairs or clips."""
    learning_rate: float = Field(2e-3, gt=0)
    """The peak rate of Adam."""
    optimizer: Literal["adam", "muon"] = "adam"
    """With `muon`, hidden weight matrices get orthogonalised updates, and all else Adam's."""
    adam_betas: Annotated[tuple[float, float], CommaSeparated] = (0.9, 0.99)
    """Adam's two decay rates."""
    weight_decay: float = Field(0.0, ge=0)
    """The decay of the matrices that Muon updates, for each unit of its rate."""
    schedule: Literal["warmup-decay", "constant"] = "warmup-decay"
    """How the learning rate changes."""
    clip_gradients: float | None = Field(None, gt=0)
    """The largest norm of the gradient."""
    label_fraction: float = Field(1.0, gt=0, le=1)
    """Keep the labels of only this share of the training and validation instances."""
    width: int = Field(128, ge=8, multiple_of=8)
    """The width of the encoder and decoder."""
    backbone: str | None = None
    """A pretrained encoder from the Hugging Face hub or a folder, or your own network as module:name."""
    freeze_backbone: bool = False
    """Keep the backbone's weights, and compute its features once."""
    compile: bool = False
    """Compile the loss with torch.compile, which on a GPU also captures it as a CUDA graph."""

    def shortened(self, refit_steps: int) -> int:
        """A short trial run gets a short refit."""
        return min(refit_steps, self.steps or self.max_steps)


def redefault(name: str, value: Any, settings: type[Settings] = MethodSettings) -> Any:
    """An inherited setting with another default, keeping its limits and its help."""
    setting = copy.copy(settings.model_fields[name])
    setting.default = value
    return setting


def ramp(progress: Tensor, start: float, end: float) -> Tensor:
    """For annealing: 0 until `start`, 1 from `end`, and linear between them."""
    return ((progress - start) / (end - start)).clamp(0, 1) if end > start else torch.ones_like(progress)


Loss = Callable[[Batch, Tensor], dict[str, Tensor]]


@dataclass(frozen=True)
class TrainingStage:
    """A stretch of training with its own loss, weights and length."""

    title: str
    module: nn.Module
    """What is trained. All else stays as it is."""
    loss: Loss
    settings: MethodSettings
    training: "TrainingRows"
    validation: "TrainingRows"
    watched_terms: dict[str, float] = field(default_factory=lambda: {"total": 1.0})
    averaging: float | None = None
    """The decay of a running average of the weights. The stage then ends with the average that had the
    lowest validation loss, and ends early once that is long ago."""


class Part(nn.Module):
    """A module that takes part in training. Like `train()`, each call is passed on to the parts within."""

    def prepare(self, training: "TrainingRows") -> None:
        """Fit statistics of the training split, such as label scales, into buffers before the first step."""
        for part in self._parts():
            part.prepare(training)

    def revise(self, training: "TrainingRows", progress: float) -> None:
        """Update buffers between steps. It is called at every validation check, in `eval()` mode."""
        for part in self._parts():
            part.revise(training, progress)

    def finish(self, training: "TrainingRows") -> None:
        """Fit what comes after the last step, such as a final rotation, into parameters or buffers."""
        for part in self._parts():
            part.finish(training)

    def later_stages(self, training: "TrainingRows", validation: "TrainingRows") -> Iterator[TrainingStage]:
        """What to train after `finish`, in turn. A resumed run asks again, and must get the same stages."""
        for part in self._parts():
            yield from part.later_stages(training, validation)

    def _parts(self) -> list["Part"]:
        return [child for child in self.children() if isinstance(child, Part)]


class Method(Part):
    """A model, its loss as named terms, and `encode`. The first line of the docstring is its summary."""

    name: ClassVar[str]
    needs: ClassVar[frozenset[Signal]] = frozenset()
    identifies: ClassVar[str] = ""
    """What its theory can recover, and under which assumptions."""
    Settings: ClassVar[type[MethodSettings]] = MethodSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    watched_terms: ClassVar[dict[str, float]] = {"total": 1.0}
    """The terms that must each level off before training ends, with a multiple of `tolerance` for each."""
    clip_frames: int = 2
    """Consecutive frames in a batch, for a method that needs `order`."""
    context_frames: int = 1
    """Above 1, `encode` gets (batch, context_frames, ...) and gives the codes of each window's last frame."""
    model: Any
    """A part, such as an autoencoder, that encodes, decodes and intervenes where the method does not."""

    def __init__(self, task: Task, settings: Any) -> None:
        super().__init__()
        self.task, self.settings = task, settings

    @classmethod
    def signals(cls, settings: Any, available: frozenset[Signal]) -> frozenset[Signal]:
        """The signals to receive. Override it where they depend on the settings or on what the data has."""
        return cls.needs

    @abstractmethod
    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        """Weighted scalar terms, whose sum is minimised. `progress`, for annealing, goes from 0 to 1 over
        `steps`, or else over `min_steps`.

        In `eval()` mode the sum is the validation loss. Gradients are off then, unless the method
        turns them on.
        """

    def encode(self, observations: Tensor) -> Tensor:
        """(batch, codes), deterministically and from the observations alone."""
        return self.model.encode(observations)

    def code_names(self, count: int) -> list[str]:
        """`NAME` or `NAME.0` for a code tied to a variable, `style.0` for one left out of scores."""
        if hasattr(self, "model") and isinstance(self.model, Part):
            return self.model.code_names(count)  # type: ignore[operator]
        return [f"code.{index}" for index in range(count)]

    def offering(self, ability: Callable[..., T]) -> T | None:
        """The method or its model, whichever has an ability such as `Intervenes`."""
        model = getattr(self, "model", None)
        candidates: tuple[Any, ...] = (self, model) if isinstance(model, Part) else (self,)
        return next((one for one in candidates if isinstance(one, ability)), None)  # type: ignore[arg-type]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Adam's groups. A group may set its own `lr`, which the schedule scales."""
        return [{"params": [parameter for parameter in self.parameters() if parameter.requires_grad]}]


class TrainingRows(Protocol):
    """The training split, restricted to a method's signals."""

    def __len__(self) -> int: ...

    def batches(self, size: int, limit: int | None = None) -> Iterator[Batch]:
        """Each row or group once, or a fixed random `limit` of them."""

    def labels(self) -> tuple[Tensor, Tensor]:
        """The labels of every row, and their mask."""

    def pairs(self) -> "TrainingRows | None":
        """With the signal `groups`: two rows of one group at a time, on a second axis."""


@runtime_checkable
class Decodes(Protocol):
    def decode(self, codes: Tensor) -> Tensor:
        """Observations, in the form that `encode` takes."""


@runtime_checkable
class Reads(Protocol):
    def read_variables(self, codes: Tensor) -> Tensor:
        """(batch, variables) in the data's own units."""


@runtime_checkable
class Intervenes(Decodes, Reads, Protocol):
    def intervene(self, codes: Tensor, values: Tensor, propagate: bool = True) -> Tensor:
        """The codes of the counterfactual. `values` is (batch, variables) in the data's own units, and NaN
        where a variable is left alone. Without `propagate` it is a traversal: nothing else changes."""


@runtime_checkable
class Propagates(Protocol):
    def propagate(self, codes: Tensor, values: Tensor) -> Tensor:
        """For a method without labels: the codes of the counterfactual, by its graph. `values` is (batch,
        codes that are not style), and NaN where a code is left alone."""


@runtime_checkable
class InfersTargets(Protocol):
    def infer_targets(self, before: Tensor, after: Tensor) -> Tensor:
        """From the two rows of each pair, as `encode` takes them, the position of the code that was set."""


@runtime_checkable
class Redraws(Protocol):
    def redrawer(self, observations: Tensor, before: Tensor) -> Callable[[Tensor], Tensor]:
        """A function from other codes to the observations with their own noise, which is found only once.
        Without it, `decode` stands in."""


@runtime_checkable
class Samples(Intervenes, Protocol):
    def sample_codes(self, values: Tensor) -> Tensor:
        """For each row of `values`, codes drawn from the causal model under that intervention."""

    def draw(self, codes: Tensor) -> Tensor:
        """Observations with new noise. Both use PyTorch's global generator."""


METHODS = Registry("method", "crlkit.methods", Method)  # type: ignore[type-abstract]
