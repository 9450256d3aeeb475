"""The base class of 3D scenes."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from crlkit.core.variables import Variable
from crlkit.scenes.base import Scene
from crlkit.scenes.solid.nuisance import Subject, disturbed
from crlkit.scenes.solid.stage import Stage
from crlkit.scm.model import SCM, Array, Mechanism, Values

Sample = Mapping[str, float]
NUISANCE_SEED = "nuisance.seed"


class SolidScene(Scene):
    """A scene that describes each sample as a `Stage`, with as many cameras as it has `views`."""

    views = 4

    size: int = Field(64, ge=4, le=1024)
    """Width and height in pixels."""
    renderer: Literal["fast", "photoreal"] = "fast"
    """MuJoCo's rasteriser, or Mitsuba's path tracer."""
    rays: int = Field(36, ge=1, le=4096)
    """Light paths per pixel, for the photoreal renderer. Rounded up to fill a grid."""
    nuisance: bool = False
    """Vary the camera, light, textures, placement and clutter between instances."""
    individuals: int | None = Field(None, ge=3)
    """Share this many nuisances among all instances. Each is a `group`, and stays within one split."""

    @model_validator(mode="after")
    def _individuals_need_nuisance(self) -> Self:
        if self.individuals and not self.nuisance:
            raise ValueError("Individuals differ only in their nuisance. Add --set nuisance=true")
        return self

    @abstractmethod
    def describe(self, sample: Sample) -> Stage: ...

    def causal_model(self) -> SCM:
        scm = super().causal_model()
        if not self.nuisance:
            return scm
        seed = Mechanism(Variable(NUISANCE_SEED), noise=self._nuisance_seeds, labelled=False)
        return SCM([*scm.mechanisms.values(), seed])

    def groups(self, values: Values) -> NDArray[Any] | None:
        return np.unique(values[NUISANCE_SEED], return_inverse=True)[1] if self.individuals else None

    def render(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        from crlkit.scenes.solid import fast, photoreal

        stages = self._stages(values)
        shots = ((stage, stage.cameras[camera]) for stage, camera in zip(stages, view, strict=True))
        if self.nuisance:
            subject, seeds = _subject(self), values[NUISANCE_SEED].astype(np.int64).tolist()
            shots = (disturbed(*shot, subject, seed) for shot, seed in zip(shots, seeds, strict=True))
        if self.renderer == "photoreal":
            return photoreal.render(shots, self.size, self.rays)
        return fast.render(shots, self.size, self.nuisance)

    def source_files(self) -> list[Path]:
        return list(Path(__file__).parent.glob("*.py"))

    def _stages(self, values: Values) -> Iterator[Stage]:
        samples = zip(*(column.tolist() for column in values.values()), strict=True)
        return (self.describe(dict(zip(values, sample, strict=True))) for sample in samples)

    def _nuisance_seeds(self, rng: np.random.Generator, rows: int) -> Array:
        seeds = rng.integers(2**48, size=min(self.individuals or rows, rows)).astype(float)
        return seeds[rng.permutation(rows) % len(seeds)]


@lru_cache(8)
def _subject(scene: SolidScene) -> Subject:
    typical = scene.typical_values(scene.scm())
    # A step that shares no factor with the length of a clip reaches all of its frames.
    return Subject.of(list(scene._stages({name: column[::17] for name, column in typical.items()})))
