"""Several cameras per instance."""

import math

import numpy as np
from pydantic import Field

from crlkit.core.errors import CrlkitError
from crlkit.data.designs.base import Design, Draw, take
from crlkit.scenes.base import Scene
from crlkit.scm.model import SCM


class Views(Design):
    """Each instance is seen from several cameras, in consecutive rows."""

    name = "views"

    cameras: int | None = Field(None, ge=2)
    """How many of the scene's cameras to use. By default, all."""

    def draw(self, scene: Scene, scm: SCM, rng: np.random.Generator, samples: int) -> Draw:
        cameras = self.cameras or max(scene.views, 2)
        if cameras > scene.views:
            raise CrlkitError(
                f"The design needs {cameras} cameras, but this scene has {scene.views}. "
                "Choose another design or scene, or set fewer cameras."
            )
        instances = math.ceil(samples / cameras)
        instance, view = np.divmod(np.arange(instances * cameras), cameras)
        return Draw({"instance": instance, "view": view}, take(scm.sample_noise(rng, instances), instance))
