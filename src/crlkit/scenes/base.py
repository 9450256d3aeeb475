"""What every scene provides."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from crlkit.core.discovery import Registry
from crlkit.core.settings import Settings
from crlkit.scm.model import SCM, Values


class Scene(Settings):
    """A frozen configuration giving an SCM and a renderer. Its fields are the `--set` keys."""

    name: ClassVar[str]
    views: ClassVar[int] = 1

    @abstractmethod
    def scm(self) -> SCM: ...

    @abstractmethod
    def render(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        """One observation per row: uint8 (rows, height, width, channels) or float32 (rows, features)."""


SCENES = Registry("scene", "crlkit.scenes", Scene)  # type: ignore[type-abstract]
