from pathlib import Path

from crlkit.cli.shared import DataFlags, DeviceFlag, PluginFlag, given, open_run, output


def command(
    run: Path,
    data: str,
    /,
    *,
    device: DeviceFlag = "auto",
    plugin: PluginFlag = (),
    options: DataFlags = None,
) -> None:
    """Give the codes of a run without labels the names and units of variables.

    Parameters
    ----------
    run
        A run folder. It keeps the names, in place of any earlier ones.
    data
        About 20 labelled pictures: a folder with its table, or anything else that `train` takes.
    """
    loaded = open_run(run, plugin, device)
    output.print(str(loaded.name_codes(data, **given(options))))
