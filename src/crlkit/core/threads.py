"""How many CPU threads the numerical libraries use. Their number decides how sums are rounded."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from joblib import cpu_count
from threadpoolctl import threadpool_limits

LIMIT = "OMP_NUM_THREADS"


def available_threads() -> int:
    """The limit that is in force, or else every core that this process may use."""
    limit = os.environ.get(LIMIT, "")
    return max(int(limit), 1) if limit.isdigit() else int(cpu_count())


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """The same number in PyTorch, if it is loaded, in BLAS and OpenMP, and in `available_threads`."""
    with ExitStack() as undo:
        if (before := os.environ.get(LIMIT)) is None:
            undo.callback(os.environ.pop, LIMIT, None)
        else:
            undo.callback(os.environ.update, {LIMIT: before})
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        os.environ[LIMIT] = str(count)
        with threadpool_limits(count):
            yield


def thread_environment(count: int) -> dict[str, str]:
    """The variables that give a new process this many threads in each library. LP is Mesa's renderer."""
    return {f"{library}_NUM_THREADS": str(count) for library in ("OMP", "MKL", "OPENBLAS", "LP")}
