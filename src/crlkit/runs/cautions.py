"""What is known against a run's answers: arbitrary edges, its test verdicts and the range of its data."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crlkit.core.errors import CrlkitError
from crlkit.core.files import read_json
from crlkit.core.graph import Edge, Graph
from crlkit.core.interventions import Do, parse_do
from crlkit.core.progress import say
from crlkit.data.dataset import Dataset
from crlkit.runs.code_variables import CodeVariables
from crlkit.runs.editing import Values
from crlkit.runs.specification import SCORES, SUMMARY, Specification
from crlkit.runs.summary import DataSummary
from crlkit.structure.ambiguity import Ambiguity
from crlkit.structure.results import LearnedGraph

NAMED_PICTURES = 3


class Cautions:
    def __init__(
        self, folder: Path, specification: Specification, graph: Graph | None, codes: CodeVariables | None
    ) -> None:
        self._specification = specification
        self._variables = codes.variables if codes else specification.task.variables
        self._ranges = codes.ranges if codes else specification.label_ranges
        self.summary = DataSummary.read(folder / SUMMARY, specification.task.variables)
        self.ambiguity = _ambiguity(specification, graph or Graph(()))
        self.scores = scores = read_json(folder / SCORES) if (folder / SCORES).exists() else {}
        self.names = [variable.name for variable in self._variables]
        self.verdicts: dict[str, dict[str, Any]] = (scores.get("counterfactuals") or {}).get("variables", {})
        self.hidden = [name for name, found in self.verdicts.items() if found.get("shown") is False]
        """The variables that cannot be read from an observation."""

    def check(self, do: Do, *, propagate: bool = True) -> list[str]:
        """The names that `do` sets. It is refused if its effects depend on an arbitrary direction."""
        names = list(parse_do(do, self.names))
        if propagate:
            self.check_directions(names)
        return names

    def check_directions(self, names: Collection[str], outcome: str | None = None) -> None:
        try:
            self.ambiguity.check(names, outcome)
        except CrlkitError as error:
            # A stored run that recorded no doubt of its graph gives the answers that it always gave.
            if self._specification.learned_graph or self.summary.labels:
                raise
            warn([str(error)])

    def unfamiliar(self, data: Dataset) -> list[str]:
        """For each picture, how it is unlike the training data, or an empty text. Older runs cannot tell."""
        pictures = self.summary.pictures
        return pictures.differences(data) if pictures else [""] * len(data)

    def verdicts_on(self, names: Iterable[str], *kinds: str) -> list[str]:
        """A sentence for each of these variables whose verdict is one of `kinds`."""
        found = ((name, self.verdicts.get(name, {})) for name in names)
        return [
            f"Verdict on edits of {name}: {test['verdict']}. {test.get('reason', '')}".strip()
            for name, test in found
            if test.get("verdict") in kinds
        ]

    def extrapolations(self, asked: Values) -> list[str]:
        """A sentence for each variable with a requested value outside the training labels' range."""
        sentences = []
        for variable, column in zip(self._variables, asked.T, strict=True):
            low, high = self._ranges.get(variable.name, (-np.inf, np.inf))
            if variable.kind == "continuous" and len(outside := column[(column < low) | (column > high)]):
                sentences.append(
                    f"{variable.name}={outside[0]:g} is outside the training range, {low:.4g} to {high:.4g}, "
                    "so the result is an extrapolation."
                )
        return sentences


def _ambiguity(specification: Specification, graph: Graph) -> Ambiguity:
    if (learned := specification.learned_graph) and specification.task.graph is not None:
        return Ambiguity(graph, tuple(Edge(*edge) for edge in LearnedGraph(**learned).undirected))
    # A method that learns its graph from labels alone has seen no intervention that could direct an edge.
    return Ambiguity.among(graph, graph.edges if specification.task.signals == ["labels"] else ())


def warn(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        say(f"Warning: {sentence}")


def warn_of_unfamiliar(differences: Collection[str], names: Sequence[Any] | None = None) -> None:
    flagged = [(row, text) for row, text in enumerate(differences) if text]
    if not flagged:
        return
    some = [f"{names[row] if names else f'row {row}'} is {text}" for row, text in flagged[:NAMED_PICTURES]]
    count = f"{len(flagged):,} of {len(differences):,} pictures {'is' if len(flagged) == 1 else 'are'}"
    say(
        f"Warning: {count if len(differences) > 1 else 'The picture is'} unlike the training data, so what "
        f"the model reads or draws may mean nothing: {'; '.join(some)}{'; ..' * (len(some) < len(flagged))}."
    )
