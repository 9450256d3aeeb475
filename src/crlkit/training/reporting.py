"""Pass each check of a run on to the user's loggers and callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning_fabric.loggers import TensorBoardLogger
from lightning_fabric.utilities import rank_zero

from crlkit.core.errors import CrlkitError, import_extra
from crlkit.training.schedule import Record

OnCheck = Callable[[Record], None]


@contextmanager
def reporting(loggers: Any, callback: OnCheck | None, tensorboard: Path | None) -> Iterator[OnCheck]:
    """`loggers` is none, one or several of those that Fabric takes."""
    loggers = list(loggers) if isinstance(loggers, list | tuple) else [] if loggers is None else [loggers]
    if not all(hasattr(logger, "log_metrics") for logger in loggers) or not callable(callback or print):
        raise CrlkitError("loggers= takes Lightning Fabric loggers, and callback= a function of one record.")
    if tensorboard:
        import_extra("tensorboard", "tensorboard")
        loggers.append(TensorBoardLogger(tensorboard.expanduser(), name="", version=""))

    def on_check(record: Record) -> None:
        terms = {name: value for name, value in record.items() if name not in ("step", "stage")}
        for logger in loggers:
            logger.log_metrics(dict(terms), int(record["step"]))
        if callback:
            callback(dict(record))

    # Fabric takes its rank from SLURM's variables, and loggers are silent on any rank but 0.
    only: Any = rank_zero.rank_zero_only
    status, rank, only.rank = "failed", only.rank, 0
    try:
        yield on_check
        status = "success"
    finally:
        for logger in loggers:
            logger.finalize(status)
        only.rank = rank
