"""Changes to any SCM that break an assumption. Each adds unlabelled variables to hold its noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crlkit.core.errors import unknown_name
from crlkit.core.graph import Edge
from crlkit.scm.model import SCM, Array, Mechanism, Noise, Values, normal


def without_edge(scm: SCM, edge: Edge, typical: Values) -> SCM:
    """The child reads an independent stand-in for its parent, drawn from the parent's `typical` values."""
    child = scm.mechanism(edge.child)
    edges = [Edge.between(parent, edge.child) for parent in child.parents]
    if edge not in edges:
        raise unknown_name("edge", str(edge), map(str, scm.graph.edges))
    name = f"{edge.parent}.{edge.lag}.for.{edge.child}"
    stand_in = _nuisance(
        scm.mechanisms[edge.parent], name, lambda rng, n: rng.choice(typical[edge.parent], n)
    )
    parents = tuple(name if own == edge else parent for parent, own in zip(child.parents, edges, strict=True))
    return SCM((scm.mechanisms | {name: stand_in, edge.child: replace(child, parents=parents)}).values())


def with_noisy_effects(scm: SCM, share: float, typical: Values) -> SCM:
    """Add Gaussian noise, of `share` times the variable's deviation, to each continuous effect."""
    mechanisms = dict(scm.mechanisms)
    for name, mechanism in scm.mechanisms.items():
        if mechanism.labelled and mechanism.parents and mechanism.variable.kind == "continuous":
            extra = f"{name}.noise"
            mechanisms[extra] = _nuisance(mechanism, extra, normal(0, share * float(np.std(typical[name]))))
            parents = (extra, *mechanism.parents)
            mechanisms[name] = replace(mechanism, parents=parents, function=_plus_first(mechanism.function))
    return SCM(mechanisms.values())


def _plus_first(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda noise, extra, *parents: function(noise, *parents) + extra


def _nuisance(like: Mechanism, name: str, noise: Noise) -> Mechanism:
    return Mechanism(replace(like.variable, name=name), noise=noise, labelled=False)
