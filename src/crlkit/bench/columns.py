"""The scores that a grid can ask for."""

from collections.abc import Mapping
from functools import cache
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import model_validator

from crlkit.core.errors import unknown_name
from crlkit.core.graph import Graph
from crlkit.core.settings import Settings
from crlkit.metrics.base import METRICS
from crlkit.metrics.protocols import PROTOCOLS, published_metrics

Split = Literal["train", "validation", "test"]

COUNTERFACTUALS = {
    "counterfactual_error": "Counterfactual error",
    "counterfactual_error_causes": "Error, causes",
    "counterfactual_error_effects": "Error, effects",
    "effectiveness": "Effectiveness",
    "composition": "Composition",
    "reversibility": "Reversibility",
    "mechanism_error": "Mechanism error",
}
"""Lower is better for all of these."""
INITIALS = {"dci_disentanglement": "D", "dci_completeness": "C", "dci_informativeness": "I"}


class Column(Settings):
    """One score, taken in one way."""

    score: str
    protocol: str = "default"
    split: Split = "test"
    variables: Literal["all", "per-frame", "global"] = "all"

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.score not in _outputs() | COUNTERFACTUALS:
            raise unknown_name("score", self.score, [*_outputs(), *COUNTERFACTUALS])
        if self.protocol not in PROTOCOLS:
            raise unknown_name("protocol", self.protocol, PROTOCOLS)
        return self

    @property
    def metric(self) -> str | None:
        """None for a counterfactual score."""
        return _outputs()[self.score][0] if self.score in _outputs() else None

    @property
    def key(self) -> str:
        return "/".join(self.model_dump().values())

    @property
    def title(self) -> str:
        title = INITIALS.get(self.score) or COUNTERFACTUALS.get(self.score) or _outputs()[self.score][1]
        return title if self.variables == "all" else f"{title}, {self.variables}"

    @property
    def conditions(self) -> str:
        protocol = "" if self.protocol == "default" else f", by the {self.protocol} protocol"
        return f"on the {self.split} split{protocol}"

    def as_applied(self) -> Self:
        """With the protocol that will really be used: a published one defines only some metrics."""
        is_defined = self.metric in published_metrics(self.protocol, top=1)
        return self if is_defined else self.model_copy(update={"protocol": "default"})


def counterfactual_values(scores: Mapping[str, Any], graph: Graph | None) -> dict[str, float | None]:
    """`Evaluation.counterfactuals` as one figure for each score: the mean over the variables that have it."""

    def mean(figure: str, *, caused: bool | None = None) -> float | None:
        values = [
            figures[figure]
            for name, figures in scores["variables"].items()
            if figures.get(figure) is not None
            and (caused is None or (graph is not None and bool(graph.parents(name)) == caused))
        ]
        return fmean(values) if values else None

    return {
        "counterfactual_error": mean("error"),
        "counterfactual_error_causes": mean("error", caused=False),
        "counterfactual_error_effects": mean("error", caused=True),
        "composition": scores["composition"][max(scores["composition"], key=int)],
        **{figure: mean(figure) for figure in ("effectiveness", "reversibility", "mechanism_error")},
    }


@cache
def _outputs() -> dict[str, tuple[str, str]]:
    """Each score's metric and title."""
    return {
        key: (name, title)
        for name, metric in METRICS.all().items()
        for key, (title, _) in (metric.outputs or {name: (name, "")}).items()
    }
