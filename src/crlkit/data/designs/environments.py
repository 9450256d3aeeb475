"""Groups of samples in which some mechanisms differ."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crlkit.core.errors import CrlkitError
from crlkit.core.settings import CommaSeparated, Names
from crlkit.data.designs.base import Draw, Integers, OneCameraDesign, chosen_targets
from crlkit.scenes.base import Scene
from crlkit.scm.model import SCM, Array, Intervention, Mechanism


class Environments(OneCameraDesign):
    """Environment 0 is observational. In each of the others, one mechanism is changed, or all are."""

    name = "environments"

    environments: int | None = Field(None, ge=2, le=1000)
    """How many, with the observational one. By default n + 1 for n targets, or 2n + 1 if all change."""
    changes: Literal["one", "all"] = "one"
    """Whether an environment changes one of the targets, each in turn, or all of them."""
    targets: Names = ()
    """The variables that may change. By default, all that the intervention applies to."""
    intervention: Annotated[tuple[Literal["do", "shift", "noise"], ...], CommaSeparated] = Field(
        ("do",), min_length=1
    )
    """do: cut from its parents and drawn from a moved, rescaled marginal. shift: a constant is added.
    noise: its noise is rescaled. "shift,noise" does both."""
    strength: float = Field(1.5, gt=0, le=10)
    """About how far a mean moves, in deviations. Spreads change by a factor of about 1.6 ** strength."""

    def draw(self, scene: Scene, scm: SCM, rng: np.random.Generator, samples: int) -> Draw:
        targets, typical = self._targets(scm), scene.typical_values(scm)
        count = self.environments or len(targets) * (1 if self.changes == "one" else 2) + 1
        if samples < count:
            raise CrlkitError(f"{count} environments need at least {count} samples. Raise --samples.")
        # The environments come from a stream of their own, so more samples leave them as they are.
        [planner] = rng.spawn(1)
        environment, fresh = np.arange(samples) % count, scm.sample(rng, samples)
        if self.changes == "all" and "do" in self.intervention:
            # A joint sample would bring back the dependence that the interventions cut.
            fresh = {name: rng.permutation(column) for name, column in fresh.items()}
        interventions = {}
        for position, name in enumerate(targets):
            mechanism = scm.mechanisms[name]
            step = len(targets) if self.changes == "one" else 1
            changed = np.arange(1 + position % step, count, step)
            moves, stretches = np.zeros((2, count))
            moves[changed], stretches[changed] = self._effects(
                mechanism, typical[name], planner, len(changed)
            )
            shift, scale = moves[environment] * typical[name].std(), 1.6 ** stretches[environment]
            if mechanism.variable.categories:
                value = self._favour_one_category(mechanism, environment, planner, rng)
            else:
                mean = typical[name].mean()
                value = mechanism.confine(mean + shift + scale * (fresh[name] - mean))
            if "do" in self.intervention:
                interventions[name] = Intervention(np.where(np.isin(environment, changed), value, np.nan))
            else:
                interventions[name] = Intervention(
                    shift=shift if "shift" in self.intervention else 0.0,
                    noise_scale=scale if "noise" in self.intervention else 1.0,
                )
        index = self.index(scene, rng, np.arange(samples)) | {"environment": environment}
        return Draw(index, scm.sample_noise(rng, samples), interventions)

    def _targets(self, scm: SCM) -> list[str]:
        if "do" in self.intervention and len(set(self.intervention)) > 1:
            raise CrlkitError('"do" replaces a mechanism, so it cannot be combined with "shift" or "noise".')
        asked = chosen_targets(scm, self.targets)
        possible = [name for name in asked if self._applies_to(scm.mechanisms[name])]
        if not possible or (self.targets and len(possible) < len(asked)):
            raise CrlkitError(
                f"The intervention {','.join(self.intervention)!r} does not apply to "
                f"{', '.join(name for name in asked if name not in possible)}: a category cannot be shifted "
                "or rescaled, nor can a noise-free equation be rescaled. Use intervention=do."
            )
        return possible

    def _applies_to(self, mechanism: Mechanism) -> bool:
        noisy = mechanism.noise(np.random.default_rng(0), 16).any()
        return "do" in self.intervention or (
            not mechanism.variable.categories and ("shift" in self.intervention or bool(noisy))
        )

    def _effects(
        self, mechanism: Mechanism, typical: Array, rng: np.random.Generator, count: int
    ) -> tuple[Array, Array]:
        """The move of the mean and the logarithm of the stretch, in each environment that changes it."""
        if self.changes == "all":
            # Evenly spread and shuffled apart, so that means and spreads vary independently and fully.
            levels = 1.5 * self.strength * ((np.arange(count) + rng.random((2, count))) * 2 / count - 1)
            return rng.permutation(levels[0]), rng.permutation(levels[1]) / 1.5
        sizes = self.strength * rng.uniform(0.8, 1.2, (2, count)) * (-1.0) ** np.arange(count)
        # Move towards the farther bound, and narrow, first: reflection at a near bound would undo the change.
        low, high = mechanism.bounds or (-np.inf, np.inf)
        upwards = high - typical.mean() >= typical.mean() - low
        return sizes[0] if upwards else -sizes[0], -sizes[1] / (3 if "do" in self.intervention else 1)

    def _favour_one_category(
        self,
        mechanism: Mechanism,
        environment: Integers,
        planner: np.random.Generator,
        rng: np.random.Generator,
    ) -> Array:
        options, rows = len(mechanism.variable.categories), len(environment)
        favourite = planner.integers(options, size=environment.max() + 1)[environment]
        favoured = rng.random(rows) < self.strength / (1 + self.strength)
        return np.where(favoured, favourite, rng.integers(options, size=rows)).astype(float)
