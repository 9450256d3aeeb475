from pathlib import Path

import pandas as pd
from rich.table import Table

from crlkit.cli.shared import DoFlag, PluginFlag, load_plugins, output
from crlkit.core.errors import CrlkitError
from crlkit.core.files import claiming
from crlkit.core.progress import progress, say
from crlkit.data.media.images import SUFFIXES, find_images
from crlkit.runs.inference import row_slices
from crlkit.runs.outputs import write_picture
from crlkit.runs.run import load_run, read_given
from crlkit.tables.files import write_table

SHOWN_FILES = 5


def command(
    run: Path,
    image_or_folder: Path,
    /,
    *,
    do: DoFlag,
    out: Path,
    table: Path | None = None,
    traversal: bool = False,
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
    table
        Also save each variable before and after.
    traversal
        Change the named variables only, and not their effects.
    """
    load_plugins(plugin)
    loaded, wanted = load_run(run), do
    editor = loaded.editor
    names, sources, targets = _paths(image_or_folder, out)
    with claiming("intervene", [*targets, table], sources):
        before, after = [], []
        with progress("Drawing", len(sources)) as advance:
            for part in row_slices(len(sources), loaded.shape):
                data = read_given(loaded.specification, sources[part]).data
                codes = editor.encode(data)
                values = editor.requested(wanted, codes)
                if not part.start:
                    editor.flag_extrapolation(values)
                changed = editor.intervene(codes, values, not traversal)
                before.append(editor.labels(codes))
                after.append(editor.labels(changed))
                for picture, target in zip(editor.redraw(data, codes, changed), targets[part], strict=True):
                    write_picture(picture, target)
                advance(len(data))
        readings = {
            "before": pd.concat(before, ignore_index=True),
            "after": pd.concat(after, ignore_index=True),
        }
        _show(names, **readings)
        if table:
            columns = {
                f"{name} {when}": frame[name] for name in before[0] for when, frame in readings.items()
            }
            write_table(pd.DataFrame({"file": names} | columns), table)
    say(f"Wrote {len(targets):,} {'traversal' if traversal else 'counterfactual'}(s) to {out}")


def _paths(source: Path, out: Path) -> tuple[list[str], list[Path], list[Path]]:
    """The name, place and destination of each picture."""
    if not source.is_dir():
        return [source.name], [source], [out if out.suffix.lower() in SUFFIXES else _inside(out, source.name)]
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
            lines.add_row(variable, *(cell if isinstance(cell, str) else f"{cell:.5g}" for cell in cells))
        output.print(name, lines)
    if len(names) > SHOWN_FILES:
        output.print(f"... and {len(names) - SHOWN_FILES:,} more, which --table saves.")
