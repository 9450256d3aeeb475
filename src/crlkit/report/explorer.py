"""What the explorer shows and saves for one picture and one intervention."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.core.interventions import is_relative
from crlkit.data.dataset import Dataset
from crlkit.data.media.formats import SUFFIXES, write_values
from crlkit.data.media.tones import ConversionError
from crlkit.data.simulation import simulator_for
from crlkit.report.figures import embed_picture
from crlkit.report.page import render
from crlkit.report.run_diagrams import graph_diagram
from crlkit.runs.editing import Change, Values
from crlkit.runs.familiarity import Familiarity
from crlkit.runs.inference import label_table
from crlkit.runs.observations import UserInput, read_input
from crlkit.runs.run import Run
from crlkit.tables.files import write_table

KEPT_PICTURES = 32
RESULT = "counterfactual.png"


@dataclass(frozen=True)
class OpenPicture:
    """A picture, encoded and its noise recovered once for all the interventions on it."""

    title: str
    file: str
    """Its name on a command line."""
    given: UserInput
    codes: Tensor
    redraw: Callable[[Tensor], NDArray[np.uint8]]
    unfamiliar: str
    """How it is unlike the training data, if it is."""
    row: int | None = None
    """Its position among the held-out pictures."""

    @property
    def has_file(self) -> bool:
        return bool(len(self.given.originals))


@dataclass(frozen=True)
class View:
    html: Markup
    values: dict[str, float]
    """Every known variable after the intervention, in stored form."""
    command: str


class Explorer:
    def __init__(self, run: Run, options: Sequence[str] = ()) -> None:
        """`options` are those that a command needs to open the run in the same way."""
        self.editor = run.editor
        if len(run.shape) != 3:
            raise CrlkitError(
                "The explorer shows pictures, and this run was trained on vectors. Use "
                "`Run.counterfactual` in Python."
            )
        self.run, self.options, self.cautions = run, options, run.cautions
        self.names = [variable.name for variable in run.variables]
        self.familiarity = self.cautions.summary.pictures
        self.held_out: Dataset | None = None
        self.notice = "Choose or upload a picture."
        try:
            data = run.load_data()
            self.held_out = data.split("test")
            self.familiarity = self.familiarity or Familiarity.fit(data.split("train"))
        except (CrlkitError, OSError):
            source = run.specification.data["source"] or "in memory"
            self.notice = f"The run's data ({source}) cannot be read, so upload a picture."
        # A simulator knows nothing of variables that are only codes.
        self._simulated = {v.name for v in run.variables if self.held_out and v in self.held_out.variables}
        self.simulator = simulator_for(self.held_out) if self.held_out and self._simulated else None
        self.pick = lru_cache(KEPT_PICTURES)(self._pick)

    def upload(self, path: Path, name: str) -> OpenPicture:
        """`name` is the user's name for the file, which stands for `path` in every message."""
        try:
            given = read_input(self.run.specification, path)
        except CrlkitError as error:
            message = str(error)
            cause, _, remedy = message.rpartition(". ")
            if isinstance(error, ConversionError) and "--" in remedy:
                message = f"{cause}. Save it on the scale of the training pictures."
            raise CrlkitError(message.replace(str(path), name)) from None
        return self._subject(name, name, given)

    def view(self, subject: OpenPicture, do: Mapping[str, Any]) -> View:
        """`do` is in the data's own units."""
        change, variables = self._change(subject, do), self.run.variables
        pictures = {
            f"Input: {subject.title}": subject.given.data.observations(0),
            "Counterfactual": subject.redraw(change.after)[0],
        }
        columns = {"Input": change.old[0], "Counterfactual": change.new[0]}
        warnings = self._warnings(subject, do, change)
        if self.simulator and subject.row is not None and self._simulated >= do.keys():
            held = {name: change.asked[0, self.names.index(name)] for name in do}
            try:
                drawn, factors = self.simulator.counterfactual([subject.row], held)
                pictures["Truth"] = drawn[0]
                true = dict(zip(self.simulator.data.names, factors[0], strict=True))
                columns["Truth"] = np.array([true[n] if n in self._simulated else np.nan for n in self.names])
            except CrlkitError as error:
                warnings.append(f"No truth to show. {error}")
        after = {name: float(value) for name, value in zip(self.names, change.new[0], strict=True)}
        known = {name: value for name, value in after.items() if np.isfinite(value)}
        notes = {v.name: f"= {v.show(known[v.name])}" for v in variables if v.name in known}
        undirected = [edge[:2] for edge in self.cautions.ambiguity.arbitrary]
        html = render(
            "explorer_view.html",
            pictures=[embed_picture(picture[..., :3], caption) for caption, picture in pictures.items()],
            places=3 if self.simulator else 2,
            unfamiliar=subject.unfamiliar,
            warnings=warnings,
            diagram=graph_diagram(self.run.graph or Graph.of(self.names), notes, do.keys(), undirected),
            heading=list(columns),
            lines=[
                (v.name, v.name in do, [v.show(column[position]) for column in columns.values()])
                for position, v in enumerate(variables)
            ],
        )
        return View(html, known, self._command(subject, do))

    def save_picture(self, subject: OpenPicture, do: Mapping[str, Any], path: Path) -> None:
        """What the matching command writes: a picture that came from a file keeps that file's size."""
        drawn = subject.redraw(self._change(subject, do).after)[0]
        if subject.has_file:
            subject.given.save(0, drawn, path)
        else:
            write_values(drawn, path)

    def save_values(self, subject: OpenPicture, do: Mapping[str, Any], path: Path) -> None:
        change = self._change(subject, do)
        values = label_table(self.run.variables, np.concatenate([change.old, change.new])).T
        table = values.set_axis(["before", "after"], axis=1).rename_axis("variable").reset_index()
        about = {"file": subject.file, "unfamiliar": subject.unfamiliar}
        write_table(table.assign(set=[name in do for name in self.names], **about), path)

    def _pick(self, row: int) -> OpenPicture:
        assert self.held_out is not None
        given = read_input(self.run.specification, self.held_out.subset([row]))
        name = str(self.held_out.table["file"].iloc[row])
        path = Path(self.run.specification.data["source"], name)
        if name.lower().endswith(SUFFIXES):
            # The file may have gone or changed, or hold several frames.
            with suppress(CrlkitError):
                from_file = read_input(self.run.specification, path)
                if np.array_equal(from_file.data.observations(0), given.data.observations(0)):
                    return self._subject(name, str(path), from_file, row)
        return self._subject(f"row {name}" if name.isdigit() else name, f"input-{row + 1}.png", given, row)

    def _subject(self, title: str, file: str, given: UserInput, row: int | None = None) -> OpenPicture:
        unfamiliar = self.familiarity.differences(given.data)[0] if self.familiarity else ""
        codes = self.editor.encode(given.data)
        redraw = self.editor.redrawer(given.data.observations(), codes)
        return OpenPicture(title, file, given, codes, redraw, unfamiliar, row)

    def _change(self, subject: OpenPicture, do: Mapping[str, Any]) -> Change:
        self.cautions.check(do)
        return self.editor.change(subject.codes, do, hidden=self.cautions.hidden)

    def _command(self, subject: OpenPicture, do: Mapping[str, Any]) -> str:
        if not do:
            return ""
        paths = (
            f"./{path}" if path.startswith("-") else path for path in (str(self.run.folder), subject.file)
        )
        words = ["crlkit", "intervene", *paths]
        for name, value in do.items():
            operator = "" if is_relative(self.run.variables[self.names.index(name)], value) else "="
            text = f"{name}{operator}{value}"
            words += [f"--do={text}"] if text.startswith("-") else ["--do", text]
        insist = ["--insist"] if self.cautions.verdicts_on(do, "failed") else []
        return shlex.join([*words, "--out", RESULT, *insist, *self.options])

    def _warnings(self, subject: OpenPicture, do: Mapping[str, Any], change: Change) -> list[str]:
        warnings = []
        if subject.unfamiliar:
            warnings.append(
                f"This picture is unlike the training data: it is {subject.unfamiliar}. What the model reads "
                "from it and draws may mean nothing."
            )
        elif not self.familiarity:
            warnings.append("Without its data, this run cannot tell if a picture is like those it learned.")
        verdicts = self.cautions.verdicts_on(do, "weak", "failed")
        return [*warnings, *verdicts, *self._extrapolations(change.asked[0], change.new[0])]

    def _extrapolations(self, asked: Values, after: Values) -> list[str]:
        """Effects are flagged too, once they are further out than an error of reading would put them."""
        warnings = []
        for variable, wanted, value in zip(self.run.variables, asked, after, strict=True):
            low, high = self.editor.ranges.get(variable.name, (-np.inf, np.inf))
            slack = 0.05 * (high - low) if np.isnan(wanted) else 0
            if variable.kind == "continuous" and (value < low - slack or value > high + slack):
                warnings.append(
                    f"{variable.name} = {value:.4g} is outside the training range, {low:.4g} to {high:.4g}."
                )
        return warnings
