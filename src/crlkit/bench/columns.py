"""The scores that a grid can ask for."""

from collections.abc import Mapping
from functools import cache
from statistics import fmean
from typing import Any, Literal, NamedTuple, Self

from pydantic import model_validator

from crlkit.core.errors import unknown_name
from crlkit.core.graph import Graph
from crlkit.core.settings import Settings
from crlkit.metrics.base import METRICS
from crlkit.metrics.protocols import PROTOCOLS, published_metrics

Split = Literal["train", "validation", "test"]


class ScoreDefinition(NamedTuple):
    title: str
    taken_from: Literal["codes", "intervened", "counterfactuals", "structure"]
    higher_is_better: bool
    metric: str | None = None
    """For a score of codes, the metric that gives it."""


LOWER_IS_BETTER = {
    "counterfactual_error": "Counterfactual error",
    "counterfactual_error_causes": "Error, causes",
    "counterfactual_error_effects": "Error, effects",
    "effectiveness": "Effectiveness",
    "side_effects": "Side effects",
    "spill": "Spill",
    "composition": "Composition",
    "reversibility": "Reversibility",
    "mechanism_error": "Mechanism error",
    "pair_error": "Error, real pairs",
}
HIGHER_IS_BETTER = {
    "identity": "Identity",
    "realism": "Realism",
    "pair_identity": "Identity, real pairs",
    "good_variables": "Good variables",
}
INTERVENED = ("mcc", "r2", "r2_diag", "r2_sep")
INITIALS = {"dci_disentanglement": "D", "dci_completeness": "C", "dci_informativeness": "I"}
TRIVIAL_EDITORS = {"unchanged": "Doing nothing", "mean": "Mean picture", "shifted": "Shifted input"}


class Column(Settings):
    """One score, taken in one way."""

    score: str
    protocol: str = "default"
    split: Split = "test"
    variables: Literal["all", "per-frame", "global"] = "all"

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.score not in _definitions():
            raise unknown_name("score", self.score, _definitions())
        if self.protocol not in PROTOCOLS:
            raise unknown_name("protocol", self.protocol, PROTOCOLS)
        return self

    @property
    def definition(self) -> ScoreDefinition:
        return _definitions()[self.score]

    @property
    def key(self) -> str:
        return "/".join(self.model_dump().values())

    @property
    def title(self) -> str:
        title = INITIALS.get(self.score) or self.definition.title
        return title if self.variables == "all" else f"{title}, {self.variables}"

    @property
    def conditions(self) -> str:
        if self.definition.taken_from == "intervened":
            return "on independently set variables"
        protocol = "" if self.protocol == "default" else f", by the {self.protocol} protocol"
        return f"on the {self.split} split{protocol}"

    def as_applied(self) -> Self:
        """With the protocol that will really be used: a published one defines only some metrics."""
        own = published_metrics(self.protocol, top=1) if self.definition.taken_from == "codes" else {}
        return self if self.definition.metric in own else self.model_copy(update={"protocol": "default"})


def counterfactual_values(
    scores: Mapping[str, Any], graph: Graph | None, editor: str | None = None
) -> dict[str, float | None]:
    """`Evaluation.counterfactuals` as one figure for each score: the mean over the variables that have it.

    They are the model's, or those of one of the `TRIVIAL_EDITORS`.
    """

    def own(figures: Mapping[str, Any]) -> Mapping[str, Any]:
        return figures.get("baselines", {}).get(editor, {}) if editor else figures

    def mean(figure: str, *, caused: bool | None = None) -> float | None:
        values = [
            value
            for name, figures in scores["variables"].items()
            if (value := own(figures).get(figure)) is not None
            and (caused is None or (graph is not None and bool(graph.parents(name)) == caused))
        ]
        return fmean(values) if values else None

    pairs, drifts = own(scores.get("pairs") or {}), own(scores).get("composition")
    verdicts = [
        verdict for figures in scores["variables"].values() if (verdict := own(figures).get("verdict"))
    ]
    return {figure: mean(figure) for figure in LOWER_IS_BETTER | HIGHER_IS_BETTER} | {
        "counterfactual_error": mean("error"),
        "counterfactual_error_causes": mean("error", caused=False),
        "counterfactual_error_effects": mean("error", caused=True),
        "composition": drifts[max(drifts, key=int)] if drifts else None,
        "pair_error": pairs.get("error"),
        "pair_identity": pairs.get("identity"),
        "good_variables": verdicts.count("good") / len(verdicts) if verdicts else None,
    }


@cache
def _definitions() -> dict[str, ScoreDefinition]:
    found = {
        key: ScoreDefinition(title, "codes", metric.higher_is_better, name)
        for name, metric in METRICS.all().items()
        for key, (title, _) in (metric.outputs or {name: (name, "")}).items()
    }
    for key in INTERVENED:
        title = f"{found[key].title}, intervened"
        found[f"{key}_intervened"] = found[key]._replace(title=title, taken_from="intervened")
    for key, title in (LOWER_IS_BETTER | HIGHER_IS_BETTER).items():
        found[key] = ScoreDefinition(title, "counterfactuals", key in HIGHER_IS_BETTER)
    found["shd"] = ScoreDefinition("SHD", "structure", False)
    found["target_accuracy"] = ScoreDefinition("Targets", "structure", True)
    return found
