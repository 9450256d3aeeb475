"""The base class of scenes that unfold in time."""

import numpy as np

from crlkit.scenes.base import Scene
from crlkit.scm.model import SCM, Values
from crlkit.scm.temporal import TemporalSCM


class TemporalScene(Scene):
    """A scene whose SCM may have per-frame variables and lagged parents."""

    def causal_model(self) -> SCM:
        return TemporalSCM(super().causal_model().mechanisms.values())

    def typical_values(self, scm: SCM) -> Values:
        if not any(variable.per_frame for variable in scm.variables):
            return super().typical_values(scm)
        return TemporalSCM(scm.mechanisms.values()).sample_clips(np.random.default_rng(0), 256, 16)
