"""Random lagged dynamics for the synthetic scene."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from crlkit.scenes.temporal import TemporalScene
from crlkit.scm.model import SCM, Array, Mechanism, Values, normal
from crlkit.scm.temporal import TemporalSCM, state

SELF_WEIGHT, OTHER_WEIGHT, NOISE_LEVEL = 0.55, 0.6, 0.4
"""They give each variable a variance near 1."""


class Dynamics(TemporalScene):
    """Turns a still SCM into a process. Its edges act within a frame, and each noise term becomes

        0.55·z_i[t−1] ± 0.6·tanh(1.5·z_j[t−lag]) + 0.4·exp(±volatility·tanh(2·z_k[t−1]))·noise

    where j and k are the next variable and the one after it around a shuffled ring.
    """

    lag: int | None = Field(None, ge=0, le=16)
    """How many frames back an effect reaches. 0 gives independent frames. 2 under the design `sequences`."""
    volatility: float = Field(1, ge=0, le=3)
    """How strongly the past scales the noise. At 0, Gaussian noise leaves the variables unidentifiable."""
    persistence: float = Field(0, ge=0, lt=1)
    """Each source shows this share of another's last value too, so one frame does not determine them."""

    @model_validator(mode="after")
    def _persistence_needs_time(self) -> Self:
        if self.persistence and self.lag is None:
            raise ValueError("The setting 'persistence' needs --design sequences")
        return self

    def in_time(self, still: SCM, seed: int) -> SCM:
        if self.lag is None:
            return still
        rng = np.random.default_rng([seed, 2])
        mechanisms = {
            name: replace(mechanism, variable=replace(mechanism.variable, per_frame=True))
            for name, mechanism in still.mechanisms.items()
        }
        ring = rng.permutation(still.graph.names).tolist()
        for position, name in enumerate(ring):
            other, scaler = (ring[(position + step) % len(ring)] for step in (1, 2))
            mechanisms[f"{name}.start"] = Mechanism(
                replace(still.mechanisms[name].variable, name=f"{name}.start"), noise=normal(), labelled=False
            )
            if self.lag:
                lagged = (f"{name}[t-1]", f"{other}[t-{self.lag}]", f"{scaler}[t-1]")
                mechanisms[name] = self._driven(mechanisms[name], lagged, rng.choice([-1, 1], 2))
            if self.persistence:
                mechanisms[f"{name}.shown"] = state(
                    f"{name}.shown", (name, f"{ring[position - 1]}[t-1]"), self._overlaid, labelled=False
                )
        return TemporalSCM(mechanisms.values())

    def observe(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        return super().observe({name: values.get(f"{name}.shown", values[name]) for name in values}, view)

    def _driven(self, mechanism: Mechanism, lagged: tuple[str, ...], signs: NDArray[Any]) -> Mechanism:
        def equation(noise: Array, own: Array, other: Array, scaler: Array, *present: Array) -> Array:
            mean = SELF_WEIGHT * own + signs[0] * OTHER_WEIGHT * np.tanh(1.5 * other)
            scale = NOISE_LEVEL * np.exp(signs[1] * self.volatility * np.tanh(2 * scaler))
            return mechanism.function(mean + scale * noise, *present)

        def steady(noise: Array, own: Array, other: Array, *present: Array) -> Array:
            return equation(noise, own, other, np.zeros_like(own), *present)

        if not self.volatility:
            return replace(mechanism, parents=(*lagged[:2], *mechanism.parents), function=steady)
        return replace(mechanism, parents=(*lagged, *mechanism.parents), function=equation)

    def _overlaid(self, _: Array, present: Array, trace: Array) -> Array:
        return (present + self.persistence * trace) / (1 + self.persistence**2) ** 0.5
