"""Whether a folder may hold a run, and where that run is trained."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crlkit.core.errors import CrlkitError
from crlkit.core.files import check_folder, is_description, replacing_folder, write_json
from crlkit.core.progress import say
from crlkit.methods.base import METHODS
from crlkit.runs.specification import CHECKPOINT, RUN_FILES, SCORES, SPECIFICATION, WEIGHTS, Specification
from crlkit.training.planning import training_source


@contextmanager
def workplace(folder: Path, wanted: Specification, *, force: bool) -> Iterator[Path]:
    """Yield the folder to train in, which has its `run.json`. Hold the lock.

    A forced run is trained beside the one that it replaces, and takes its place when the block has ended.
    """
    if not is_description(folder / SPECIFICATION, "method"):
        check_folder(folder, RUN_FILES, force=force)
    # A run that failed before its first checkpoint has nothing to lose.
    has_work = any((folder / name).exists() for name in (CHECKPOINT, WEIGHTS, SCORES))
    if not has_work:
        _start(folder, wanted)
    elif force and ((folder / WEIGHTS).exists() or not _holds(folder, wanted)):
        with replacing_folder(folder, RUN_FILES) as beside:
            if not _holds(beside, wanted):
                _start(beside, wanted)
            yield beside
        return
    elif differing := _differences(folder, wanted):
        raise CrlkitError(
            f"{folder} holds a run that differs in: {', '.join(differing[:4])}. "
            "Use another --out, or add --force to replace it."
        )
    yield folder


def _start(folder: Path, specification: Specification) -> None:
    for name in RUN_FILES:
        (folder / name).unlink(missing_ok=True)
    write_json(folder / SPECIFICATION, specification.model_dump(mode="json"))


def _holds(folder: Path, wanted: Specification) -> bool:
    with suppress(CrlkitError):
        return not _differences(folder, wanted)
    return False


def _differences(folder: Path, wanted: Specification) -> list[str]:
    before, now = _as_of_today(Specification.read(folder), wanted).identity(), wanted.identity()
    return [key for key in now if before.get(key) != now[key]]


def _as_of_today(stored: Specification, wanted: Specification) -> Specification:
    """An upgrade of crlkit does not turn a run of one of its own methods into another run."""
    release, method = stored.versions["crlkit"], METHODS.find(stored.method)
    if release == wanted.versions["crlkit"] or not method or not method.__module__.startswith("crlkit."):
        return stored
    say(f"The run in this folder is from crlkit {release}.")
    # What follows the source's hash is that of the backbone, which must still agree.
    source = training_source(method)
    settings = method.Settings.parse(stored.settings).model_dump(mode="json")
    return stored.model_copy(
        update={"method_source": source + stored.method_source[len(source) :], "settings": settings}
    )
