"""Score codes against factors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.progress import say
from crlkit.core.text import listed
from crlkit.core.variables import Variable
from crlkit.metrics.base import METRICS, Metric
from crlkit.metrics.context import context as find_context
from crlkit.metrics.diagnostics import constant_warnings, data_warnings, factor_warnings
from crlkit.metrics.inputs import MIN_ROWS, Inputs, prepare
from crlkit.metrics.problem import Problem, Unscorable, is_constant
from crlkit.metrics.protocols import PROTOCOLS, as_published, published_metrics
from crlkit.metrics.results import Scores

FIGURE_ROWS = 1000
LONG_WORK = 5_000_000
"""From this many rows × factors × codes, each metric is announced."""


def score(
    factors: Any,
    codes: Any,
    *,
    metrics: str | Iterable[str | type[Metric]] | None = None,
    protocol: str = "default",
    context: bool = True,
    seed: int = 0,
    groups: Any = None,
    categorical: Iterable[str | int] = (),
    circular: Iterable[str | int] = (),
    variables: Sequence[Variable | str] | None = None,
    code_names: Sequence[str] | None = None,
    top: int = 4,
) -> Scores:
    """How well the codes recover the factors.

    Args:
        factors: The truth (rows, factors), as an array, tensor, data frame or file. NaN is unknown.
        codes: The representation (rows, codes), or (rows, blocks, k).
        metrics: Names from `available_metrics`, or `Metric` classes. By default MCC, R², DCI and IRS,
            or all that a published protocol has.
        protocol: `default`, or a published program's: `causalverse`, `causalverse-video`, `icm-vae`,
            `disentanglement-lib`.
        context: Add chance levels, ceilings, intervals, variants of MCC and warnings about the data.
        seed: Fixes every split and shuffle.
        groups: An instance or episode id for each row, or the column that holds them.
        categorical: Factors whose numbers are categories. A position, from 0, may stand for a name.
        circular: Factors that wrap around, each as NAME (radians) or NAME:PERIOD.
        variables: Names or descriptions of an array's columns, or the columns to take from a table.
        code_names: `angle.0` and `angle.1` form a block, `code.0` stands alone, and `style.0` is left out.
        top: How many factors count in the MCC of `causalverse-video`.
    """
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    if seed < 0:
        raise CrlkitError(f"The seed cannot be {seed}. Give 0 or more.")
    published = published_metrics(protocol, top)
    chosen = _choose(metrics, published)
    inputs = Inputs(factors, codes, groups, variables, code_names, _names(categorical), _names(circular))
    given = prepare(inputs, seed)
    warnings = inputs.notes
    problem = _scorable(given, warnings)
    if context:
        warnings += data_warnings(problem)
    if context or any(metric.seeded or len(problem) > (metric.max_rows or np.inf) for metric in chosen):
        problem = problem.in_standard_order()
    if context:
        warnings += factor_warnings(problem.factors, problem.variables, problem.groups)
    original = as_published(given) if published else given
    if published and (len(original) < len(given) or len(original.variables) > len(problem.variables)):
        warnings.append(f"As published, {protocol} keeps constant factors, and uses only the complete rows.")

    results: dict[str, dict[str, Any]] = {}
    for metric in chosen:
        if min(len(problem), 10_000) * len(problem.variables) * len(problem.code_names) > LONG_WORK:
            say(f"Computing {metric.name}")
        own = metric is published.get(metric.name)
        if published and not own:
            warnings.append(f"The protocol {protocol} has no {metric.name}, so the default one was used.")
        try:
            entries = _measure(metric, original if own else problem, context, warnings)
        except Unscorable as error:
            if metrics is not None:
                raise
            warnings.append(f"{metric.name} was left out. {error}")
            continue
        results |= {
            key: entry | {"protocol": protocol if own else "default"} for key, entry in entries.items()
        }

    described = original if published else problem
    known = (~np.isnan(described.factors)).sum(0).tolist()
    return Scores(
        results,
        list(dict.fromkeys(warnings)),
        protocol,
        int(seed),
        len(described),
        described.group_count,
        [
            {"name": v.name, "kind": v.kind, "rows": n}
            for v, n in zip(described.variables, known, strict=True)
        ],
        list(problem.code_names),
        problem.take(problem.random("figures").permutation(len(problem))[:FIGURE_ROWS]),
    )


def available_metrics() -> list[dict[str, str]]:
    return [{"name": cls.name, "summary": cls.summary} for cls in _in_order()]


def _in_order() -> list[type[Metric]]:
    return sorted(METRICS.all().values(), key=lambda cls: (cls.position, cls.name))


def _names(given: Any) -> list[str]:
    return [str(name) for name in ([given] if isinstance(given, str | int) else given)]


def _choose(names: str | Iterable[str | type[Metric]] | None, published: dict[str, Metric]) -> list[Metric]:
    if names is None:
        names = list(published) or [cls for cls in _in_order() if cls.by_default]
    wanted = [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names)
    if not wanted:
        raise CrlkitError("No metric was named. Name some, or leave the option out for the usual ones.")
    # A result's key, such as dci_completeness, stands for its metric.
    wanted = [n.lower().partition("_")[0] if isinstance(n, str) and n[:4] == "dci_" else n for n in wanted]
    return [published.get(cls.name) or cls() for cls in dict.fromkeys(map(METRICS.get, wanted))]


def _scorable(problem: Problem, warnings: list[str]) -> Problem:
    """Without the factors that cannot be scored, and the rows where none is known."""
    known = ~np.isnan(problem.factors)
    counts, constant = known.sum(0), is_constant(problem.factors)
    scarce, names = ~constant & (counts < MIN_ROWS), np.array(problem.names)
    warnings += constant_warnings(names[constant].tolist(), "cannot be scored, and were left out")
    if scarce.any():
        warnings.append(f"Factors known on under {MIN_ROWS} rows were left out: {listed(names[scarce])}.")
    kept = ~(constant | scarce)
    if not kept.any():
        raise Unscorable(
            "Every factor is constant or nearly empty, so there is nothing to score. Check the file."
        )
    partial = [f"{names[i]} ({counts[i]:,})" for i in np.flatnonzero(kept & (counts < len(problem)))]
    if partial:
        warnings.append(f"Factors with empty cells were scored on their known rows: {listed(partial)}.")
    if not kept.all():
        variables = tuple(variable for variable, flag in zip(problem.variables, kept, strict=True) if flag)
        problem = replace(problem, factors=problem.factors[:, kept], variables=variables)
    labelled = known[:, kept].any(1)
    return problem if labelled.all() else problem.take(labelled)


def _measure(metric: Metric, whole: Problem, context: bool, warnings: list[str]) -> dict[str, dict[str, Any]]:
    problem = whole.at_most(metric.max_rows)
    estimates = metric.measure(problem)
    around = find_context(metric, problem, estimates) if context else {}
    if len(problem) < len(whole):
        warnings.append(
            f"{metric.name} used a seeded subsample of {len(problem):,} of the {len(whole):,} rows."
        )
    if context and len(problem) > (metric.context_rows or np.inf):
        warnings.append(
            f"The context of {metric.name} comes from a subsample of {metric.context_rows:,} rows."
        )
    entries = {}
    for key, estimate in estimates.items():
        if not np.isfinite(estimate.value):
            raise Unscorable(f"{key} is not finite on these data. Check them for extreme values.")
        title, meaning = metric.outputs.get(key, (key, getattr(metric, "summary", "")))
        warnings += estimate.warnings
        entries[key] = {"value": float(estimate.value), **around.get(key, {}), "rows": len(problem)}
        entries[key] |= {"title": title, "meaning": meaning, **estimate.details}
    return entries
