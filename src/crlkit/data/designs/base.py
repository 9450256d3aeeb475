"""A design says how a scene is sampled: which rows share noise, and which are intervened on."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from crlkit.core.discovery import Registry
from crlkit.core.errors import CrlkitError
from crlkit.core.settings import Settings
from crlkit.data.dataset import INDEX_COLUMNS
from crlkit.scenes.base import Scene
from crlkit.scm.model import SCM, Array, Intervention, Values

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Draw:
    """All that decides the values of some rows. It is stored, so any row can be drawn again."""

    index: dict[str, Integers]
    """`instance`, and whichever of `view`, `time`, `environment` and `pair` apply."""
    noise: Values
    interventions: dict[str, Intervention] = field(default_factory=dict)

    @property
    def view(self) -> Integers:
        return self.index.get("view", np.zeros_like(self.index["instance"]))

    def columns(self, scm: SCM) -> dict[str, NDArray[Any]]:
        """The form in a dataset's table."""
        rows = len(self.view)
        columns: dict[str, NDArray[Any]] = dict(self.index)
        if self.interventions:
            columns |= {f"target/{variable.name}": np.zeros(rows, bool) for variable in scm.variables}
        for name, change in self.interventions.items():
            changed = ~np.isnan(change.value) | (change.shift != 0) | (change.noise_scale != 1)
            columns[f"target/{name}"] = np.broadcast_to(changed, rows)
            columns |= {
                f"{part}/{name}": np.broadcast_to(value, rows) for part, value in vars(change).items()
            }
        return columns | {f"noise/{name}": noise for name, noise in self.noise.items()}

    @classmethod
    def from_table(cls, table: pd.DataFrame, scm: SCM) -> Self:
        return cls(
            {name: table[name].to_numpy() for name in INDEX_COLUMNS[2:] if name in table},
            {name: table[f"noise/{name}"].to_numpy() for name in scm.mechanisms},
            {
                name: Intervention(
                    *(table[f"{part.name}/{name}"].to_numpy() for part in fields(Intervention))
                )
                for name in scm.mechanisms
                if f"value/{name}" in table
            },
        )


class Design(Settings):
    """Its fields are `--set` keys, beside the scene's."""

    name: ClassVar[str]

    @abstractmethod
    def draw(self, scene: Scene, scm: SCM, rng: np.random.Generator, samples: int) -> Draw:
        """About `samples` rows, as whole instances."""

    def evaluate(self, scene: Scene, scm: SCM, draw: Draw) -> Values:
        """Every variable's value in every row. A design whose rows depend on each other overrides this."""
        return scm.evaluate(draw.noise, draw.interventions)


class OneCameraDesign(Design):
    """A design that sees each instance from one camera."""

    view: NonNegativeInt | Literal["random"] = 0
    """The camera, counted from 0, or "random" for a random one per instance."""

    def index(self, scene: Scene, rng: np.random.Generator, instance: Integers) -> dict[str, Integers]:
        if self.view == "random":
            return {
                "instance": instance,
                "view": rng.integers(scene.views, size=instance.max() + 1)[instance],
            }
        if self.view >= scene.views:
            raise CrlkitError(f"There is no view {self.view}. This scene's last is {scene.views - 1}.")
        return {"instance": instance} | ({"view": np.full_like(instance, self.view)} if self.view else {})


def chosen_targets(scm: SCM, names: tuple[str, ...]) -> tuple[str, ...]:
    """The variables that a design may intervene on: the named ones, or else all."""
    return tuple(scm.mechanism(name).variable.name for name in dict.fromkeys(names or scm.graph.names))


def take(values: Mapping[str, Array], rows: Any) -> Values:
    return {name: column[rows] for name, column in values.items()}


DESIGNS = Registry("design", "crlkit.data.designs", Design)  # type: ignore[type-abstract]
