"""A structural causal model whose noise is explicit, so that a counterfactual can reuse it."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import Edge, Graph
from crlkit.core.variables import Variable

Array = NDArray[np.float64]
Values = dict[str, Array]
"""One array of rows per variable."""
Noise = Callable[[np.random.Generator, int], Array]


def uniform(low: float, high: float) -> Noise:
    return lambda rng, rows: rng.uniform(low, high, rows)


def normal(mean: float = 0.0, deviation: float = 1.0) -> Noise:
    return lambda rng, rows: rng.normal(mean, deviation, rows)


def choice(options: int) -> Noise:
    return lambda rng, rows: rng.integers(options, size=rows).astype(float)


@dataclass(frozen=True)
class Mechanism:
    """`value = function(noise, *parents)`, over arrays of rows. By default the value is the noise."""

    variable: Variable
    parents: tuple[str, ...] = ()
    function: Callable[..., Array] = lambda noise: noise
    noise: Noise = lambda rng, rows: np.zeros(rows)
    labelled: bool = True
    """False for a nuisance that shapes the observation but is not one of the causal variables."""
    bounds: tuple[float, float] | None = None
    """The values that the observation can show. A shifted or noisier mechanism is reflected at them."""

    def confine(self, values: Array) -> Array:
        """Reflect values into the bounds. Clipping would pile samples up on the bound itself."""
        if self.variable.kind == "circular":
            return values % self.variable.period
        if self.bounds is None:
            return values
        low, high = self.bounds
        reflected = high - np.abs((values - low) % (2 * (high - low)) - (high - low))
        return np.where((values < low) | (values > high), reflected, values)

    def check(self, values: float | Array) -> None:
        """Refuse values that the observation cannot show. NaN stands for no value."""
        variable, values = self.variable, np.atleast_1d(values)
        if variable.kind == "categorical":
            low, high = 0.0, len(variable.categories) - 1.0
        else:
            low, high = self.bounds or (-np.inf, np.inf)
        slack = 1e-6 * (high - low)  # values that went through single precision
        if (outside := values[(values < low - slack) | (values > high + slack)]).size:
            raise CrlkitError(
                f"The scene cannot show {variable.name} = {outside[0]:g}. Choose from {low:g} to {high:g}."
            )


def cause(
    name: str, low: float, high: float, unit: str = "", bounds: tuple[float, float] | None = None
) -> Mechanism:
    """A variable without parents, uniform from `low` to `high`, which are also its default bounds."""
    # Centred noise, so that scaling it changes the spread and not the mean.
    middle, reach = (low + high) / 2, (high - low) / 2
    return Mechanism(
        Variable(name, unit=unit),
        function=lambda noise: middle + noise,
        noise=uniform(-reach, reach),
        bounds=bounds or (low, high),
    )


def category(name: str, *options: str) -> Mechanism:
    """A variable without parents that takes each option equally often."""
    return Mechanism(Variable(name, "categorical", options), noise=choice(len(options)))


def effect(
    name: str, equation: Callable[..., Array], unit: str = "", bounds: tuple[float, float] | None = None
) -> Mechanism:
    """A noise-free variable. The names of the equation's parameters are its parents."""
    parents = tuple(inspect.signature(equation).parameters)
    return Mechanism(Variable(name, unit=unit), parents, lambda _, *causes: equation(*causes), bounds=bounds)


@dataclass(frozen=True)
class Intervention:
    """A change to one mechanism. Each field is one number, or one per row."""

    value: float | Array = np.nan
    """Do: replaces the mechanism. NaN leaves a row alone."""
    shift: float | Array = 0.0
    """Is added to the mechanism's result."""
    noise_scale: float | Array = 1.0
    """Multiplies the mechanism's noise."""


class SCM:
    def __init__(self, mechanisms: Iterable[Mechanism]) -> None:
        self.mechanisms = {mechanism.variable.name: mechanism for mechanism in mechanisms}
        edges = (Edge.between(parent, name) for name, m in self.mechanisms.items() for parent in m.parents)
        self._full_graph = Graph.of(self.mechanisms, edges)
        self.variables = tuple(m.variable for m in self.mechanisms.values() if m.labelled)
        self.graph = self._full_graph.restricted(variable.name for variable in self.variables)

    def sample_noise(self, rng: np.random.Generator, rows: int) -> Values:
        return {name: mechanism.noise(rng, rows) for name, mechanism in self.mechanisms.items()}

    def sample(self, rng: np.random.Generator, rows: int) -> Values:
        return self.evaluate(self.sample_noise(rng, rows))

    def mechanism(self, name: str) -> Mechanism:
        if name not in self.mechanisms:
            raise unknown_name("variable", name, self.graph.names)
        return self.mechanisms[name]

    def evaluate(
        self,
        noise: Mapping[str, Array],
        interventions: Mapping[str, Intervention] | None = None,
        past: Sequence[Mapping[str, Array]] = (),
    ) -> Values:
        """The values that this noise gives. With the noise of a sample, these are its counterfactuals.

        `past` holds the values of earlier frames, the latest last, for parents written as `name[t-1]`.
        """
        interventions = interventions or {}
        for name, change in interventions.items():
            self.mechanism(name).check(change.value)
        values: Values = {}
        for name in self._full_graph.order:
            mechanism, change = self.mechanisms[name], interventions.get(name, Intervention())
            edges = (Edge.between(parent, name) for parent in mechanism.parents)
            parents = ((past[-edge.lag] if edge.lag else values)[edge.parent] for edge in edges)
            value = mechanism.function(noise[name] * change.noise_scale, *parents) + change.shift
            values[name] = np.where(np.isnan(change.value), mechanism.confine(value), change.value)
        return {name: values[name] for name in self.mechanisms}


def with_values(
    interventions: Mapping[str, Intervention], do: Mapping[str, float | Array]
) -> dict[str, Intervention]:
    """Add do-interventions, which overrule earlier changes to the same variable except in rows of NaN."""
    combined = dict(interventions)
    for name, value in do.items():
        earlier = combined.get(name, Intervention())
        combined[name] = replace(earlier, value=np.where(np.isnan(value), earlier.value, value))
    return combined
