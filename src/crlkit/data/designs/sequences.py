"""Clips: the same SCM, stepped through time."""

import math
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from crlkit.core.errors import CrlkitError
from crlkit.core.settings import CommaSeparated, Names
from crlkit.data.designs.base import Draw, Integers, OneCameraDesign, chosen_targets, take
from crlkit.scenes.base import Scene
from crlkit.scm.model import SCM, Array, Intervention, Values, with_values
from crlkit.scm.temporal import TemporalSCM


class Sequences(OneCameraDesign):
    """Each instance is an episode: one clip for each camera, frame by frame."""

    name = "sequences"

    frames: int = Field(16, ge=2, le=10_000)
    """The length of a clip."""
    cameras: int | None = Field(None, ge=1)
    """Film each episode with this many cameras, instead of the one that `view` chooses."""
    intervention_rate: float = Field(0, ge=0, le=1)
    """The chance that, in a frame, a target is set to a fresh draw from its marginal."""
    targets: Names = ()
    """The variables that may be intervened on. By default, all that change within a clip."""
    segments: int = Field(1, ge=1)
    """Cut time into this many equal stretches, each with its own mechanisms. 1 is stationary."""
    segment_change: Annotated[tuple[Literal["shift", "noise"], ...], CommaSeparated] = Field(
        ("shift", "noise"), min_length=1
    )
    """What differs between segments: a constant added to each noisy mechanism, its noise's size, or both."""
    strength: float = Field(1.5, gt=0, le=10)
    """The spread of the shifts, in deviations. Noise is rescaled by up to 2 ** strength."""

    def draw(self, scene: Scene, scm: SCM, rng: np.random.Generator, samples: int) -> Draw:
        cameras = self.cameras or 1
        self._check(scene, scm)
        episodes = math.ceil(samples / (cameras * self.frames))
        instance, view, time = np.indices((episodes, cameras, self.frames)).reshape(3, -1)
        # Cameras share the noise and the interventions of a moment.
        moment, typical = instance * self.frames + time, scene.typical_values(scm)
        [planner] = rng.spawn(1)
        noise = take(TemporalSCM(scm.mechanisms.values()).clip_noise(rng, episodes, self.frames), moment)
        changes = self._drift(scm, typical, planner, time) if self.segments > 1 else {}
        if self.intervention_rate:
            changes = with_values(changes, take(self._history(scm, typical, rng, episodes), moment))
        index = {"instance": instance, "view": view} if cameras > 1 else self.index(scene, rng, instance)
        return Draw(index | {"time": time}, noise, changes)

    def evaluate(self, scene: Scene, scm: SCM, draw: Draw) -> Values:
        clip, time = pd.factorize(draw.index["instance"] * scene.views + draw.view)[0], draw.index["time"]
        if (np.bincount(clip)[clip] <= time).any():
            raise CrlkitError("A clip can only be simulated from its first frame on. Use whole clips.")
        return TemporalSCM(scm.mechanisms.values()).roll_out(draw.noise, clip, time, draw.interventions)

    def _check(self, scene: Scene, scm: SCM) -> None:
        if not any(variable.per_frame for variable in scm.variables):
            raise CrlkitError(
                "No variable of this scene changes within a clip. Choose another design, or a scene such as "
                "falling, robot or synthetic."
            )
        if (self.cameras or 1) > scene.views:
            raise CrlkitError(f"This scene has {scene.views} cameras. Set cameras to {scene.views} or fewer.")
        if (self.cameras or 1) > 1 and self.view != 0:
            raise CrlkitError("The setting 'view' chooses the only camera. Leave out view or cameras.")
        if self.segments > self.frames:
            raise CrlkitError(f"{self.segments} segments need as many frames. Set frames={self.segments}.")
        if self.targets and not self.intervention_rate:
            raise CrlkitError("The targets are never intervened on. Set intervention_rate above 0.")

    def _history(self, scm: SCM, typical: Values, rng: np.random.Generator, episodes: int) -> Values:
        """For each target and moment, the value that it is set to, or NaN."""
        changing = tuple(variable.name for variable in scm.variables if variable.per_frame)
        history, moments = {}, episodes * self.frames
        for name in chosen_targets(scm, self.targets or changing):
            if name not in changing:
                raise CrlkitError(
                    f"{name} is fixed within a clip. Choose targets from {', '.join(changing)}."
                )
            chosen = rng.random(moments) < self.intervention_rate
            history[name] = np.where(chosen, rng.choice(typical[name], moments), np.nan)
        return history

    def _drift(
        self, scm: SCM, typical: Values, rng: np.random.Generator, time: Integers
    ) -> dict[str, Intervention]:
        changes, segment = {}, time * self.segments // self.frames
        # Evenly spread from -1 to 1, and shuffled apart, so that the variables change independently.
        levels = (2 * np.arange(self.segments) + 1) / self.segments - 1
        for name, mechanism in scm.mechanisms.items():
            variable, is_state = mechanism.variable, mechanism.labelled or mechanism.parents
            if is_state and variable.per_frame and not variable.categories and mechanism.noise(rng, 8).any():
                shifts, stretches = (rng.permutation(levels)[segment] for _ in range(2))
                change = Intervention()
                if "shift" in self.segment_change:
                    change = replace(
                        change, shift=self.strength * typical[name].std() * _laplace_quantile(shifts)
                    )
                changes[name] = (
                    replace(change, noise_scale=2 ** (self.strength * stretches))
                    if "noise" in self.segment_change
                    else change
                )
        if not changes:
            raise CrlkitError(
                "Segments change the noisy mechanisms, and there are none. Raise process_noise."
            )
        return changes


def _laplace_quantile(level: Array) -> Array:
    """Levels from -1 to 1 become values of variance 1, with the heavy tails that linear ICA relies on."""
    return -np.sign(level) * np.log1p(-np.abs(level)) / 2**0.5
