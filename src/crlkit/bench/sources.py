"""One dataset of a grid, as a recipe that any worker can follow."""

from dataclasses import dataclass, field
from typing import Any

from crlkit.core.files import digest
from crlkit.core.progress import quiet
from crlkit.data.dataset import Dataset
from crlkit.data.loading import load_data
from crlkit.data.simulation.generation import generate

GENERATED_OPTIONS = ("samples", "size")


@dataclass(frozen=True)
class DataSource:
    name: str
    """Of its entry in the grid."""
    origin: Any
    """A scene, or what `load_data` takes."""
    options: dict[str, Any]
    recipe: dict[str, Any] | None = None
    """The keywords of `generate`, for a scene."""
    design: str = "as given"
    point: dict[str, Any] = field(default_factory=dict)
    """Its place in the entry's sweep."""

    @property
    def key(self) -> str:
        """Equal for equal recipes within one grid."""
        origin = self.origin if isinstance(self.origin, str | type) else self.name
        return digest(origin, self.options, self.recipe)

    def load(self) -> Dataset:
        if self.recipe is None:
            return load_data(self.origin, **self.options)
        options = dict(self.options)
        sizes = {key: options.pop(key) for key in GENERATED_OPTIONS if key in options}
        data = generate(self.origin, **sizes | self.recipe)
        with quiet():
            return load_data(data, **options)


def data_identity(data: Dataset) -> str:
    """The content, with the kinds of the variables and the graph, which options can change."""
    return digest(data.description.fingerprint, data.variables, str(data.graph))
