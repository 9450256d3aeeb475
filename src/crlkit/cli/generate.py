"""crlkit generate"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from crlkit.cli.shared import DoFlag
from crlkit.core.errors import CrlkitError
from crlkit.core.progress import say
from crlkit.core.settings import parse_assignments


def command(
    scene: str,
    /,
    *,
    out: Path,
    samples: int | None = None,
    design: str | None = None,
    seed: int = 0,
    settings: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    size: int | None = None,
    do: DoFlag = (),
    renderer: str | None = None,
    export: bool = False,
    workers: int | None = None,
    force: bool = False,
) -> None:
    """Simulate a dataset from a scene. Repeating an interrupted command resumes it.

    Parameters
    ----------
    scene
        A name from "crlkit list scenes", or module:name.
    out
        The dataset folder to write.
    samples
        About this many rows, as whole instances.
    design
        How the scene is sampled: iid, views, environments, pairs or sequences.
    seed
        The same seed gives the same data.
    settings
        A setting of the scene or the design, KEY=VALUE. Repeatable.
    size
        The side of the pictures, in pixels, up to 1024.
    renderer
        For 3D scenes: fast (MuJoCo) or photoreal (Mitsuba).
    export
        Also write PNG files and a CSV table in CausalVerse's folder layout.
    workers
        How many processes render. By default, one per core.
    force
        Replace a different dataset in the folder.
    """
    from crlkit.data.simulation.generation import generate

    flags = {"samples": samples, "design": design, "size": size, "renderer": renderer, "workers": workers}
    flags_with_defaults = {"out": out, "seed": seed, "export": export, "force": force}
    arguments = flags | flags_with_defaults | {"do": do}
    assigned = parse_assignments(settings, "--set")
    if key := min(assigned.keys() & {"scene", *arguments}, default=None):
        raise CrlkitError(f"{key} is not set with --set. Write --{key} instead.")
    data = generate(scene, **arguments, **assigned)  # type: ignore[arg-type]
    shape = "×".join(map(str, data.store.shape[1:]))
    say(f"{data.folder} holds {len(data):,} rows of {shape}. Its graph: {data.graph}")
