"""The options of every command that takes DATA."""

from pydantic import Field

from crlkit.core.settings import Names, Settings


class DataOptions(Settings):
    like: str | None = None
    """Borrow this scene's variable names and graph."""
    variables: Names | None = None
    """Name or choose the label columns: a,b,c."""
    graph: str | None = None
    """The causal graph, as "a->b, a->c" or a file of such edges."""
    labels: str | None = None
    """A table of labels with a column of file names."""
    size: int | None = Field(None, ge=4, le=1024)
    """The longer side of the pictures, in pixels."""
    samples: int | None = Field(None, ge=1)
    """Use about this many rows, drawn as whole instances."""
    groups: str | None = None
    """The column whose rows stay on one side of a split."""
    categorical: Names = ()
    """Variables whose values are categories."""
    circular: Names = ()
    """Variables that wrap around, each as NAME or NAME:PERIOD."""
