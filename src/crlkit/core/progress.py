"""Messages and progress bars. All go to standard error, which leaves standard output for results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_has_bar = ContextVar("has_bar", default=False)


def say(message: str) -> None:
    console.print(message)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence messages and bars, for work that is one part of a larger job."""
    before, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = before


@contextmanager
def progress(title: str, total: int, completed: int = 0) -> Iterator[Callable[..., None]]:
    """A bar with the time left. Yields `advance(count=1, total=None)`; a log gets a line per quarter.

    Only the outermost bar shows.
    """
    if _has_bar.get():
        yield lambda count=1, total=None: None
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    drawn = console.is_terminal and not console.quiet
    bar = Progress(*columns, TimeRemainingColumn(), console=console, transient=True, disable=not drawn)
    bar.add_task(title, total=total, completed=completed)
    task = bar.tasks[0]

    def advance(count: int = 1, total: int | None = None) -> None:
        quarter = task.percentage // 25
        bar.update(task.id, advance=count, total=total)
        if not drawn and task.percentage // 25 > quarter and (task.time_remaining or 0) > 3:
            say(f"{title}: {task.completed:,.0f} of {task.total:,.0f}, {task.time_remaining:.0f} s left")

    token = _has_bar.set(True)
    try:
        with bar:
            yield advance
    finally:
        _has_bar.reset(token)
