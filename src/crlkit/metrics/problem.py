"""What a metric is given: checked factors and codes, and the ways to split and resample them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable

FOLDS = 5
MANY_GROUPS = 50
"""With fewer, a single fold is too little to judge by."""


class Unscorable(CrlkitError):
    """The data are too scarce or too plain for a score. It is an error only if that score was asked for."""


@dataclass(frozen=True, eq=False)
class Problem:
    factors: np.ndarray
    """(rows, factors). A category is its position, and NaN is unknown."""
    codes: np.ndarray
    """(rows, codes), all finite."""
    variables: tuple[Variable, ...]
    code_names: tuple[str, ...]
    groups: np.ndarray
    """Each row's instance, numbered from 0 without gaps. Splits and resamples keep an instance whole."""
    blocks: dict[str, list[int]] = field(default_factory=dict)
    """The columns of each block of codes; empty where every code stands alone."""
    seed: int = 0
    is_replicate: bool = False
    """Only the spread between such problems is used, so a metric may cut a corner that shifts them all."""

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @cached_property
    def standard_codes(self) -> np.ndarray:
        return standardise(self.codes)

    def known_factors(self) -> Iterator[tuple[int, Variable, np.ndarray, np.ndarray]]:
        """Each factor's column and variable, a mask of the rows where it is known, and its values there."""
        for column, (variable, values) in enumerate(zip(self.variables, self.factors.T, strict=True)):
            if (known := ~np.isnan(values)).any():
                yield column, variable, known, values[known]

    def canonical_codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Standard codes, ordered and signed by their skew, and the columns that they came from.

        A metric that breaks ties by column or by side then ignores how the codes were arranged.
        """
        skew = (self.standard_codes**2 * self.standard_codes).mean(0)
        order = np.argsort(abs(skew), kind="stable")
        return (self.standard_codes * np.where(skew < 0, -1, 1))[:, order].astype(np.float32), order

    def random(self, purpose: str) -> np.random.Generator:
        """A generator for one purpose, so that no score depends on which others were computed."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def folds(self) -> np.ndarray:
        """Each row's fold, from a seeded shuffle of the instances."""
        if self.group_count < 3 or len(self) < 10:
            raise Unscorable(
                f"Held-out scores need at least 10 rows in 3 groups, but there are {len(self)} rows in "
                f"{self.group_count}. Give more rows, or finer groups."
            )
        return (self.random("folds").permutation(self.group_count) % FOLDS)[self.groups]

    def take(self, rows: np.ndarray) -> Self:
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return replace(self, factors=self.factors[rows], codes=self.codes[rows], groups=groups)

    def with_codes(self, codes: np.ndarray) -> Self:
        return replace(self, codes=codes, code_names=tuple(map(str, range(codes.shape[1]))), blocks={})

    def in_standard_order(self) -> Self:
        """The rows in an order set by their content, so that a seed means the same split for any file order.

        Rows keep their order within an instance, where it may be time.
        """
        key = np.zeros(len(self), np.uint64)
        for column in self.factors.T:
            rank = np.unique(column, return_inverse=True)[1].astype(np.uint64) + np.uint64(1)
            mixed = rank * np.uint64(0x9E3779B97F4A7C15)
            key += (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        keys = np.zeros(self.group_count, np.uint64)
        np.add.at(keys, self.groups, key)
        # Instances with equal factors are told apart in a way that ignores the codes' order, sign and scale.
        sizes = np.bincount(self.groups, np.einsum("ij,ij->i", self.standard_codes, self.standard_codes))
        groups = np.argsort(np.lexsort((sizes, keys)))[self.groups]
        return replace(self, groups=groups).take(np.argsort(groups, kind="stable"))

    def at_most(self, rows: int | None) -> Self:
        """A seeded sample of whole instances. Instances too long to leave many of them are thinned."""
        if rows is None or len(self) <= rows:
            return self
        random = self.random("sample")
        count = max(self.group_count * rows // len(self), MANY_GROUPS)
        kept = np.flatnonzero(random.permutation(self.group_count)[self.groups] < count)
        return self.take(np.sort(random.permutation(kept)[:rows]))

    def half(self, random: np.random.Generator) -> Self:
        """The rows of half of the instances."""
        rows = random.permutation(self.group_count)[self.groups] < (self.group_count + 1) // 2
        return replace(self.take(rows), is_replicate=True)

    def mismatched(self, random: np.random.Generator) -> Self:
        """Each instance's factors beside the codes of another instance, frame by frame."""
        return replace(self, codes=self.codes[mismatched_rows(self.groups, random)])


def mismatched_rows(groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, a row of another instance. Whole instances trade places, and keep their order."""
    count = int(groups.max()) + 1
    places = random.permutation(count)[groups]
    rows = np.argsort(places, kind="stable")
    partners = np.empty_like(rows)
    # Unlike a free permutation, a rotation leaves no instance with its own rows.
    partners[rows] = np.roll(rows, -int((places < count // 2).sum()) or len(rows) // 2)
    return partners


def is_constant(values: np.ndarray) -> np.ndarray:
    """For each column, whether its known values differ by no more than rounding."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return ~(high - low > 4e-16 * np.maximum(abs(low), abs(high)))


def standardise(values: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and variance 1, at any offset and scale. Constants and unknowns become 0."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    result = values - low
    result /= np.where(is_constant(np.stack([low, high])), np.inf, high - low)
    if np.isnan(result.sum()):
        known = ~np.isnan(result)
        result = np.where(known, result, np.nansum(result, 0) / np.maximum(known.sum(0), 1))
    result -= result.mean(0)
    deviation = np.sqrt(np.einsum("ij,ij->j", result, result) / len(result))
    result /= np.where(deviation > 0, deviation, 1)
    return result


def ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 0.5 upwards. Ties share their mean rank, and unknowns stay unknown."""
    known = ~np.isnan(values)
    _, inverse, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    result = values.copy()
    result[known] = (counts.cumsum() - counts / 2)[inverse]
    return result


def angles(variable: Variable, values: np.ndarray) -> np.ndarray:
    """A circular variable in radians, from 0 to 2π."""
    return np.mod(values, variable.period) * (2 * np.pi / variable.period)


def targets(variable: Variable, values: np.ndarray) -> np.ndarray:
    """Known values as the columns to regress: standardised, sine and cosine, or one for each category."""
    if variable.kind == "categorical":
        return (values[:, None] == np.unique(values)).astype(float)
    if variable.kind == "circular":
        return np.stack([np.sin(angles(variable, values)), np.cos(angles(variable, values))], 1)
    return standardise(values[:, None])


def by_known_rows(factors: np.ndarray) -> Sequence[tuple[np.ndarray | slice, list[int]]]:
    """Sets of factors that are known on the same rows, which can then share their work."""
    known = ~np.isnan(factors)
    if known.all():
        return [(slice(None), list(range(factors.shape[1])))]
    sets: dict[bytes, list[int]] = {}
    for position, column in enumerate(known.T):
        if column.any():
            sets.setdefault(column.tobytes(), []).append(position)
    return [(known[:, columns[0]], columns) for columns in sets.values()]
