"""Interventions on codes, for callers that reuse them. Values are in stored form; NaN leaves one alone."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.interventions import Do, parse_do, resolve
from crlkit.core.progress import say
from crlkit.data.dataset import Dataset
from crlkit.methods.base import Intervenes, Method, Redraws, Samples
from crlkit.nn.decoders.base import with_detail
from crlkit.nn.inputs import to_inputs, to_stored
from crlkit.nn.seeding import seeded
from crlkit.runs.inference import CODES_PER_BATCH, encode_dataset, label_table, read_values, row_slices
from crlkit.runs.specification import Specification

Values = NDArray[np.float64]
"""(rows, variables)."""
MAX_SAMPLES = 1_000_000


class Editor:
    """A run's causal model. Its observations are at the model's size."""

    def __init__(self, specification: Specification, method: Method) -> None:
        if specification.settings["freeze_backbone"]:
            raise CrlkitError(
                "A run on a frozen backbone sees only features. Train without --freeze-backbone."
            )
        self.specification, self.variables = specification, method.task.variables
        self.device = next(method.parameters()).device
        if (model := method.offering(Intervenes)) is None:
            raise CrlkitError(f"{specification.method} has no causal model to intervene on. Train icm-vae.")
        self._method, self._model = method, model

    def encode(self, data: Dataset) -> Tensor:
        codes = encode_dataset(self._method.encode, data, self.device, self._method.context_frames)
        return torch.from_numpy(codes).to(self.device)

    def values(self, codes: Tensor) -> Values:
        return read_values(self._model, codes)

    def labels(self, codes: Tensor) -> pd.DataFrame:
        """The values as a user would write them."""
        return label_table(self.variables, self.values(codes))

    def requested(self, do: Do, codes: Tensor) -> Values:
        """What a user asks of these rows."""
        own, names = self.values(codes), [variable.name for variable in self.variables]
        values = np.full(own.shape, np.nan)
        for name, value in parse_do(do, names).items():
            column = names.index(name)
            values[:, column] = resolve(self.variables[column], value, own[:, column])
        return values

    def flag_extrapolation(self, values: Values) -> None:
        """Say which requested values lie outside the training labels' range."""
        for variable, column in zip(self.variables, values.T, strict=True):
            low, high = self.specification.label_ranges.get(variable.name, (-np.inf, np.inf))
            if variable.kind == "continuous" and len(outside := column[(column < low) | (column > high)]):
                say(
                    f"Warning: {variable.name}={outside[0]:g} is outside the training range, "
                    f"{low:.4g} to {high:.4g}, so the result is an extrapolation."
                )

    @torch.no_grad()
    def intervene(self, codes: Tensor, values: Values, propagate: bool = True) -> Tensor:
        asked = torch.tensor(values, device=self.device)
        parts = zip(codes.split(CODES_PER_BATCH), asked.split(CODES_PER_BATCH), strict=True)
        return torch.cat([self._model.intervene(*part, propagate) for part in parts])

    @torch.no_grad()
    def redraw(self, data: Dataset, before: Tensor, after: Tensor) -> NDArray[Any]:
        """The observations with other codes. What the decoder misses is noise too, so it is carried over."""
        edited = np.empty((len(data), *data.store.shape[1:]), data.store.dtype)
        for part in row_slices(len(data), data.shape):
            observations = to_inputs(torch.from_numpy(data.observations(part)).to(self.device))
            if redrawer := self._method.offering(Redraws):
                drawn = redrawer.redraw(observations, before[part], after[part])
            else:
                new, old = self._model.decode(after[part]), self._model.decode(before[part])
                drawn = with_detail(new, old, observations)
            edited[part] = to_stored(drawn)
        return edited

    def edit(
        self, data: Dataset, values: Values, propagate: bool = True, codes: Tensor | None = None
    ) -> NDArray[Any]:
        """Counterfactuals in stored form."""
        before = self.encode(data) if codes is None else codes
        return self.redraw(data, before, self.intervene(before, values, propagate))

    def sample_codes(self, count: int, do: Do, seed: int) -> Tensor:
        if not 1 <= count <= MAX_SAMPLES or seed < 0:
            raise CrlkitError(f"Ask for 1 to {MAX_SAMPLES:,} samples, with a seed of 0 or more.")
        if (sampler := self._method.offering(Samples)) is None:
            raise CrlkitError(f"{self.specification.method} cannot draw samples. Train icm-vae for that.")

        def sampled(values: Values) -> Tensor:
            # The same seed gives the same noise, so a relative change starts from the row's own value.
            with seeded(seed), torch.no_grad():
                parts = torch.tensor(values, device=self.device).split(CODES_PER_BATCH)
                return torch.cat([sampler.sample_codes(part) for part in parts])

        codes = sampled(np.full((count, len(self.variables)), np.nan))
        values = self.requested(do, codes)
        self.flag_extrapolation(values)
        return sampled(values) if do else codes
