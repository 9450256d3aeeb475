"""What the explorer shows for one picture and one intervention."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.data.dataset import Dataset
from crlkit.data.simulation import simulator_for
from crlkit.report.figures import embed_picture
from crlkit.report.page import render
from crlkit.report.run_diagrams import graph_diagram
from crlkit.runs.observations import read_input
from crlkit.runs.run import Run
from crlkit.structure.results import LearnedGraph


@dataclass(frozen=True)
class Subject:
    """A picture, encoded once for all the interventions on it."""

    title: str
    data: Dataset
    codes: Tensor
    row: int | None = None
    """Its position among the held-out pictures."""


@dataclass(frozen=True)
class View:
    html: Markup
    values: dict[str, float]
    """Every variable after the intervention, in stored form."""


class Explorer:
    def __init__(self, run: Run) -> None:
        self.editor = run.editor
        if len(run.shape) != 3:
            raise CrlkitError(
                "The explorer shows pictures, and this run was trained on vectors. Use "
                "`Run.counterfactual` in Python."
            )
        self.run, self.names = run, [variable.name for variable in run.variables]
        self.graph = run.graph or Graph.of(self.names)
        learned = run.specification.learned_graph
        self.undirected = LearnedGraph(**learned).undirected if learned else []
        self.held_out: Dataset | None = None
        self.notice = "Choose or upload a picture."
        try:
            self.held_out = run.load_data().split("test")
        except (CrlkitError, OSError):
            source = run.specification.data["source"] or "in memory"
            self.notice = f"The run's data ({source}) cannot be read, so upload a picture."
        self.simulator = None if self.held_out is None else simulator_for(self.held_out)

    def pick(self, row: int) -> Subject:
        assert self.held_out is not None
        data = read_input(self.run.specification, self.held_out.subset([row])).data
        file = str(self.held_out.table["file"].iloc[row])
        return Subject(f"row {file}" if file.isdigit() else file, data, self.editor.encode(data), row)

    def upload(self, path: str | Path) -> Subject:
        data = read_input(self.run.specification, Path(path)).data
        return Subject(Path(path).name, data, self.editor.encode(data))

    def view(self, subject: Subject, do: Mapping[str, Any]) -> View:
        """`do` is in the data's own units."""
        run, editor, asked = self.run, self.editor, self.editor.requested(do, subject.codes)
        before, after = (editor.values(c)[0] for c in (subject.codes, editor.intervene(subject.codes, asked)))
        after = np.where(np.isnan(asked[0]), after, asked[0])
        pictures = {
            f"Input: {subject.title}": subject.data.observations(0),
            "Counterfactual": editor.edit(subject.data, asked, codes=subject.codes)[0],
        }
        columns, warnings = {"Input": before, "Counterfactual": after}, self._extrapolations(asked[0], after)
        if self.simulator and subject.row is not None:
            try:
                held = {name: value for name, value in zip(self.names, asked[0], strict=True) if name in do}
                drawn, factors = self.simulator.counterfactual([subject.row], held)
                pictures["Truth"], columns["Truth"] = drawn[0], factors[0]
            except CrlkitError as error:
                warnings.append(f"No truth to show. {error}")
        notes = {v.name: f"= {v.show(value)}" for v, value in zip(run.variables, after, strict=True)}
        html = render(
            "explorer.html",
            pictures=[embed_picture(picture[..., :3], caption) for caption, picture in pictures.items()],
            warnings=warnings,
            diagram=graph_diagram(self.graph, notes, marked=do.keys(), undirected=self.undirected),
            heading=list(columns),
            lines=[
                (v.name, v.name in do, [v.show(column[position]) for column in columns.values()])
                for position, v in enumerate(run.variables)
            ],
        )
        return View(html, dict(zip(self.names, after.tolist(), strict=True)))

    def _extrapolations(self, asked: NDArray[np.float64], after: NDArray[np.float64]) -> list[str]:
        """Effects are flagged too, once they are further out than an error of reading would put them."""
        warnings = []
        for variable, wanted, value in zip(self.run.variables, asked, after, strict=True):
            low, high = self.run.specification.label_ranges.get(variable.name, (-np.inf, np.inf))
            slack = 0.05 * (high - low) if np.isnan(wanted) else 0
            if variable.kind == "continuous" and not low - slack <= value <= high + slack:
                warnings.append(
                    f"{variable.name} = {value:.4g} is outside the training range, {low:.4g} to {high:.4g}."
                )
        return warnings
