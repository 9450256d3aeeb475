"""From a variable's figures to one word and its reason."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

from crlkit.core.variables import Variable

Grade = Literal["good", "weak", "failed"]
Finding = tuple[Grade, str]
Entry = dict[str, Any]
FEWEST_ROWS = 16
EXACT = 0.1
"""An error so small that blur, or a better trivial editor, no longer matters."""


class Limits(NamedTuple):
    """Where a figure turns weak, and where it fails."""

    weak: float
    failed: float

    def grade(self, figure: float) -> Grade:
        sign = 1 if self.failed > self.weak else -1
        return (
            "failed"
            if sign * figure > sign * self.failed
            else "weak"
            if sign * figure > sign * self.weak
            else "good"
        )


ERROR, SIDE_EFFECTS, SPILL = Limits(0.3, 0.7), Limits(0.25, 0.5), Limits(0.5, 0.9)
PROGRESS, IDENTITY = Limits(0.75, 0.4), Limits(0.6, 0.3)
IDENTITY_ACROSS_CATEGORIES = Limits(0.3, 0.15)
"""Another category may have another shape, as a digit has, and then even a right edit keeps few pixels."""
REALISM = Limits(0.5, -1)
"""Edits that are right but for their blur are weak, and never fail."""
TELLING = 0.5
"""Identity and realism are judged only where their baseline reaches this."""


def verdict(entry: Entry, variable: Variable, is_predictable: bool) -> dict[str, str]:
    """The worst finding decides. Of equal ones, the first gives the reason."""
    error, findings = entry["error"], list[Finding]()
    if not entry["shown"]:
        cause = "neither the model nor a separate predictor reads it better than a constant"
        findings.append(("failed", f"The data does not show it: {cause}."))
    # Two real pictures may differ in more than their labels. They do not if any editor comes near the second.
    errors = [figures["error"] for figures in (entry, *_trivial(entry).values())]
    is_true = error is not None and (entry["truth"] == "simulator" or min(errors) <= ERROR.weak)
    if is_true:
        figure = f"{error:.2f}, where doing nothing scores 1"
        findings.append((ERROR.grade(error), f"The error against the true counterfactuals is {figure}."))
    else:
        findings += [_drawing(entry), *_other_changes(entry)]
    findings += _identity(entry, variable)
    if not (is_true and error <= EXACT):
        findings += [*_realism(entry, is_predictable), *_rivals(entry)]
    grade, reason = max(findings, key=lambda finding: get_args(Grade).index(finding[0]))
    return {"verdict": grade, "reason": reason}


def _drawing(entry: Entry) -> Finding:
    reader, progress = "the model itself", entry["own_progress"]
    if entry["predictor_useful"]:
        start, best = entry["effectiveness_unchanged"], entry["effectiveness_on_real"]
        reader, progress = (
            "a separate predictor",
            min(max((start - entry["effectiveness"]) / (start - best), 0), 1),
        )
    elif progress is None or PROGRESS.grade(progress) != "failed":
        # A model's own reading can condemn its edits, but never clear them.
        return "weak", "The edits could not be checked: the separate predictor cannot read it from real data."
    grade = PROGRESS.grade(progress)
    outcome = {"good": "are drawn", "weak": "fall short", "failed": "are not drawn"}[grade]
    return (
        grade,
        f"The edits {outcome}: {reader} reads them {progress:.0%} of the way to the value asked for.",
    )


def _other_changes(entry: Entry) -> Iterator[Finding]:
    if (change := entry["side_effects"]) is not None:
        size = "as much as" if change >= 1 else f"{change:.0%} as much as"
        reason = (
            f"The edits change {entry['most_disturbed']}, which should stay, {size} a random value would."
        )
        yield SIDE_EFFECTS.grade(change), reason
    if (spill := entry["spill"]) is not None:
        yield SPILL.grade(spill), f"{spill:.0%} of the change falls on pixels that it does not touch."
    if entry["rows"] < FEWEST_ROWS:
        yield "weak", f"Only {entry['rows']} held-out rows were edited, which is too few to tell."


def _identity(entry: Entry, variable: Variable) -> Iterator[Finding]:
    identity, best = entry["identity"], max(figures["identity"] or 0 for figures in _trivial(entry).values())
    if identity is not None and best > TELLING:
        limits = IDENTITY_ACROSS_CATEGORIES if variable.categories and not entry["truth"] else IDENTITY
        figure = f"identity is {identity:.2f}, and {best:.2f} for a trivial editor"
        yield limits.grade(identity / best), f"The edits lose who or what was shown: {figure}."


def _realism(entry: Entry, is_predictable: bool) -> Iterator[Finding]:
    realism, baselines = entry["realism"], entry["baselines"]
    # Parting a variable from those that predict it gives labels whose usual detail is not known.
    level = (
        baselines["truth"]["realism"]
        if entry["truth"]
        else baselines["unchanged"]["realism"]
        if is_predictable
        else 1
    )
    if realism is not None and level > TELLING:
        reason = f"The edits are blurred or noisy: {realism:.0%} of them have the detail of real pictures."
        yield REALISM.grade(realism / level), reason


def _rivals(entry: Entry) -> Iterator[Finding]:
    error, identity = entry["error"], entry["identity"] or 0
    for figures in _trivial(entry).values():
        if error is not None and figures["error"] < 0.9 * error and (figures["identity"] or 0) >= identity:
            yield "weak", f"A trivial editor has a smaller error: {figures['error']:.2f} against {error:.2f}."


def _trivial(entry: Entry) -> dict[str, Entry]:
    return {name: figures for name, figures in entry["baselines"].items() if name != "truth"}
