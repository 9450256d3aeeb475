"""Results as tables of plain text, with the notes that a reader needs."""

from dataclasses import dataclass, field

from crlkit.bench.cells import spelled, with_point
from crlkit.bench.columns import COUNTERFACTUALS, INITIALS, Column
from crlkit.bench.references import REFERENCES
from crlkit.bench.results import AVERAGE, Line, Results
from crlkit.evaluation.sequences import has_both_kinds
from crlkit.metrics.results import shown
from crlkit.scenes.base import SCENES, Scene


@dataclass
class Table:
    title: str
    heading: list[str]
    rows: list[list[str]]
    words: int
    """How many columns, from the left, hold words."""
    notes: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)


def score_tables(results: Results, spread: bool = True) -> list[Table]:
    """One for each data entry, with the mean and the standard deviation over the seeds."""
    groups: dict[str, list[Line]] = {}
    for line in results.lines():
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


def general_notes(results: Results, spread: bool = True) -> list[str]:
    layout, grid, names = results.layout, results.layout.grid, titles(results)
    notes = ["These are --quick runs, too small and too short to compare methods by."] * layout.quick
    if len(layout.seeds) > 1:
        seeds = ", ".join(map(str, layout.seeds))
        notes.append(f"Mean{' ± standard deviation' * spread} over the seeds {seeds}.")
    ways: dict[str, list[str]] = {}
    for column, name in names.items():
        ways.setdefault(column.conditions, []).append(name)
    notes += [f"Scored {conditions}: {'; '.join(scores)}." for conditions, scores in ways.items()]
    if initials := {INITIALS[column.score]: column.score[4:] for column in names if column.score in INITIALS}:
        notes.append(f"{', '.join(f'{initial} is {word}' for initial, word in initials.items())}.")
    if any(column.score in COUNTERFACTUALS for column in names):
        notes.append(
            "Counterfactual scores apply to methods that can intervene, and lower is better. Their error is "
            "measured against the simulator: 0 is exact, and 1 is what changing nothing scores."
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
    if any(line.published for line in lines):
        title = f"Published {' / '.join(Column(score=score).title for score in scores)} †"
        figures[title] = [" / ".join(f"{value:.3f}" for value in line.published.values()) for line in lines]
    rows = [list(row) for row in zip(*words.values(), *figures.values(), strict=True)]
    notes = [] if name == AVERAGE else _data_notes(results, name) + _run_notes(results, name)
    return Table(_title(results, name), [*words, *figures], rows, len(words), notes, lines)


def _figure(line: Line, column: Column, spread: bool) -> str:
    figures, done, runs = line.statistics(column), len(line.values[column]), len(line.statuses)
    if not done:
        return "failed" if "failed" in line.statuses else "not run" if "not run" in line.statuses else "–"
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
    notes = [entry.note] * bool(entry.note)
    whole = [c for c in results.columns if c.metric and (c.variables, c.protocol) == ("all", "default")]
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
    failures: dict[str, list[str]] = {}
    for outcome in (outcome for outcome in own if outcome.status(results.columns) == "failed"):
        failures.setdefault(outcome.record.error, []).append(str(outcome.cell))
    return [*dict.fromkeys(notes), *(f"Failed: {'; '.join(c)}. {error}" for error, c in failures.items())]
