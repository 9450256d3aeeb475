"""A trained model and its folder."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import read_json
from crlkit.core.graph import Graph
from crlkit.core.progress import say
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset, Description
from crlkit.data.splits import with_splits
from crlkit.methods.base import Decodes, Intervenes, Method, Samples
from crlkit.nn.inputs import to_inputs, to_stored
from crlkit.nn.seeding import seeded
from crlkit.runs.backbones import Backbone
from crlkit.runs.inference import choose_device, encode_dataset, row_slices
from crlkit.runs.migrations import upgrade_weights
from crlkit.runs.observations import Given, read_observations
from crlkit.runs.remembered import data_for
from crlkit.runs.specification import HISTORY, REPORT, SCORES, WEIGHTS, Specification
from crlkit.runs.weights import read_tensors, under

Do = Mapping[str, Any]
"""For each variable to set, one value or one per observation, in the data's own units."""
MAX_SAMPLES = 1_000_000
UNCHANGED_BELOW = 0.05
"""A pixel whose neighbourhood the model changes by less than about this keeps the input's detail."""


class Run:
    """Methods that take observations accept a Dataset, a folder, paths, Pillow images, uint8 arrays
    (batch, height, width, channels), or floats in [0, 1] shaped (batch, channels, height, width)."""

    def __init__(
        self, folder: Path, specification: Specification, method: Method, features: nn.Module | None
    ) -> None:
        self.folder, self.specification, self.method, self._features = folder, specification, method, features
        self.device = next(method.parameters()).device
        self.shape = specification.observation_shape

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {self.specification.method!r})"

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Empty for a method that saw neither labels nor a graph."""
        return self.method.task.variables

    @property
    def graph(self) -> Graph | None:
        """The graph that the method was given, or has learned."""
        return getattr(self.method, "graph", self.method.task.graph)

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @property
    def scores(self) -> dict[str, Any]:
        """The test scores, as `evaluate --json` prints them."""
        return read_json(self.folder / SCORES)

    @property
    def history(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / HISTORY)

    @cached_property
    def code_names(self) -> list[str]:
        count = self.encode(torch.zeros(1, *self.shape)).shape[1]
        return self.method.code_names(count)

    @property
    def can_decode(self) -> bool:
        return isinstance(self.method, Decodes) and self._features is None

    @property
    def can_intervene(self) -> bool:
        return isinstance(self.method, Intervenes) and self._features is None

    def load_data(self, source: Any = None, **options: Any) -> Dataset:
        """The data that the run was trained on, or other data read in the same way."""
        return data_for(self.specification, source, options)

    def was_trained_on(self, data: Dataset) -> bool:
        """Whether the observations, labels and splits are those of training."""
        return bool(data.description.fingerprint == self.specification.data["fingerprint"])

    def read(self, observations: Any) -> Given:
        """Observations in any accepted form, converted as the training data was."""
        return read_observations(observations, self.shape, self.specification.data["options"].get("white"))

    def encode(self, observations: Any) -> NDArray[np.float32]:
        """(rows, codes), in the order of `code_names`."""
        given = self.read(observations)
        codes = encode_dataset(self._encode, given.data, self.device, self.method.context_frames)
        return codes[0] if given.single else codes

    def read_variables(
        self, observations: Any, do: Do | None = None, *, propagate: bool = True
    ) -> pd.DataFrame:
        """Each variable in the data's own units: as read from the observations, or after an intervention."""
        codes = self.codes(observations)
        return self.labels_of(
            self.intervened(codes, self.requested(do, len(codes)), propagate) if do else codes
        )

    def reconstruct(self, observations: Any) -> Any:
        given = self.read(observations)
        return given.in_same_form(self.decode(self.codes(given.data)))

    def counterfactual(self, observations: Any, do: Do, *, propagate: bool = True) -> Any:
        """The observations as they would have been under `do`, in the form in which they were given."""
        given = self.read(observations)
        values = self.requested(do, len(given.data))
        self.flag_extrapolation(values)
        return given.in_same_form(self.edit(given.data, values, propagate))

    def traversal(self, observations: Any, do: Do) -> Any:
        """The named variables changed and nothing else, not even their effects."""
        return self.counterfactual(observations, do, propagate=False)

    def sample(self, count: int, do: Do | None = None, *, seed: int = 0) -> Dataset:
        """New labelled observations from the learned causal model."""
        codes = self.sample_codes(count, do, seed=seed)
        table = pd.DataFrame(self.values_of(codes), columns=[f"factor/{v.name}" for v in self.variables])
        table = with_splits(table.assign(file=table.index.astype(str), instance=table.index), seed)
        return Dataset(Description(self.variables, self.graph), table, self.decode(codes))

    # What follows works on codes and stored values, for callers that reuse them.

    def codes(self, observations: Any) -> Tensor:
        return torch.from_numpy(np.atleast_2d(self.encode(observations))).to(self.device)

    def sample_codes(self, count: int, do: Do | None = None, *, seed: int = 0) -> Tensor:
        if not 1 <= count <= MAX_SAMPLES or seed < 0:
            raise CrlkitError(f"Ask for 1 to {MAX_SAMPLES:,} samples, with a seed of 0 or more.")
        values = self.requested(do or {}, count)
        if not isinstance(self.method, Samples):
            raise CrlkitError(f"{self.specification.method} cannot draw samples. Train icm-vae for that.")
        self.flag_extrapolation(values)
        with seeded(seed), torch.no_grad():
            parts = (values[part] for part in row_slices(count, (1,)))
            return torch.cat([self.intervened(self.method.sample_codes(len(part)), part) for part in parts])

    def requested(self, do: Do, rows: int) -> NDArray[np.float64]:
        """An intervention as (rows, variables) in stored form, NaN where a variable is left alone."""
        self._intervener()
        names = [variable.name for variable in self.variables]
        values = np.full((rows, len(names)), np.nan)
        for name, value in do.items():
            if name not in names:
                raise unknown_name("variable", name, names)
            parsed = [self.variables[names.index(name)].parse(item) for item in np.ravel(value).tolist()]
            if len(parsed) not in (1, rows):
                raise CrlkitError(
                    f"{name} got {len(parsed)} values for {rows} observations. Give one, or one each."
                )
            values[:, names.index(name)] = parsed
        return values

    def flag_extrapolation(self, values: NDArray[np.float64]) -> list[str]:
        """Say, and return, which requested values lie outside the training labels' range."""
        warnings = []
        for variable, column in zip(self.variables, values.T, strict=True):
            low, high = self.specification.label_ranges.get(variable.name, (-np.inf, np.inf))
            if variable.kind == "continuous" and len(outside := column[(column < low) | (column > high)]):
                warnings.append(
                    f"{variable.name}={outside[0]:g} is outside the training range, {low:.4g} to {high:.4g}, "
                    "so the result is an extrapolation."
                )
                say(f"Warning: {warnings[-1]}")
        return warnings

    @torch.no_grad()
    def intervened(self, codes: Tensor, values: NDArray[np.float64], propagate: bool = True) -> Tensor:
        parts = zip(codes.split(1024), torch.tensor(values, device=self.device).split(1024), strict=True)
        return torch.cat([self._intervener().intervene(*part, propagate) for part in parts])

    @torch.no_grad()
    def values_of(self, codes: Tensor) -> NDArray[np.float64]:
        """(rows, variables) in stored form."""
        if not hasattr(self.method, "read_variables"):
            raise CrlkitError(
                f"The codes of {self.specification.method} are not tied to variables. Use `encode`."
            )
        return torch.cat([self.method.read_variables(part) for part in codes.split(1024)]).cpu().numpy()  # type: ignore[operator]

    def labels_of(self, codes: Tensor) -> pd.DataFrame:
        columns = zip(self.variables, self.values_of(codes).T, strict=True)
        return pd.DataFrame({v.name: [*map(v.show, c)] if v.kind == "categorical" else c for v, c in columns})

    @torch.no_grad()
    def decode(self, codes: Any) -> NDArray[Any]:
        """Observations, in stored form, from (rows, codes)."""
        if not isinstance(self.method, Decodes) or not self.can_decode:
            raise CrlkitError(f"This run of {self.specification.method} has no decoder to observations.")
        codes = torch.as_tensor(codes, dtype=torch.float32, device=self.device)
        return np.concatenate(
            [to_stored(self.method.decode(codes[part])) for part in row_slices(len(codes), self.shape)]
        )

    def edit(
        self, data: Dataset, values: NDArray[np.float64], propagate: bool = True, codes: Tensor | None = None
    ) -> NDArray[Any]:
        """Counterfactuals in stored form."""
        before = self.codes(data) if codes is None else codes
        return self.redraw(data, before, self.intervened(before, values, propagate))

    @torch.no_grad()
    def redraw(self, data: Dataset, before: Tensor, after: Tensor) -> NDArray[Any]:
        """The observations with other codes. What the decoder misses is noise too, so it is carried over."""
        method = self._intervener()
        edited = np.empty((len(data), *data.store.shape[1:]), data.store.dtype)
        for part in row_slices(len(data), self.shape):
            observations = to_inputs(torch.from_numpy(data.observations(part)).to(self.device))
            old, new = method.decode(before[part]), method.decode(after[part])
            edited[part] = to_stored(new + (observations - old) * _unchanged(old, new))
        return edited

    def _encode(self, observations: Tensor) -> Tensor:
        if self._features is not None:
            leading = observations.shape[: -len(self.shape)]
            observations = self._features(observations.reshape(-1, *self.shape)).reshape(*leading, -1)
        return self.method.encode(observations)

    def _intervener(self) -> Intervenes:
        if self._features is not None:
            raise CrlkitError(
                "A run on a frozen backbone sees only features. Train without --freeze-backbone."
            )
        if not isinstance(self.method, Intervenes):
            raise CrlkitError(
                f"{self.specification.method} has no causal model to intervene on. Train icm-vae."
            )
        return self.method


def _unchanged(old: Tensor, new: Tensor) -> Tensor | float:
    """Where an object moved, the old detail would be its ghost, so only still regions keep theirs."""
    if old.ndim == 2:
        return 1.0
    change = functional.avg_pool2d((new - old).square().mean(1, keepdim=True), 3, 1, 1)
    return (-change / UNCHANGED_BELOW**2).exp()


def load_run(folder: str | Path, *, device: str = "auto", backbone: Any = None) -> Run:
    """Open a run. `backbone` is needed only for your own network when it cannot be built from its name."""
    folder = Path(folder).expanduser()
    specification = Specification.read(folder)
    if not (folder / WEIGHTS).exists():
        raise CrlkitError(f"The run {folder} is unfinished. Repeat its `crlkit train` command to resume it.")
    tensors, _ = read_tensors(folder / WEIGHTS, "Restore it, or train again with --force.")
    source, frozen = backbone or specification.settings["backbone"], specification.settings["freeze_backbone"]
    with seeded(specification.seed):
        channels, config = specification.observation_shape[0], specification.backbone_config
        loaded = Backbone.load(source, channels, config, stored=backbone is None) if source else None
        method = specification.build(loaded.factory if loaded else None)
    features = loaded.factory() if loaded and frozen else None
    weights = upgrade_weights(specification.format, specification.method, under(tensors, "method/"))
    for state, module in ((weights, method), (under(tensors, "backbone/"), features)):
        if module is not None:
            try:
                module.load_state_dict(state)
            except RuntimeError as error:
                raise CrlkitError(
                    f"The weights in {folder} do not fit the code of its method: {error}"
                ) from None
            module.eval().requires_grad_(False).to(choose_device(device))
    return Run(folder, specification, method, features)
