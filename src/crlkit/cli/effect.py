from pathlib import Path

from rich import box
from rich.table import Table

from crlkit.cli.shared import DirectFlag, JsonFlag, PluginFlag, open_run, output, print_json
from crlkit.core.files import cache_folder, claiming, digest
from crlkit.core.progress import say
from crlkit.structure.curves import Effect, check_plot_name
from crlkit.tables.files import write_table


def command(
    run: Path,
    /,
    *,
    of: str,
    on: str,
    at: tuple[str, ...] = (),
    out: Path | None = None,
    table: Path | None = None,
    direct: DirectFlag = (),
    seed: int = 0,
    as_json: JsonFlag = False,
    plugin: PluginFlag = (),
) -> None:
    """Show how one variable responds to setting another.

    Parameters
    ----------
    run
        A run folder.
    of
        The variable to set.
    on
        The variable whose mean is shown.
    at
        A value to set it to. Repeatable. By default, values across its training range.
    out
        The plot to write, as .png, .svg or .pdf. By default it goes into the cache.
    table
        Also save the table.
    """
    if out:
        check_plot_name(out)
    with claiming("effect", [out, table]):
        effect = open_run(run, plugin, "cpu", direct).effect(of, on, at or None, seed=seed)
        plot = out or cache_folder("effects", f"{digest(effect.to_dict())}.png")
        if table:
            write_table(effect.table, table)
        effect.plot(plot)
    if as_json:
        print_json(effect.to_dict() | {"plot": str(plot)})
    else:
        output.print(effect.caption, _lines(effect))
    say(f"Plot: {plot}")


def _lines(effect: Effect) -> Table:
    has_categories = effect.on.kind == "categorical"
    titles = [effect.on.name, "share"] if has_categories else [f"mean {effect.on.name}"]
    lines = Table(f"{effect.of.name} set to", *titles, "95% interval", "", box=box.SIMPLE_HEAD)
    number = "{:.3f}".format if has_categories else effect.on.show
    for row in effect.table.to_dict("records"):
        lines.add_row(
            row["value"] if effect.of.kind == "categorical" else effect.of.show(row["value"]),
            *([row["category"]] if has_categories else []),
            number(row["mean"]),
            f"{number(row['low'])} to {number(row['high'])}",
            "" if row["supported"] else "not supported by the data",
        )
    return lines
