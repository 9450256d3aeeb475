from pathlib import Path

from crlkit.cli.shared import DataFlags, DeviceFlag, PluginFlag, given, open_run
from crlkit.core.files import claiming
from crlkit.core.progress import say
from crlkit.runs.outputs import codes_table
from crlkit.tables.files import write_table


def command(
    run: Path,
    data: str,
    /,
    *,
    out: Path,
    split: str = "all",
    device: DeviceFlag = "auto",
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
    loaded = open_run(run, plugin, device)
    dataset = loaded.load_data(data, **given(options))
    with claiming("encode", [out], [data, dataset.description.options.get("labels")]):
        table = codes_table(loaded, dataset, split)
        write_table(table, out)
    say(f"Wrote {len(table):,} rows to {out}")
