"""Results as tables of plain text, with the notes that a reader needs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from crlkit.bench.cells import spelled, with_point
from crlkit.bench.columns import INITIALS, TRIVIAL_EDITORS, Column
from crlkit.bench.references import REFERENCES
from crlkit.bench.results import AVERAGE, Line, Results
from crlkit.evaluation.sequences import has_both_kinds
from crlkit.metrics.results import shown
from crlkit.scenes.base import SCENES, Scene

QUICK = "These are --quick runs, too small and too short to compare methods by."


@dataclass
class Table:
    title: str
    heading: list[str]
    rows: list[list[str]]
    words: int
    """How many columns, from the left, hold words."""
    notes: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    best: set[tuple[int, int]] = field(default_factory=set)
    """The row and the column of each best score."""


def score_tables(results: Results, spread: bool = True, average: bool = False) -> list[Table]:
    """One for each data entry, with the mean and the standard deviation over the seeds."""
    groups: dict[str, list[Line]] = {}
    for line in results.lines(average):
        groups.setdefault(line.data, []).append(line)
    return [_score_table(results, name, lines, spread) for name, lines in groups.items()]


def seed_table(results: Results) -> Table:
    seeds, names = results.layout.seeds, titles(results)
    rows = [
        [with_point(line.data, line.point), line.row, line.design, names[column]]
        + [shown(line.statistics(column)[figure]) for figure in ("mean", "median", "deviation")]
        + [shown(line.values[column].get(seed)) for seed in seeds]
        for line in results.lines()
        for column in results.columns
        if line.values[column]
    ]
    heading = ["Data", "Method", "Design", "Score", "Mean", "Median", "Deviation"]
    return Table("Every seed", heading + [f"Seed {seed}" for seed in seeds], rows, 4)


def titles(results: Results) -> dict[Column, str]:
    """Those of the columns that some row has a score for. Columns of one score say how they differ."""
    taken = {key for o in results.outcomes for key, value in o.record.values.items() if value is not None}
    columns = [column for column in results.columns if column.key in taken] or results.columns
    names = [column.title for column in columns]
    return {
        column: name if names.count(name) == 1 else f"{name} ({column.protocol}, {column.split})"
        for column, name in zip(columns, names, strict=True)
    }


def cautions(results: Results) -> list[str]:
    """What a reader must know before comparing the rows."""
    statuses = [outcome.status(results.columns) for outcome in results.outcomes]
    counts = {"failed": statuses.count("failed"), "have not been run": statuses.count("not run")}
    missing = [f"{count:,} of the {len(statuses):,} runs {what}." for what, count in counts.items() if count]
    return [QUICK] * results.layout.quick + missing


def general_notes(results: Results, spread: bool = True) -> list[str]:
    layout, grid, names = results.layout, results.layout.grid, titles(results)
    notes = [QUICK] * layout.quick
    if len(layout.seeds) > 1:
        seeds = ", ".join(map(str, layout.seeds))
        notes.append(f"Mean{' ± standard deviation' * spread} over the seeds {seeds}.")
    ways: dict[str, list[str]] = {}
    for column, name in names.items():
        ways.setdefault(column.conditions, []).append(name)
    notes += [f"Scored {conditions}: {'; '.join(scores)}." for conditions, scores in ways.items()]
    if initials := {INITIALS[column.score]: column.score[4:] for column in names if column.score in INITIALS}:
        notes.append(f"{', '.join(f'{initial} is {word}' for initial, word in initials.items())}.")
    if lower := [name for column, name in names.items() if not column.definition.higher_is_better]:
        notes.append(f"Lower is better for: {'; '.join(lower)}.")
    if any(column.definition.taken_from == "counterfactuals" for column in names):
        notes.append(
            "Counterfactual scores apply to methods that can intervene. Their error is measured against the "
            "simulator, or real pairs: 0 is exact, and 1 is what changing nothing scores."
        )
    if any(line.is_reference and line.row in TRIVIAL_EDITORS.values() for line in results.lines()):
        notes.append(
            "The mean picture is that of the training rows with the new labels. The shifted input adds the "
            "difference of two such means to the input."
        )
    if meanings := [REFERENCES[name].meaning for name in grid.references]:
        notes.append(" ".join(meanings))
    designs = {outcome.cell.source.design for outcome in results.outcomes}
    notes += [
        f"Design {name}: {spelled(values)}." for name, values in grid.designs.items() if name in designs
    ]
    notes += [f"{name}: {values['note']}" for name, values in grid.methods.items() if values.get("note")]
    if any(entry.published for entry in layout.data.values()):
        notes.append(f"† From {grid.published.source}. {grid.published.note}".strip())
        published = grid.published.protocol, grid.published.split
        for score in grid.published.scores:
            ours = [column for column in names if column.score == score]
            if ours and all((column.protocol, column.split) != published for column in ours):
                theirs = Column(score=score, protocol=published[0], split=published[1])
                notes.append(
                    f"† The published {theirs.title} was scored {theirs.conditions} and ours was not, so "
                    "they are not comparable."
                )
    return [" ".join(note.split()) for note in notes + grid.notes]


def _score_table(results: Results, name: str, lines: list[Line], spread: bool) -> Table:
    names, scores = titles(results), results.layout.grid.published.scores
    words = {key: [str(line.point[key]) for line in lines] for key in lines[0].point}
    words |= {"Method": [line.row for line in lines], "Supervision": [line.supervision for line in lines]}
    if {design for line in lines for design in line.design.split("; ")} - {"iid", "as given"}:
        words["Design"] = [line.design for line in lines]
    figures = {"Codes": [line.codes for line in lines]} if name != AVERAGE else {}
    figures |= {title: [_figure(line, column, spread) for line in lines] for column, title in names.items()}
    first = len(words) + len(figures) - len(names)
    best = {(row, first + place) for place, column in enumerate(names) for row in _best(lines, column)}
    if any(line.published for line in lines):
        title = f"Published {' / '.join(Column(score=score).title for score in scores)} †"
        figures[title] = [" / ".join(f"{value:.3f}" for value in line.published.values()) for line in lines]
    rows = [list(row) for row in zip(*words.values(), *figures.values(), strict=True)]
    notes = [] if name == AVERAGE else _data_notes(results, name) + _run_notes(results, name)
    return Table(_title(results, name), [*words, *figures], rows, len(words), notes, lines, best)


def _best(lines: list[Line], column: Column) -> Iterator[int]:
    """On each dataset, the methods whose mean is best as shown. References and unfinished rows stay out."""
    sign, means = 1 if column.definition.higher_is_better else -1, defaultdict[Any, dict[int, float]](dict)
    for row, line in enumerate(lines):
        if not line.is_reference and len(values := line.values[column]) == len(line.statuses):
            means[line.dataset][row] = sign * round(fmean(values.values()), 3)
    for rivals in means.values():
        if min(rivals.values()) < (best := max(rivals.values())):
            yield from (row for row, mean in rivals.items() if mean == best)


def _figure(line: Line, column: Column, spread: bool) -> str:
    figures, done, runs = line.statistics(column), len(line.values[column]), len(line.statuses)
    if not done:
        return "–" if line.status == "done" else line.status
    deviation = f" ± {shown(figures['deviation'])}" if spread and done > 1 else ""
    return shown(figures["mean"]) + deviation + (f" ({done} of {runs})" if done < runs else "")


def _scene(results: Results, name: str) -> str | None:
    source = results.layout.data[name].source
    kind = type(source) if isinstance(source, Scene) else source
    if isinstance(kind, type):
        return SCENES.reference(kind)
    # A folder that `generate` wrote is simulated too. Public files may name a scene, but hold no noise.
    data = results.datasets.get(name)
    if data and data.description.scene and data.table.columns.str.startswith("noise/").any():
        return str(data.description.scene["reference"])
    return None


def _title(results: Results, name: str) -> str:
    if name == AVERAGE:
        return name
    scene = _scene(results, name)
    return name if scene is None else f"{name} (simulated{'' if scene == name else f': {scene}'})"


def _data_notes(results: Results, name: str) -> list[str]:
    entry, scene = results.layout.data[name], _scene(results, name)
    notes = [" ".join(entry.note.split())] * bool(entry.note)
    plain = [c for c in results.columns if (c.variables, c.protocol) == ("all", "default")]
    whole = [column for column in plain if column.definition.taken_from == "codes"]
    if whole and name in results.datasets and has_both_kinds(results.datasets[name]):
        notes.append(f"On these clips, {', '.join(c.title for c in whole)} cover the per-frame variables.")
    if entry.published and scene:
        notes.append(
            f"† The data differs: our figures are on crlkit's simulated scene {scene}, and are not results "
            "on the data of the published figures."
        )
    return notes


def _run_notes(results: Results, name: str) -> list[str]:
    own = [outcome for outcome in results.outcomes if outcome.cell.source.name == name]
    notes = [f"{outcome.cell.row}: {note}" for outcome in own for note in outcome.record.notes]
    notes += [f"{o.cell.row} is unsupported. {o.record.unsupported}" for o in own if o.record.unsupported]
    failures: dict[str, list[str]] = {}
    for outcome in (outcome for outcome in own if outcome.status(results.columns) == "failed"):
        failures.setdefault(outcome.record.error, []).append(str(outcome.cell))
    return [*dict.fromkeys(notes), *(f"Failed: {'; '.join(c)}. {error}" for error, c in failures.items())]
