from pathlib import Path

from crlkit.cli.shared import DeviceFlag, DirectFlag, DoFlag, PluginFlag, open_run
from crlkit.core.progress import say
from crlkit.runs.outputs import write_samples


def command(
    run: Path,
    /,
    *,
    out: Path,
    samples: int = 100,
    do: DoFlag = (),
    direct: DirectFlag = (),
    seed: int = 0,
    device: DeviceFlag = "auto",
    plugin: PluginFlag = (),
) -> None:
    """Draw new labelled pictures from a trained model.

    Parameters
    ----------
    run
        A run folder.
    out
        A new folder for the pictures and labels.csv, which crlkit reads as data.
    samples
        How many to draw.
    """
    write_samples(open_run(run, plugin, device, direct), out, samples, do, seed)
    say(f"{out} holds {samples:,} samples")
