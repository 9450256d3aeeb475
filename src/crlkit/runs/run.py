"""A trained model and its folder."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.core.files import read_json
from crlkit.core.graph import Graph
from crlkit.core.interventions import Do
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset, Description
from crlkit.data.splits import with_splits
from crlkit.methods.base import Decodes, Intervenes, Method, Reads
from crlkit.nn.inputs import to_stored
from crlkit.nn.seeding import seeded
from crlkit.runs.backbones import NamedNetwork
from crlkit.runs.editing import Editor
from crlkit.runs.inference import choose_device, encode_dataset, label_table, read_values, row_slices
from crlkit.runs.migrations import upgrade_weights
from crlkit.runs.observations import UserInput, read_input
from crlkit.runs.remembered import data_for
from crlkit.runs.specification import HISTORY, REPORT, SCORES, WEIGHTS, Specification
from crlkit.runs.weights import read_tensors, under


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
        count = self.encode(torch.zeros(1, *self.shape, dtype=torch.uint8)).shape[1]
        return self.method.code_names(count)

    @property
    def can_decode(self) -> bool:
        return self.method.offering(Decodes) is not None and self._features is None

    @property
    def can_intervene(self) -> bool:
        return self.method.offering(Intervenes) is not None and self._features is None

    @cached_property
    def editor(self) -> Editor:
        """The causal model on codes. A run that cannot intervene refuses."""
        return Editor(self.specification, self.method)

    def load_data(self, source: Any = None, **options: Any) -> Dataset:
        """The data that the run was trained on, or other data read in the same way."""
        return data_for(self.specification, source, options)

    def encode(self, observations: Any) -> NDArray[np.float32]:
        """(rows, codes), in the order of `code_names`."""
        given = read_given(self.specification, observations)
        codes = encode_dataset(self._encode, given.data, self.device, self.method.context_frames)
        return codes[0] if given.single else codes

    def read_variables(
        self, observations: Any, do: Do | None = None, *, propagate: bool = True
    ) -> pd.DataFrame:
        """Each variable in the data's own units: as read from the observations, or after an intervention."""
        if (reader := self.method.offering(Reads)) is None:
            raise CrlkitError(
                f"The codes of {self.specification.method} are not tied to variables. Use `encode`."
            )
        codes = torch.from_numpy(np.atleast_2d(self.encode(observations))).to(self.device)
        if do:
            codes = self.editor.intervene(codes, self.editor.requested(do, codes), propagate)
        return label_table(self.variables, read_values(reader, codes))

    def counterfactual(self, observations: Any, do: Do, *, propagate: bool = True) -> Any:
        """The observations as they would have been under `do`, in the form in which they were given."""
        editor, given = self.editor, read_given(self.specification, observations)
        codes = editor.encode(given.data)
        values = editor.requested(do, codes)
        editor.flag_extrapolation(values)
        return given.in_same_form(editor.edit(given.data, values, propagate, codes))

    def traversal(self, observations: Any, do: Do) -> Any:
        """The named variables changed and nothing else, not even their effects."""
        return self.counterfactual(observations, do, propagate=False)

    def reconstruct(self, observations: Any) -> Any:
        given = read_given(self.specification, observations)
        return given.at_model_size(self.decode(self.encode(given.data)))

    @torch.no_grad()
    def decode(self, codes: Any) -> NDArray[Any]:
        """Observations, in stored form, from (rows, codes)."""
        if (decoder := self.method.offering(Decodes)) is None or not self.can_decode:
            raise CrlkitError(f"This run of {self.specification.method} has no decoder to observations.")
        codes = torch.as_tensor(codes, dtype=torch.float32, device=self.device)
        return np.concatenate(
            [to_stored(decoder.decode(codes[part])) for part in row_slices(len(codes), self.shape)]
        )

    def sample(self, count: int, do: Do | None = None, *, seed: int = 0) -> Dataset:
        """New labelled observations from the learned causal model."""
        codes = self.editor.sample_codes(count, do or {}, seed)
        table = pd.DataFrame(self.editor.values(codes), columns=[f"factor/{v.name}" for v in self.variables])
        table = with_splits(table.assign(file=table.index.astype(str), instance=table.index), seed)
        return Dataset(Description(self.variables, self.graph), table, self.decode(codes))

    def _encode(self, observations: Tensor) -> Tensor:
        if self._features is not None:
            leading = observations.shape[: -len(self.shape)]
            observations = self._features(observations.reshape(-1, *self.shape)).reshape(*leading, -1)
        return self.method.encode(observations)


def read_given(specification: Specification, observations: Any) -> UserInput:
    return read_input(specification, observations)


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
        loaded = NamedNetwork.load(source, channels, config, stored=backbone is None) if source else None
        method = specification.build(loaded.factory if loaded else None)
    features = loaded.factory() if loaded and frozen else None
    weights = upgrade_weights(method, under(tensors, "method/"))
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
