"""The options of every command that takes DATA."""

from os import PathLike, fspath
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from crlkit.core.graph import Graph
from crlkit.core.settings import Names, Settings


def _as_text(value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    return str(value) if isinstance(value, Graph) else value


Text = Annotated[str | None, BeforeValidator(_as_text)]


class DataOptions(Settings):
    like: str | None = None
    """Borrow this scene's variable names and graph."""
    variables: Names | None = None
    """Name or choose the label columns: a,b,c."""
    graph: Text = None
    """The causal graph, as "a->b, a->c" or a file of such edges. `learn` estimates it."""
    labels: Text = None
    """A table of labels with a column of file names."""
    size: int | None = Field(None, ge=4, le=1024)
    """The longer side of the pictures, in pixels. By default files keep their size, up to 128."""
    samples: int | None = Field(None, ge=1)
    """Use about this many rows, drawn as whole instances."""
    groups: str | None = None
    """The column whose rows stay on one side of a split. By default a subject's column; `file` for none."""
    categorical: Names = ()
    """Variables whose values are categories."""
    circular: Names = ()
    """Variables that wrap around, each as NAME or NAME:PERIOD."""
    pad: bool = False
    """Keep one scale for pictures of different sizes, and pad them with black. By default each is scaled."""
    black: float | None = None
    """The value that is black in 16-bit and floating-point pictures. By default it follows the data."""
    white: float | None = None
    """The value that is white in 16-bit and floating-point pictures. By default it follows the data."""
    stride: int | None = Field(None, ge=1)
    """Keep every Nth frame of a clip."""
    length: int | None = Field(None, ge=2)
    """The most frames to keep of a clip. One long recording is cut into clips of this length."""
    spread: bool = False
    """Where a clip is too short for --length frames --stride apart, spread them evenly over all of it."""
    subset: str | None = None
    """A part of a public data set: a CausalVerse scene, a Chambers experiment, a hub configuration."""

    @model_validator(mode="after")
    def _spread_needs_a_clip(self) -> Self:
        if self.spread and not (self.stride and self.length):
            raise ValueError("--spread needs --stride and --length")
        return self
