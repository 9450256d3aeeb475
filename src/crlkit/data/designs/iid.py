"""Independent samples."""

import numpy as np

from crlkit.data.designs.base import Draw, OneCameraDesign
from crlkit.scenes.base import Scene
from crlkit.scm.model import SCM


class Iid(OneCameraDesign):
    """Each row is an independent sample of the SCM."""

    name = "iid"

    def draw(self, scene: Scene, scm: SCM, rng: np.random.Generator, samples: int) -> Draw:
        noise = scm.sample_noise(rng, samples)
        return Draw(self.index(scene, rng, np.arange(samples)), noise)
