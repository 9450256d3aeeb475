from pathlib import Path

from crlkit.cli.shared import DoFlag, PluginFlag, load_plugins
from crlkit.core.progress import say
from crlkit.runs.outputs import write_samples
from crlkit.runs.run import load_run


def command(
    run: Path, /, *, out: Path, samples: int = 100, do: DoFlag = (), seed: int = 0, plugin: PluginFlag = ()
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
    load_plugins(plugin)
    write_samples(load_run(run), out, samples, do, seed)
    say(f"Wrote {samples:,} samples to {out}")
