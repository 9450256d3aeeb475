"""SCMs in time. A parent written `name[t-1]` is read from the frame before.

A variable is global unless it is `per_frame`. Before a clip's first frame, `name` has the value of the global
variable `name.start`, or 0 if there is none.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crlkit.core.variables import Variable
from crlkit.scm.model import SCM, Array, Intervention, Mechanism, Noise, Values, cause


def laplace(deviation: float) -> Noise:
    """Process noise with heavy tails. Gaussian noise of a fixed size would not identify the variables."""
    return lambda rng, rows: deviation * rng.laplace(0, 0.5**0.5, rows)


def state(
    name: str,
    parents: Sequence[str],
    function: Callable[..., Array],
    noise: Noise = Mechanism.noise,
    unit: str = "",
    bounds: tuple[float, float] | None = None,
    labelled: bool = True,
) -> Mechanism:
    """A per-frame variable, `function(noise, *parents)`."""
    return Mechanism(
        Variable(name, unit=unit, per_frame=True), tuple(parents), function, noise, labelled, bounds
    )


def start(name: str, low: float, high: float) -> Mechanism:
    """Where a per-frame variable is before the first frame: uniform from `low` to `high`."""
    return replace(cause(f"{name}.start", low, high), labelled=False, bounds=None)


class TemporalSCM(SCM):
    """Without a past, `evaluate` gives the first frame of a clip."""

    @cached_property
    def lag(self) -> int:
        return max((edge.lag for edge in self._full_graph.edges), default=0)

    def evaluate(
        self,
        noise: Mapping[str, Array],
        interventions: Mapping[str, Intervention] | None = None,
        past: Sequence[Mapping[str, Array]] = (),
    ) -> Values:
        return super().evaluate(noise, interventions, past or self._before(noise, interventions or {}))

    def clip_noise(self, rng: np.random.Generator, clips: int, frames: int) -> Values:
        """Rows clip by clip. A global variable has the same noise in all frames of a clip."""
        return {
            name: m.noise(rng, clips * frames) if m.variable.per_frame else m.noise(rng, clips).repeat(frames)
            for name, m in self.mechanisms.items()
        }

    def roll_out(
        self,
        noise: Mapping[str, Array],
        clip: NDArray[np.int64],
        time: NDArray[np.int64],
        interventions: Mapping[str, Intervention] | None = None,
    ) -> Values:
        """The values of every row, frame by frame. Each clip must have all its frames from 0 to its last."""
        grid = np.full((time.max() + 1, clip.max() + 1), -1)
        grid[time, clip] = np.arange(len(time))
        # A clip that has ended repeats its last row, and those results are dropped.
        grid = grid[
            np.minimum(np.arange(len(grid))[:, None], (grid >= 0).sum(0) - 1), np.arange(grid.shape[1])
        ]
        frames: list[Values] = []
        for rows in grid:
            drawn = {name: column[rows] for name, column in noise.items()}
            changes = {name: _in_rows(change, rows) for name, change in (interventions or {}).items()}
            frames = frames or self._before(drawn, changes)
            frames.append(self.evaluate(drawn, changes, frames))
        return {name: np.stack([frame[name] for frame in frames[-len(grid) :]])[time, clip] for name in noise}

    def sample_clips(self, rng: np.random.Generator, clips: int, frames: int) -> Values:
        clip, time = np.divmod(np.arange(clips * frames), frames)
        return self.roll_out(self.clip_noise(rng, clips, frames), clip, time)

    def _before(self, noise: Mapping[str, Array], interventions: Mapping[str, Intervention]) -> list[Values]:
        """The past of a first frame."""
        fixed = SCM(m for m in self.mechanisms.values() if not m.variable.per_frame)
        values = fixed.evaluate(
            noise, {name: c for name, c in interventions.items() if name in fixed.mechanisms}
        )
        starts = {name: values.get(f"{name}.start", np.zeros_like(noise[name])) for name in self.mechanisms}
        return [starts | values] * self.lag


def _in_rows(change: Intervention, rows: NDArray[np.int64]) -> Intervention:
    return Intervention(*(part[rows] if np.ndim(part) else part for part in vars(change).values()))
