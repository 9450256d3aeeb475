"""A structural causal model whose noise is explicit, so that a counterfactual can reuse it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crlkit.core.errors import unknown_name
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
    """`value = function(noise, *parents)`, over arrays of rows. Without a function, the value is the noise."""

    variable: Variable
    parents: tuple[str, ...] = ()
    function: Callable[..., Array] = lambda noise: noise
    noise: Noise = lambda rng, rows: np.zeros(rows)
    labelled: bool = True
    """False for a nuisance that shapes the observation but is not one of the causal variables."""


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
        for name in interventions.keys() - self.mechanisms.keys():
            raise unknown_name("variable", name, self.graph.names)
        values: Values = {}
        for name in self._full_graph.order:
            mechanism, change = self.mechanisms[name], interventions.get(name, Intervention())
            edges = (Edge.between(parent, name) for parent in mechanism.parents)
            parents = ((past[-edge.lag] if edge.lag else values)[edge.parent] for edge in edges)
            value = mechanism.function(noise[name] * change.noise_scale, *parents) + change.shift
            values[name] = np.where(np.isnan(change.value), value, change.value)
        return {name: values[name] for name in self.mechanisms}
