"""Before and after one intervention."""

import math

import numpy as np

from crlkit.core.settings import Names
from crlkit.data.designs.base import Draw, OneCameraDesign, chosen_targets, take
from crlkit.scenes.base import Scene
from crlkit.scm.model import SCM, Intervention


class Pairs(OneCameraDesign):
    """Two rows with the same noise. In the second, one variable is set to a fresh draw from its marginal."""

    name = "pairs"

    targets: Names = ()
    """The variables that may be intervened on. By default, all."""

    def draw(self, scene: Scene, scm: SCM, rng: np.random.Generator, samples: int) -> Draw:
        targets, instances = chosen_targets(scm, self.targets), math.ceil(samples / 2)
        instance, pair = np.divmod(np.arange(2 * instances), 2)
        noise = scm.sample_noise(rng, instances)
        before, fresh = scm.evaluate(noise), scm.sample(rng, instances)
        target = rng.integers(len(targets), size=instances)[instance]
        interventions = {}
        for position, name in enumerate(targets):
            value = fresh[name]
            if options := len(scm.mechanisms[name].variable.categories):
                # Setting a category to itself would make a pair of equal rows.
                other = (value + rng.integers(1, max(options, 2), size=instances)) % options
                value = np.where(value == before[name], other, value)
            chosen = (pair == 1) & (target == position)
            interventions[name] = Intervention(np.where(chosen, value[instance], np.nan))
        return Draw(self.index(scene, rng, instance) | {"pair": pair}, take(noise, instance), interventions)
