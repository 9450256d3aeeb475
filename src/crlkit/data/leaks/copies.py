"""Find observations that are copies of one another: exact, saved again, or with a little noise.

Clean data holds many similar pictures too, so nearness alone proves nothing. A copy is far nearer to its
original than anything else is.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.data.dataset import Dataset

SAMPLED_SIDE, THUMBNAIL_SIDE, COMPONENTS = 32, 8, 16
CHUNK_BYTES = 16 << 20
NEAR = 0.15
"""Copies are at most this far apart, and all else is farther. 1 is the usual distance of two observations."""
GAP = 4
"""How many times farther than the copies the next observation must be."""


def sketches(data: Dataset) -> NDArray[np.float32]:
    """A short vector for each row, whose distances follow those of the observations, in the unit of NEAR."""
    rng = np.random.default_rng(0)
    some = data.subset(np.sort(rng.permutation(len(data))[:500]))
    sample = np.concatenate([_thumbnails(block) for _, block in some.blocks(50)])
    centre = sample.mean(0)
    axes = np.linalg.svd(sample - centre, full_matrices=False)[2][:COMPONENTS].T
    step = max(1, CHUNK_BYTES // data.store[0].nbytes)
    points = np.empty((len(data), axes.shape[1]), np.float32)
    for rows, block in data.blocks(step):
        points[rows] = (_thumbnails(block) - centre) @ axes
    pairs = points[rng.integers(len(data), size=(2, 2000))]
    points /= np.linalg.norm(pairs[0] - pairs[1], axis=1).mean() or 1
    return points


def exact_copies(data: Dataset, points: NDArray[np.float32]) -> NDArray[np.int64]:
    """For each row, the first row with the same observation."""
    # Only rows whose sketches nearly agree are read again. Rounding in a matrix product depends on position.
    order = np.argsort(points[:, 0], kind="stable")
    close = np.diff(points[order, 0]) < 1e-5
    for axis in range(1, min(3, points.shape[1])):
        runs = np.r_[0, np.cumsum(~close)]
        order = order[np.lexsort((points[order, axis], runs))]
        close &= np.abs(np.diff(points[order, axis])) < 1e-5
    originals, suspects = np.arange(len(data)), np.sort(order[np.r_[close, False] | np.r_[False, close]])
    firsts: dict[bytes, int] = {}
    for part, block in data.subset(suspects).blocks(100):
        for row, observation in zip(suspects[part].tolist(), block, strict=True):
            originals[row] = firsts.setdefault(hashlib.sha256(observation.tobytes()).digest(), row)
    return originals


def near_copies(points: NDArray[np.float32], exact: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each row, the first of its near copies, and whether it lies in a crowd of similar observations."""
    from scipy.spatial import KDTree

    rows = np.unique(exact)
    originals, crowded = np.arange(len(points)), np.zeros(len(points), bool)
    # A large cluster is a camera or a class. The search is approximate, which suits wide gaps.
    most = min(len(rows) // 10, int(np.clip(1_000_000 // len(rows), 8, 128)))
    if most < 2:
        return exact, np.ones(len(points), bool)
    tree = KDTree(points[rows], balanced_tree=False)
    for part in np.array_split(rows[tree.indices], len(rows) // 20_000 + 1):
        nearest = tree.query(points[part], [2], eps=2, distance_upper_bound=NEAR)[0][:, 0]
        part = part[np.isfinite(nearest)]
        reach = GAP * NEAR
        distances, neighbours = tree.query(points[part], most + 1, eps=2, distance_upper_bound=reach)
        inside, outside = distances[:, 1:-1], np.minimum(distances[:, 2:], reach)
        gaps = (outside >= NEAR) & (outside >= GAP * inside)
        found = gaps.any(1)
        last = gaps.shape[1] - 1 - gaps[found, ::-1].argmax(1)
        members = np.arange(most + 1) <= last[:, None] + 1
        originals[part[found]] = rows[np.where(members, neighbours[found], len(rows)).min(1)]
        crowded[part[~found]] = True
    return originals[exact], crowded[exact]


def _thumbnails(observations: NDArray[Any]) -> NDArray[np.float32]:
    """Means over a coarse grid, which noise and compression hardly change."""
    if observations.ndim != 4:
        return np.nan_to_num(observations[:, :: observations.shape[1] // 1024 + 1])
    rows, height = observations.shape[:2]
    lines = observations[:, :: max(1, height // SAMPLED_SIDE)].astype(np.float32)
    down, across = (_averaging(size) for size in lines.shape[1:3])
    strips = (down @ lines.reshape(rows, lines.shape[1], -1)).reshape(rows * len(down), -1)
    return (strips @ np.kron(across, np.eye(lines.shape[3], dtype=np.float32)).T).reshape(rows, -1)


def _averaging(size: int) -> NDArray[np.float32]:
    cells = min(size, THUMBNAIL_SIDE)
    weights = np.arange(size) * cells // size == np.arange(cells)[:, None]
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
