"""Regression on the labels: the ceiling for every other method on the same encoder.

    loss    Σ_i known_i·‖f_i(x) − ū_i‖²

ū_i is a standardised number, the cosine and sine of an angle, or a one-hot category. CausalVerse regresses on
raw values, which lets the variable with the largest unit dominate.
"""

from typing import Literal

from torch import Tensor

from crlkit.methods.base import Batch, Method, MethodSettings, Task, TrainingRows, redefault
from crlkit.nn.encoders import build_encoder
from crlkit.nn.labels import LabelScale


class SupervisedSettings(MethodSettings):
    batch_size: int = redefault("batch_size", 32)
    optimizer: Literal["adam", "muon"] = redefault("optimizer", "muon")


class Supervised(Method):
    """An encoder trained to predict the labels."""

    name = "supervised"
    needs = frozenset({"labels"})
    identifies = "Each labelled variable that the observations determine."
    Settings = SupervisedSettings

    def __init__(self, task: Task, settings: SupervisedSettings) -> None:
        super().__init__(task, settings)
        self.codec = LabelScale(task.variables)
        self.encoder = build_encoder(task.shape, self.codec.size, task.backbone, settings.width)

    def prepare(self, training: TrainingRows) -> None:
        self.codec.fit(*training.labels())

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        labels, known = self.codec.known_codes(batch.labels, batch.known)
        errors = known * (self.encode(batch.observations) - labels).square()
        # A mean over each variable's own labels, so that a rarely labelled one counts in full.
        return {"labels": (errors.sum(0) / known.sum(0).clamp(1)).sum()}

    def encode(self, observations: Tensor) -> Tensor:
        return self.encoder(observations)

    def code_names(self, count: int) -> list[str]:
        return self.codec.code_names(count)

    def read_variables(self, codes: Tensor) -> Tensor:
        """(batch, variables) in the data's own units."""
        return self.codec.read(codes)
