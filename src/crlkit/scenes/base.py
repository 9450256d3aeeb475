"""What every scene provides."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from crlkit.core.discovery import Registry
from crlkit.core.graph import ARROW, Graph
from crlkit.core.settings import Settings
from crlkit.core.variables import Variable
from crlkit.scm.edits import with_noisy_effects, without_edge
from crlkit.scm.model import SCM, Mechanism, Values, choice

SENSOR_SEED = "sensor.seed"


def _written_out(edges: Any) -> Any:
    # Not a file's name, since the settings alone must decide the data.
    text = str(edges) if isinstance(edges, Graph) else edges
    if isinstance(text, str) and text not in ("", "none", "random") and not ARROW.search(text):
        raise ValueError('write edges as "a->b, a->c"')
    return text


Edges = Annotated[str, BeforeValidator(_written_out)]


class Scene(Settings):
    """A frozen configuration giving an SCM and a renderer. Its fields are the `--set` keys."""

    name: ClassVar[str]
    views: ClassVar[int] = 1
    default_samples: ClassVar[int] = 8000
    default_design: ClassVar[str] = "iid"
    unseen: ClassVar[tuple[str, ...]] = ()
    """Variables that the observation shows only through other variables."""
    design_defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    """For a design's name, the settings whose defaults differ under it."""

    mechanism_noise: float = Field(0, ge=0, le=10)
    """Gaussian noise added to each continuous effect, as a share of that variable's deviation."""
    remove_edges: Edges = ""
    """Edges to cut, as "a->b, a->c". The child reads an independent stand-in for its parent."""
    observation_noise: float = Field(0, ge=0, le=10)
    """Deviation of Gaussian noise on each feature, or on each pixel, where white is 1."""

    @abstractmethod
    def scm(self) -> SCM:
        """The scene's own equations."""

    @abstractmethod
    def render(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        """One observation per row: uint8 (rows, height, width, channels) or float32 (rows, features)."""

    @property
    def file_name_order(self) -> tuple[str, ...]:
        """The order of the labels in the file names of a public data set."""
        return self.scm().graph.names

    def published_grid(self) -> Values | None:
        """The noise of every sample in the public data set that this scene reproduces, if there is one."""
        return None

    def groups(self, values: Values) -> NDArray[Any] | None:
        """The individual that each row shows, if the scene shows some of them many times."""
        return None

    def source_files(self) -> list[Path]:
        """Files, beside those of the class and its bases, whose edits make cached data stale."""
        return []

    def typical_values(self, scm: SCM) -> Values:
        """A fixed sample, which gives noise and interventions their scale."""
        return scm.sample(np.random.default_rng(0), 4096)

    def causal_model(self) -> SCM:
        """The SCM that data is drawn from: `scm()` after the settings that all scenes share."""
        scm = self.scm()
        for edge in Graph.parse(self.remove_edges, scm.graph.names).edges:
            scm = without_edge(scm, edge, self.typical_values(scm))
        if self.mechanism_noise:
            scm = with_noisy_effects(scm, self.mechanism_noise, self.typical_values(scm))
        if self.observation_noise:
            per_frame = any(variable.per_frame for variable in scm.variables)
            seed = Mechanism(Variable(SENSOR_SEED, per_frame=per_frame), noise=choice(2**48), labelled=False)
            scm = SCM([*scm.mechanisms.values(), seed])
        return scm

    def observe(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        """Render values of `causal_model()` and add the observation noise, which they seed."""
        clean = np.asarray(self.render(values, view))
        if not self.observation_noise:
            return clean
        seeds = zip(values[SENSOR_SEED].astype(np.int64), view, strict=True)
        noise = np.stack(
            [np.random.default_rng(seed).standard_normal(clean.shape[1:], "f") for seed in seeds]
        )
        if clean.dtype != np.uint8:
            return clean + self.observation_noise * noise
        return np.clip(np.rint(clean + 255 * self.observation_noise * noise), 0, 255).astype(np.uint8)


SCENES = Registry("scene", "crlkit.scenes", Scene)  # type: ignore[type-abstract]
