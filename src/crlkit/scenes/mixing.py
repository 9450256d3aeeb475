"""Random smooth invertible maps from (rows, sources), of about unit variance, to (rows, features)."""

import numpy as np

from crlkit.scm.model import Array


def bend(values: Array) -> Array:
    """A smooth leaky rectifier with a ratio of 5 between its slopes. It keeps N(0, 1) about standardised."""
    return 0.3 * values + 0.3 * np.logaddexp(0, 4 * values) - 0.52


def network_mixing(sources: Array, features: int, layers: int, rng: np.random.Generator) -> Array:
    """Rotations, which are as well conditioned as a matrix can be, with a bend between each two."""
    for layer in range(layers):
        width = sources.shape[1]
        rotation = np.linalg.qr(rng.normal(size=(features, width)))[0] * (features / width) ** 0.5
        # Not a matrix product, whose rounding depends on how many rows come together.
        sources = np.einsum("rs,fs->rf", bend(sources) if layer else sources, rotation)
    return sources


def sparse_mixing(sources: Array, features: int, rng: np.random.Generator) -> Array:
    """Feature i sees sources i and i + 1, around a ring. Features past the ring see pairs further apart.

    Each source is then the only one that two features share, which is the structural sparsity of Zheng, Ng
    and Zhang 2022. Under three sources that leaves one source per feature.
    """
    count = sources.shape[1]
    lap, first = np.divmod(np.arange(features), count)
    second = (first + 1 + lap % max(count - 1, 1)) % count
    weights = rng.uniform(0.7, 0.9, features) * rng.choice([-1, 1], features) * (count > 2)
    # This sign keeps every principal minor of the ring's Jacobian positive, so the map is one-to-one.
    weights[0] *= np.prod(np.sign(weights[:count])) * (-1) ** (count + 1)
    flip = rng.choice([-1, 1], features)
    return bend((sources[:, first] + weights * flip * bend(flip * sources[:, second])) / 1.3)
