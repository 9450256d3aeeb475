"""Vector observations from a random SCM and an invertible mixing: the fast test of a method's theory."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.scenes.base import Edges
from crlkit.scenes.dynamics import Dynamics
from crlkit.scenes.mixing import network_mixing, sparse_mixing
from crlkit.scm.model import SCM, Array, Mechanism, Noise, Values, normal, uniform

NOISE_FAMILIES: dict[str, Noise] = {
    "gaussian": normal(),
    "uniform": uniform(-(3**0.5), 3**0.5),
    "laplace": lambda rng, rows: rng.laplace(0, 0.5**0.5, rows),
}
"""Each has mean 0 and variance 1."""


class Synthetic(Dynamics):
    """Variables z1, z2, ... of mean 0 and variance 1, with additive noise, mixed into a vector."""

    name = "synthetic"
    views = 4
    default_samples = 20_000
    design_defaults: ClassVar[dict[str, dict[str, Any]]] = {
        "views": {"style": 3},
        "sequences": {"lag": 2, "graph": "none", "frames": 32},
    }

    variables: int = Field(5, ge=1, le=100)
    """How many causal variables."""
    graph: Edges = "random"
    """Either "random", "none" for independent variables, or edges as "z1->z2, z1->z3"."""
    density: float = Field(1.2, gt=0)
    """Edges per variable in a random graph."""
    mechanisms: Literal["nonlinear", "linear"] = "nonlinear"
    """How an effect depends on each of its causes."""
    dependence: float = Field(0.5, gt=0, lt=1)
    """The share of an effect's variance that its causes explain."""
    noise: Literal["gaussian", "uniform", "laplace"] = "gaussian"
    """The family of each mechanism's noise."""
    mixing: Literal["network", "linear", "sparse", "none"] = "network"
    """An invertible network; a rotation; a non-linear map whose features each see two variables; or none."""
    layers: int = Field(3, ge=2, le=10)
    """Rotations in the mixing network, with a smooth leaky rectifier between each two."""
    features: int | None = Field(None, ge=1, le=1024)
    """The length of an observation. By default, and at least, variables + style."""
    style: int = Field(0, ge=0, le=100)
    """Unlabelled Gaussian variables that each view draws anew. 3 by default under the design `views`."""
    structure_seed: int = Field(0, ge=0)
    """Chooses the graph, the mechanisms and the mixing. The ordinary seed only chooses the samples."""

    @model_validator(mode="after")
    def _invertible(self) -> Self:
        sources = self.variables + self.style
        if self.features is not None and self.features < sources:
            raise ValueError(
                f"An invertible mixing of {sources} variables needs features of {sources} or more"
            )
        if self.mixing == "none" and self.features not in (None, sources):
            raise ValueError("Without a mixing the features are the variables. Leave out features")
        return self

    @property
    def names(self) -> list[str]:
        return [f"z{number + 1}" for number in range(self.variables)]

    def scm(self) -> SCM:
        rng = np.random.default_rng([self.structure_seed, 0])
        graph, noise = self._graph(rng), NOISE_FAMILIES[self.noise]
        mechanisms: dict[str, Mechanism] = {}
        typical: Values = {}
        for name in graph.order:
            parents = graph.parents(name)
            causes = [typical[parent] for parent in parents]
            function = self._equation(rng, causes) if parents else lambda noise: noise
            mechanisms[name] = Mechanism(Variable(name), parents, function, noise)
            typical[name] = function(noise(rng, 8192), *causes)
        styles = (
            Mechanism(Variable(f"style{number}.view{view}"), noise=normal(), labelled=False)
            for view in range(self.views)
            for number in range(self.style)
        )
        return self.in_time(SCM([*(mechanisms[name] for name in self.names), *styles]), self.structure_seed)

    def render(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        styles = [
            np.choose(view, [values[f"style{number}.view{camera}"] for camera in range(self.views)])
            for number in range(self.style)
        ]
        sources = np.column_stack([*(values[name] for name in self.names), *styles])
        rng, features = np.random.default_rng([self.structure_seed, 1]), self.features or sources.shape[1]
        if self.mixing == "sparse":
            sources = sparse_mixing(sources, features, rng)
        elif self.mixing != "none":
            sources = network_mixing(sources, features, self.layers if self.mixing == "network" else 1, rng)
        return sources.astype(np.float32)

    def _graph(self, rng: np.random.Generator) -> Graph:
        if self.graph != "random":
            return Graph.parse(self.graph, self.names)
        # A shuffled order, so that the names give nothing away.
        order = [self.names[position] for position in rng.permutation(self.variables)]
        possible = [(parent, child) for late, child in enumerate(order) for parent in order[:late]]
        chosen = rng.permutation(len(possible))[: round(self.density * self.variables)]
        return Graph.of(self.names, sorted(possible[position] for position in chosen))

    def _equation(self, rng: np.random.Generator, causes: list[Array]) -> Callable[..., Array]:
        """A weighted sum of one term per cause, standardised on the causes' typical values."""
        weights = rng.uniform(0.7, 1.3, len(causes)) * rng.choice([-1, 1], len(causes))
        centres = rng.uniform(-1, 1, len(causes))

        def signal(*parents: Array) -> Any:
            if self.mechanisms == "linear":
                return sum(weight * parent for weight, parent in zip(weights, parents, strict=True))
            terms = zip(weights, centres, parents, strict=True)
            return sum(weight * (np.tanh(2 * (x - centre)) + 0.25 * x) for weight, centre, x in terms)

        typical = signal(*causes)
        mean, gain, spread = (
            typical.mean(),
            self.dependence**0.5 / typical.std(),
            (1 - self.dependence) ** 0.5,
        )
        return lambda noise, *parents: gain * (signal(*parents) - mean) + spread * noise
