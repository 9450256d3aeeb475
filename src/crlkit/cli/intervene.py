from pathlib import Path

import numpy as np
import pandas as pd
from rich.table import Table

from crlkit.cli.shared import DeviceFlag, DirectFlag, DoFlag, PluginFlag, open_run, output
from crlkit.core.errors import CrlkitError
from crlkit.core.files import claiming
from crlkit.core.interventions import parse_do
from crlkit.core.progress import progress, say
from crlkit.core.variables import Variable
from crlkit.data.media.formats import SUFFIXES
from crlkit.data.media.images import find_images
from crlkit.runs.cautions import warn, warn_of_unfamiliar
from crlkit.runs.editing import Values
from crlkit.runs.inference import drawing_slices, label_table
from crlkit.runs.known_labels import known_values
from crlkit.runs.observations import read_input
from crlkit.runs.run import Run
from crlkit.tables.files import write_table

SHOWN_FILES = 5


def command(
    run: Path,
    image_or_folder: Path,
    /,
    *,
    do: DoFlag,
    out: Path,
    labels: tuple[str, ...] = (),
    table: Path | None = None,
    traversal: bool = False,
    insist: bool = False,
    direct: DirectFlag = (),
    device: DeviceFlag = "auto",
    plugin: PluginFlag = (),
) -> None:
    """Draw what pictures would have looked like under an intervention.

    Parameters
    ----------
    run
        A run folder.
    image_or_folder
        A picture, or a folder of them.
    out
        The picture to write, or a folder that gets one for each input under the same name.
    labels
        Known values, used in place of the model's readings: a table with a `file` column, or NAME=VALUE.
    table
        Also save each variable before and after.
    traversal
        Change the named variables only, and not their effects.
    insist
        Draw an edit even if it failed the run's own test.
    """
    loaded = open_run(run, plugin, device, direct)
    editor, cautions = loaded.editor_for(propagate=not traversal), loaded.cautions
    changed = cautions.check(do, propagate=not traversal)
    names, sources, targets = _paths(image_or_folder, out)
    known = _known(editor.variables, labels, sources)
    with claiming("intervene", [*targets, table], [*sources, *labels]):
        old, new, asked, differences = [], [], [], []
        with progress("Drawing", len(sources)) as advance:
            for part in drawing_slices(len(sources), loaded.shape):
                given = read_input(loaded.specification, sources[part])
                change = editor.change(
                    editor.encode(given.data), do, known[part], cautions.hidden, not traversal
                )
                if not part.start:  # After the values were understood, so that a typo is named first.
                    _repeat_verdicts(loaded, changed, insist)
                edited = editor.redraw(given.data, change.before, change.after)
                for row, target in enumerate(targets[part]):
                    given.save(row, edited[row], target)
                old.append(change.old)
                new.append(change.new)
                asked.append(change.asked)
                differences += cautions.unfamiliar(given.data)
                advance(len(edited))
        before, after = (label_table(editor.variables, np.concatenate(values)) for values in (old, new))
        _show(names, before, after)
        warn(cautions.extrapolations(np.concatenate(asked)))
        warn_of_unfamiliar(differences, names)
        if table:
            frames = {"before": before, "after": after}
            columns = {f"{name} {when}": frame[name] for name in before for when, frame in frames.items()}
            write_table(pd.DataFrame({"file": names} | columns | {"unfamiliar": differences}), table)
    say(f"Wrote {len(targets):,} {'traversal' if traversal else 'counterfactual'}(s) to {out}")


def _repeat_verdicts(run: Run, names: list[str], insist: bool) -> None:
    if (failed := run.cautions.verdicts_on(names, "failed")) and not insist:
        raise CrlkitError(f"{' '.join(failed)} The run's report shows more. To draw it anyway, add --insist.")
    for sentence in run.cautions.verdicts_on(names, "good", "weak", "failed"):
        say(sentence)


def _known(variables: tuple[Variable, ...], labels: tuple[str, ...], sources: list[Path]) -> Values:
    is_table = len(labels) == 1 and ("=" not in labels[0] or Path(labels[0]).exists())
    given = Path(labels[0]).expanduser() if is_table else parse_do(labels, (v.name for v in variables))
    return known_values(given, variables, len(sources), sources)


def _paths(source: Path, out: Path) -> tuple[list[str], list[Path], list[Path]]:
    """The name, place and destination of each picture."""
    if not source.is_dir():
        return (
            [source.name],
            [source],
            [out if out.name.lower().endswith(SUFFIXES) else _inside(out, source.name)],
        )
    # Results of an earlier call may lie inside the source folder.
    earlier = out.resolve() if source.resolve() in out.resolve().parents else None
    sources = [path for path in find_images(source) if earlier not in path.resolve().parents]
    if not sources:
        raise CrlkitError(f"{source} holds no pictures. Name a folder of {', '.join(SUFFIXES)} files.")
    names = [path.relative_to(source).as_posix() for path in sources]
    return names, sources, [_inside(out, name) for name in names]


def _inside(folder: Path, name: str) -> Path:
    if folder.is_file() or (folder.suffix[1:].isalpha() and not folder.is_dir()):
        raise CrlkitError(f"--out {folder} must be a folder, or for one picture a file such as result.png.")
    return folder / name


def _show(names: list[str], before: pd.DataFrame, after: pd.DataFrame) -> None:
    for row, name in enumerate(names[:SHOWN_FILES]):
        lines = Table("variable", "before", "after", box=None)
        for variable in before:
            cells = (frame[variable][row] for frame in (before, after))
            lines.add_row(variable, *map(_cell, cells))
        output.print(name, lines)
    if len(names) > SHOWN_FILES:
        output.print(f"... and {len(names) - SHOWN_FILES:,} more, which --table saves.")


def _cell(value: str | float) -> str:
    return "unknown" if pd.isna(value) else value if isinstance(value, str) else f"{value:.5g}"
