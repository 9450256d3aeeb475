"""Straighten an autoencoder's latents.

An object that moves by many times its own width traces a curled path through the latents, and a network that
is fitted on them readily follows the curls. Distances along the data do not curl (Isomap; Tenenbaum, de Silva
and Langford 2000).
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from crlkit.nn.readout import best_directions, moment

NEIGHBOURS, LANDMARKS, MOST_ROWS = 10, 128, 8192


def nearest(rows: Tensor, neighbours: int = NEIGHBOURS) -> tuple[Tensor, Tensor]:
    """(rows, neighbours): the distances and positions of each row's nearest, with itself among them."""
    count = min(neighbours + 1, len(rows))
    found = [torch.cdist(part, rows).topk(count, largest=False) for part in rows.split(1024)]
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def roughness(rows: Tensor) -> Tensor:
    """R, such that wᵀ·R·w is the mean squared change of `rows @ w` between neighbours."""
    rows = rows[:MOST_ROWS]
    return moment((rows[nearest(rows, 3)[1][:, 1:]] - rows[:, None]).flatten(0, 1))


def smoothest_direction(gain: Tensor, cost: Tensor, rough: Tensor) -> Tensor:
    """The best w for gain over cost, plus a roughness that is weighted to cost about as much as w gains."""
    weight = 1.0
    for _ in range(4):
        found = best_directions(gain, cost + weight * rough)[:, 0]
        weight = float(found @ gain @ found / (found @ rough @ found).clamp(1e-8)) / 2
    return found


def geodesic_coordinates(rows: Tensor, count: int) -> Tensor:
    """(rows, count), the longest direction first and with a deviation of 1. The rows are in random order."""
    distances, positions = (part.cpu().numpy() for part in nearest(rows))
    starts = np.arange(0, positions.size + 1, positions.shape[1])
    graph = csr_array((distances.ravel() + 1e-6, positions.ravel(), starts), shape=(len(rows), len(rows)))
    paths = dijkstra(graph, directed=False, indices=np.arange(min(LANDMARKS, len(rows))))
    # Parts that no path joins, such as two rooms, count as far apart as the ends of one.
    squares = np.minimum(paths, paths[np.isfinite(paths)].max()).T ** 2
    squares -= squares.mean(0)
    squares -= squares.mean(1, keepdims=True)
    directions, lengths, _ = np.linalg.svd(squares, full_matrices=False)
    found = directions[:, :count] * np.sqrt(len(rows) * lengths[:count] / max(lengths[0], 1e-12))
    return torch.from_numpy(np.pad(found, [(0, 0), (0, count - found.shape[1])])).to(rows)
