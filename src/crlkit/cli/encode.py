from pathlib import Path

from crlkit.cli.shared import DataFlags, PluginFlag, given, load_plugins
from crlkit.core.files import claiming
from crlkit.core.progress import say
from crlkit.evaluation.encoders import codes_table
from crlkit.runs.run import load_run
from crlkit.tables.files import write_table


def command(
    run: Path,
    data: str,
    /,
    *,
    out: Path,
    split: str = "all",
    plugin: PluginFlag = (),
    options: DataFlags = None,
) -> None:
    """Write the codes of every observation as a table.

    Parameters
    ----------
    run
        A run folder.
    data
        A scene's name, a path, or hf:// and a hub data set. Labels are not needed.
    out
        The table to write.
    split
        train, validation, test or all.
    """
    load_plugins(plugin)
    loaded = load_run(run)
    dataset = loaded.load_data(data, **given(options))
    with claiming("encode", [out], [data, dataset.description.options.get("labels")]):
        table = codes_table(loaded, dataset.split(split))
        write_table(table, out)
    say(f"Wrote {len(table):,} rows to {out}")
