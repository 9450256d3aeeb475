"""A trained model and its folder."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.core.files import read_json, write_json
from crlkit.core.graph import Graph
from crlkit.core.interventions import Do
from crlkit.core.progress import progress
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset, Description
from crlkit.data.splits import with_splits
from crlkit.methods.base import Decodes, Intervenes, Method, Propagates, Reads
from crlkit.methods.parts.restarts import Agreement
from crlkit.nn.inputs import to_stored
from crlkit.nn.seeding import seeded
from crlkit.runs.backbones import NamedNetwork
from crlkit.runs.cautions import Cautions, warn, warn_of_unfamiliar
from crlkit.runs.code_variables import CodeVariables
from crlkit.runs.editing import Change, Editor, no_causal_model
from crlkit.runs.inference import (
    choose_device,
    drawing_slices,
    encode_dataset,
    label_table,
    moved_to,
    read_values,
    row_slices,
)
from crlkit.runs.known_labels import known_values
from crlkit.runs.migrations import upgrade_weights
from crlkit.runs.naming import Naming, labelled_rows, match_names
from crlkit.runs.notebook import run_as_html
from crlkit.runs.observations import UserInput, read_input
from crlkit.runs.remembered import data_for
from crlkit.runs.specification import HISTORY, NAMES, REPORT, SCORES, WEIGHTS, Specification
from crlkit.runs.summary import labels_of
from crlkit.runs.weights import read_tensors, under
from crlkit.structure.curves import Effect
from crlkit.structure.effects import Responses


class Run:
    """Observations may be a Dataset, a folder, paths, Pillow images, or arrays and tensors of any size.

    They are converted as training data was. `do` is `{"angle": 20}`, `{"angle": "+=10"}` or `"angle+=10"`.
    """

    def __init__(
        self, folder: Path, specification: Specification, method: Method, features: nn.Module | None
    ) -> None:
        self.folder, self.specification, self.method, self._features = folder, specification, method, features
        self.device = next(method.parameters()).device
        self.shape = specification.observation_shape

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {self.specification.method!r})"

    def _repr_html_(self) -> str:
        return run_as_html(self.specification, self.graph, self.report, self.cautions.scores)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Without labels they are the codes, if the run has a causal model over them or they were named."""
        if (self.is_named or self.method.offering(Propagates) is not None) and self._as_variables:
            return self._as_variables.variables
        return self.method.task.variables

    @property
    def is_named(self) -> bool:
        """Whether its variables have the data's names: from labels in training, or from `name_codes`."""
        return bool(self.method.task.variables or self._naming.named)

    @property
    def agreement(self) -> Agreement | None:
        """How well the restarts agree, for a method that has several."""
        found: Agreement | None = self._learned("agreement")
        return found.renamed(self._as_variables.names) if found and self._as_variables else found

    @property
    def graph(self) -> Graph | None:
        """The graph that the method was given, or has learned."""
        graph: Graph | None = self._learned("graph") or self.method.task.graph
        return self._as_variables.renamed(graph) if graph and self._as_variables else graph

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

    @property
    def code_names(self) -> list[str]:
        given = {entry.code: entry.variable.name for entry in self._naming.named}
        return [given.get(name, name) for name in self._own_code_names]

    @property
    def can_decode(self) -> bool:
        return self.method.offering(Decodes) is not None and self._features is None

    @property
    def can_intervene(self) -> bool:
        return any(map(self.method.offering, (Intervenes, Propagates))) and self._features is None

    @property
    def editor(self) -> Editor:
        """The causal model on codes. A run that cannot intervene refuses."""
        return self.editor_for(propagate=True)

    def editor_for(self, *, propagate: bool) -> Editor:
        """A traversal, which does not propagate, needs only a decoder."""
        editor = Editor(self.specification, self.method, self._as_variables)
        if propagate and not self.can_intervene:
            raise no_causal_model(self.specification)
        return editor

    @cached_property
    def cautions(self) -> Cautions:
        """What is known against this run's answers."""
        return Cautions(self.folder, self.specification, self.graph, self._as_variables)

    def load_data(self, source: Any = None, **options: Any) -> Dataset:
        """The data that the run was trained on, or other data read in the same way."""
        return data_for(self.specification, source, options)

    def encode(self, observations: Any, *, warn: bool = True) -> NDArray[np.float32]:
        """(rows, codes), in the order of `code_names`. It warns of pictures unlike the training data."""
        given = self._read(observations, warn)
        codes = encode_dataset(self._encode, given.data, self.device, self.method.context_frames)
        return codes[0] if given.single else codes

    def unfamiliar(self, observations: Any) -> list[str]:
        """For each picture, how it is unlike the training data. The text is empty if it is not."""
        return self.cautions.unfamiliar(read_input(self.specification, observations).data)

    def read_variables(
        self, observations: Any, do: Do | None = None, *, labels: Any = None, propagate: bool = True
    ) -> pd.DataFrame:
        """Each variable in the data's own units: as read from the observations, or after an intervention.

        A variable that the test found the observations not to show is missing.
        """
        if (reader := self.method.offering(Reads) or self._as_variables) is None or not self.variables:
            raise CrlkitError(
                f"The codes of {self.specification.method} are not tied to variables. Use `encode`, or "
                "`name_codes` first."
            )
        if do or labels is not None:
            return label_table(self.variables, self._change(observations, do or {}, labels, propagate)[1].new)
        values = read_values(reader, torch.tensor(np.atleast_2d(self.encode(observations))).to(self.device))
        values[:, np.isin(self.cautions.names, self.cautions.hidden)] = np.nan
        return label_table(self.variables, values)

    def counterfactual(self, observations: Any, do: Do, *, labels: Any = None, propagate: bool = True) -> Any:
        """The observations as they would have been under `do`, at their own size and in their own form.

        `labels` are known values, used in place of the model's readings: a dictionary or a data frame by
        name, a table's file, or an array like `Dataset.factors`. NaN is unknown.
        """
        given, change = self._change(observations, do, labels, propagate)
        warn(self.cautions.verdicts_on(self.cautions.check(do, propagate=False), "weak", "failed"))
        editor = self.editor_for(propagate=propagate)
        return given.in_same_form(editor.redraw(given.data, change.before, change.after))

    def traversal(self, observations: Any, do: Do, *, labels: Any = None) -> Any:
        """The named variables changed and nothing else, not even their effects."""
        return self.counterfactual(observations, do, labels=labels, propagate=False)

    def effect(self, of: str, on: str, values: Sequence[Any] | None = None, *, seed: int = 0) -> Effect:
        """The mean of `on` when `of` is set to each value, by default across its training range."""
        responses = responses_of(self)
        if on in responses.names:
            self.cautions.check_directions([of], on)
        return responses.effect(of, on, values, seed)

    def direct(self, edges: str) -> Self:
        """Confirm the direction of learned edges that the data left open, as in `"a->b, b->c"`."""
        self.cautions.ambiguity = self.cautions.ambiguity.directed(edges)
        return self

    def name_codes(self, data: Any, labels: Any = None, **options: Any) -> Naming:
        """Give the codes the names and units of variables, from about 20 labelled rows, and store them.

        `data` is anything that `load_data` takes, or observations whose `labels` are a dictionary or a data
        frame. Test rows of the run's own data are left out.
        """
        if self._as_variables is None:
            raise CrlkitError(f"The codes of {self.specification.method} have their names from training.")
        rows = labelled_rows(self.specification, data, labels, options)
        names = list(self._as_variables.names)
        codes = self.encode(rows)[:, [self._own_code_names.index(name) for name in names]]
        self._naming = match_names(codes, names, rows.factors, rows.variables)
        write_json(self.folder / NAMES, self._naming.model_dump(mode="json"))
        del self._as_variables
        vars(self).pop("cautions", None)
        return self._naming

    def reconstruct(self, observations: Any) -> Any:
        given = read_input(self.specification, observations)
        return given.at_model_size(self.decode(self.encode(given.data, warn=False)))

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
        change, drawn = sampled(self, count, do or {}, seed), []
        with progress("Drawing", count) as advance:
            for part in drawing_slices(count, self.shape):
                drawn.append(self.editor.draw(change.after, part, seed))
                advance(len(drawn[-1]))
        table = pd.DataFrame(change.new, columns=[f"factor/{v.name}" for v in self.variables])
        table = with_splits(table.assign(file=table.index.astype(str), instance=table.index), seed)
        return Dataset(Description(self.variables, self.graph), table, np.concatenate(drawn))

    @cached_property
    def _naming(self) -> Naming:
        return Naming.read(self.folder / NAMES)

    @cached_property
    def _own_code_names(self) -> list[str]:
        count = self.encode(torch.zeros(1, *self.shape, dtype=torch.uint8), warn=False).shape[1]
        return self.method.code_names(count)

    @cached_property
    def _as_variables(self) -> CodeVariables | None:
        labelled = self.method.task.variables
        return None if labelled else CodeVariables(self.method, self._own_code_names, self._naming)

    def _learned(self, name: str) -> Any:
        """An attribute of the method, or else of its model."""
        return getattr(self.method, name, getattr(getattr(self.method, "model", None), name, None))

    def _read(self, observations: Any, warn: bool = True) -> UserInput:
        given = read_input(self.specification, observations)
        if warn and not self.specification.was_trained_on(given.data):
            warn_of_unfamiliar(self.cautions.unfamiliar(given.data), _paths(given))
        return given

    def _change(self, observations: Any, do: Do, labels: Any, propagate: bool) -> tuple[UserInput, Change]:
        editor, cautions = self.editor_for(propagate=propagate), self.cautions
        cautions.check(do, propagate=propagate)
        given = self._read(observations)
        known = known_values(labels, editor.variables, len(given.data), _paths(given))
        change = editor.change(editor.encode(given.data), do, known, cautions.hidden, propagate)
        warn(cautions.extrapolations(change.asked))
        return given, change

    def _encode(self, observations: Tensor) -> Tensor:
        if self._features is not None:
            leading = observations.shape[: -len(self.shape)]
            observations = self._features(observations.reshape(-1, *self.shape)).reshape(*leading, -1)
        return self.method.encode(observations)


def _paths(given: UserInput) -> list[Path] | None:
    items = given.data.table.get("file", given.originals)
    files = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    return files if len(files) == len(given.data) else None


def sampled(run: Run, count: int, do: Do, seed: int) -> Change:
    """Codes and values of new rows, with what is to be said of them."""
    editor, names = run.editor, run.cautions.check(do)
    change = editor.sample(count, do, seed)
    warn(run.cautions.verdicts_on(names, "weak", "failed") + run.cautions.extrapolations(change.asked))
    return change


def responses_of(run: Run) -> Responses:
    """The run's graph with the labels that it was trained on, from which mechanisms are refitted."""
    if run.graph is None or "labels" not in run.specification.task.signals:
        raise CrlkitError(f"{run.specification.method} has no mechanisms among labels. Train icm-vae.")
    return Responses(run.cautions.summary.labels or labels_of(run.load_data()), run.graph)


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
            moved_to(choose_device(device), module.eval().requires_grad_(False))
    return Run(folder, specification, method, features)
