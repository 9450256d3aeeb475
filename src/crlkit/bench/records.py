"""What a grid's folder keeps about each cell."""

import traceback
from dataclasses import dataclass, field, replace
from typing import Any

from crlkit.bench.columns import Column
from crlkit.core.errors import CrlkitError, UnsupportedData

FORMAT = 1
RECORDS, RUNS = "scores", "runs"


@dataclass
class Record:
    """What is known about a cell. It is stored in `scores/`."""

    format: int = FORMAT
    values: dict[str, float | None] = field(default_factory=dict)
    """By `Column.key`. None is a score that does not apply."""
    chance: dict[str, float | None] = field(default_factory=dict)
    counterfactuals: dict[str, Any] = field(default_factory=dict)
    """The figures of each variable, by split."""
    supervision: str = ""
    codes: int | None = None
    seconds: float | None = None
    """Of training or fitting, in the call that finished it."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the table must know."""
    warnings: list[str] = field(default_factory=list)
    unsupported: str = ""
    """Why the data cannot support the method. Unlike an error, it is final."""
    error: str = ""
    traceback: str = ""

    def lacks(self, columns: list[Column], context: bool) -> list[Column]:
        known = self.chance if context else self.values
        return [] if self.unsupported else [column for column in columns if column.key not in known]

    def failed(self, error: BaseException) -> "Record":
        if isinstance(error, UnsupportedData):
            return replace(self, unsupported=str(error))
        if isinstance(error, CrlkitError):
            return replace(self, error=str(error), traceback="")
        trace = "".join(traceback.format_exception(error))
        return replace(self, error=f"{type(error).__name__}: {error}", traceback=trace)
