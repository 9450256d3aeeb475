"""Interventions on codes, for callers that reuse them. Values are in stored form; NaN leaves one alone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.interventions import Do, is_relative, parse_do, resolve
from crlkit.core.progress import progress
from crlkit.data.dataset import Dataset
from crlkit.methods.base import Decodes, Intervenes, Method, Redraws, Samples
from crlkit.nn.decoders.base import with_detail
from crlkit.nn.inputs import to_inputs, to_stored
from crlkit.nn.seeding import seeded
from crlkit.runs.code_variables import CodeVariables
from crlkit.runs.inference import CODES_PER_BATCH, drawing_slices, encode_dataset, moved_to, read_values
from crlkit.runs.specification import Specification

Values = NDArray[np.float64]
"""(rows, variables)."""
MAX_SAMPLES = 1_000_000


@dataclass(frozen=True)
class Change:
    """An intervention on some rows, as codes and as values."""

    before: Tensor
    after: Tensor
    asked: Values
    old: Values
    """As read or known. NaN is unknown here and in `new`."""
    new: Values


def no_causal_model(specification: Specification) -> CrlkitError:
    return CrlkitError(f"{specification.method} has no causal model to intervene on. Train icm-vae or ilcm.")


class Editor:
    """A run's causal model. Its observations are at the model's size, and it knows nothing of `Cautions`."""

    def __init__(self, specification: Specification, method: Method, codes: CodeVariables | None) -> None:
        """`codes` stand in for the variables of a method without labels."""
        if specification.settings["freeze_backbone"]:
            raise CrlkitError(
                "A run on a frozen backbone sees only features. Train without --freeze-backbone."
            )
        self.specification = specification
        self.variables = codes.variables if codes else method.task.variables
        self.ranges = codes.ranges if codes else specification.label_ranges
        """The lowest and highest training value of each variable, where that is known."""
        self.device = next(method.parameters()).device
        if (model := method.offering(Intervenes) or (codes if method.offering(Decodes) else None)) is None:
            raise no_causal_model(specification)
        self._method, self._model = method, model

    def encode(self, data: Dataset) -> Tensor:
        codes = encode_dataset(self._method.encode, data, self.device, self._method.context_frames)
        return torch.from_numpy(codes).to(self.device)

    def values(self, codes: Tensor) -> Values:
        return read_values(self._model, codes)

    def requested(self, do: Do, codes: Tensor) -> Values:
        """What a user asks of these rows."""
        return self._resolved(do, self.values(codes))

    def change(
        self,
        codes: Tensor,
        do: Do,
        known: Values | None = None,
        hidden: Collection[str] = (),
        propagate: bool = True,
    ) -> Change:
        """`known` values stand in for readings. A `hidden` variable has no reading, and so is unknown."""
        known = np.full((len(codes), len(self.variables)), np.nan) if known is None else known
        before = self.intervene(codes, known, propagate=False) if np.isfinite(known).any() else codes
        read = self.values(before)
        unknown = np.isnan(known) & [variable.name in hidden for variable in self.variables]
        own = np.where(unknown, np.nan, np.where(np.isnan(known), read, known))
        asked = self._resolved(do, own)
        after = self.intervene(before, asked, propagate)
        new = self.values(after)
        new = np.where(np.isnan(asked), np.where(unknown | (new == read), own, new), asked)
        return Change(before, after, asked, own, new)

    @torch.no_grad()
    def intervene(self, codes: Tensor, values: Values, propagate: bool = True) -> Tensor:
        asked = moved_to(self.device, torch.tensor(values))
        parts = zip(codes.split(CODES_PER_BATCH), asked.split(CODES_PER_BATCH), strict=True)
        return torch.cat([self._model.intervene(*part, propagate) for part in parts])

    def redraw(self, data: Dataset, before: Tensor, after: Tensor) -> NDArray[Any]:
        """The observations with other codes and their own noise, in stored form."""
        edited = np.empty((len(data), *data.store.shape[1:]), data.store.dtype)
        with progress("Drawing", len(data)) as advance:
            for part in drawing_slices(len(data), data.shape):
                edited[part] = self.redrawer(data.observations(part), before[part])(after[part])
                advance(len(edited[part]))
        return edited

    @torch.no_grad()
    def redrawer(self, stored: NDArray[Any], before: Tensor) -> Callable[[Tensor], NDArray[Any]]:
        """`redraw` for one batch under many codes. It recovers the observations' noise only once."""
        observations, decode = to_inputs(torch.from_numpy(stored).to(self.device)), self._model.decode
        if model := self._method.offering(Redraws):
            draw = model.redrawer(observations, before)
        else:
            old = decode(before)

            def draw(after: Tensor) -> Tensor:
                return with_detail(decode(after), old, observations)

        return torch.no_grad()(lambda after: to_stored(draw(after)))

    def edit(
        self, data: Dataset, values: Values, propagate: bool = True, codes: Tensor | None = None
    ) -> NDArray[Any]:
        """Counterfactuals in stored form."""
        before = self.encode(data) if codes is None else codes
        return self.redraw(data, before, self.intervene(before, values, propagate))

    def sample(self, count: int, do: Do, seed: int) -> Change:
        """New rows from the causal model, without and with the intervention."""
        if not 1 <= count <= MAX_SAMPLES or seed < 0:
            raise CrlkitError(f"Ask for 1 to {MAX_SAMPLES:,} samples, with a seed of 0 or more.")

        def sampled(values: Values) -> Tensor:
            # The same seed gives the same noise, so a relative change starts from the row's own value.
            with seeded(seed), torch.no_grad():
                parts = moved_to(self.device, torch.tensor(values)).split(CODES_PER_BATCH)
                return torch.cat([self._sampler.sample_codes(part) for part in parts])

        before = sampled(np.full((count, len(self.variables)), np.nan))
        asked = self._resolved(do, old := self.values(before))
        after = sampled(asked) if np.isfinite(asked).any() else before
        return Change(before, after, asked, old, np.where(np.isnan(asked), self.values(after), asked))

    @torch.no_grad()
    def draw(self, codes: Tensor, part: slice, seed: int) -> NDArray[Any]:
        """One batch of samples in stored form. Its noise depends on the seed and on its place alone."""
        with seeded(seed, 1, part.start):
            return to_stored(self._sampler.draw(codes[part]))

    @property
    def _sampler(self) -> Samples:
        if (sampler := self._method.offering(Samples)) is None:
            raise CrlkitError(f"{self.specification.method} cannot draw samples. Train icm-vae for that.")
        return sampler

    def _resolved(self, do: Do, own: Values) -> Values:
        names, values = [variable.name for variable in self.variables], np.full(own.shape, np.nan)
        for name, value in parse_do(do, names).items():
            column = names.index(name)
            if is_relative(self.variables[column], value) and np.isnan(own[:, column]).any():
                raise CrlkitError(
                    f"The pictures do not show {name}, so {name}{value} has nothing to start from. Give its "
                    "values with --labels, or set it with =."
                )
            values[:, column] = resolve(self.variables[column], value, own[:, column])
        return values
