"""Learn variables from an autoencoder's fixed latents several times, and choose without labels."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import progress
from crlkit.nn.refitting import minimise

CHECKS = 20
BATCH = 256
AGREED = 0.9


@dataclass(frozen=True)
class Latents:
    """A split as the autoencoder's latents, with the axes of a `Batch`."""

    values: Tensor
    side: Tensor
    """Each row's environment or targets, where the method sees them."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.values[rows], self.side[rows])


@dataclass(frozen=True)
class Agreement:
    """How well the other restarts found the chosen one's variables."""

    restarts: int
    per_code: dict[str, float]
    """The median, over the other restarts, of the rank correlation with the matching code."""

    @classmethod
    def of(cls, correlations: Tensor, names: list[str]) -> Self:
        """From (other restarts, codes)."""
        return cls(
            len(correlations) + 1, dict(zip(names, correlations.quantile(0.5, 0).tolist(), strict=True))
        )

    def renamed(self, names: dict[str, str]) -> Self:
        return replace(self, per_code={names[code]: value for code, value in self.per_code.items()})

    @property
    def mean(self) -> float:
        return sum(self.per_code.values()) / len(self.per_code)

    def __str__(self) -> str:
        doubtful = [name for name, value in self.per_code.items() if value < AGREED]
        verdict = (
            f"They differ on {', '.join(doubtful)}: do not rely on that."
            if doubtful
            else "They share one autoencoder, so they can also share its mistakes."
        )
        return f"{self.restarts} restarts agree to a mean rank correlation of {self.mean:.2f}. {verdict}"


class Learner(nn.Module):
    """One attempt at the variables. Calling it turns (..., latents) into (..., codes)."""

    @abstractmethod
    def fit(self, training: Latents, validation: Latents) -> float:
        """Returns the validation loss, by which restarts are compared."""

    @abstractmethod
    def parents(self, training: Latents) -> Tensor:
        """(lags + 1, child, parent), true at each edge. Those of lag 0 have no cycle."""

    @abstractmethod
    def undisturbed(self, training: Latents) -> Tensor:
        """The latents of rows that follow the usual mechanisms."""


def fit_on_rows(
    module: nn.Module,
    loss: Callable[..., Tensor],
    training: Latents | Tensor,
    validation: Latents | Tensor,
    steps: int,
    rate: float = 0.01,
    batch: int = BATCH,
) -> float:
    """Minimise `loss(rows, progress)`. Keeps the weights with the lowest validation loss, and returns it."""
    lowest, best, step = math.inf, copy.deepcopy(module.state_dict()), 0

    @torch.no_grad()
    def check() -> None:
        nonlocal lowest, best
        module.eval()
        if (value := float(loss(validation, 1.0))) < lowest:
            lowest, best = value, copy.deepcopy(module.state_dict())
        module.train()

    def on_batch(share: float) -> Tensor:
        nonlocal step
        if step % max(steps // CHECKS, 1) == 0:
            check()
        step += 1
        return loss(training[torch.randint(len(training), (batch,))], share)

    minimise(on_batch, module.parameters(), steps, rate)
    check()
    module.eval().load_state_dict(best)
    return lowest


def best_of(
    build: Callable[[], Learner], restarts: int, training: Latents, validation: Latents
) -> tuple[Learner, Tensor]:
    """The restart with the lowest validation loss, and (other restarts, codes): how each agrees with it."""
    fitted = []
    with progress("Restarts", restarts) as advance:
        for _ in range(restarts):
            learner = build().to(training.values.device)
            fitted.append((learner.fit(training, validation), learner))
            advance()
    fitted.sort(key=lambda attempt: attempt[0])
    if not math.isfinite(fitted[0][0]):
        raise CrlkitError("No restart had a finite validation loss. Check that the observations vary.")
    best, *others = (learner(validation.values).flatten(0, -2) for _, learner in fitted)
    agreements = [matched_correlations(best, other) for other in others]
    return fitted[0][1], torch.stack(agreements) if others else best.new_zeros(0, best.shape[1])


def matched_correlations(codes: Tensor, others: Tensor) -> Tensor:
    """For each code, its absolute rank correlation with its match among the others."""
    ranks = torch.cat([codes, others], 1).argsort(0).argsort(0).float()
    correlations = ranks.T.corrcoef()[: codes.shape[1], codes.shape[1] :].abs().nan_to_num()
    return correlations[linear_sum_assignment(correlations.cpu().numpy(), maximize=True)]
