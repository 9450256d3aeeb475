"""What its values tell about a column of numbers. It serves arrays too, and so does without pandas."""

import numpy as np

from crlkit.core.text import listed

_NINES = [10.0**digits - 1 for digits in range(3, 11)]
_LARGE = [*_NINES, *(n + 0.9 for n in _NINES), *(n + 0.99 for n in _NINES), 999.25, 32767, 2**31 - 1]
PLACEHOLDERS = np.array([*_LARGE, 65535, *(-n for n in _LARGE), -99, -99.9, -99.99, -32768, -(2**31)])
"""What instruments and databases write for a value that is missing."""
FILL_VALUE = 1e20
"""NetCDF and GIS programs write numbers from this size on."""


def placeholders(values: np.ndarray) -> np.ndarray:
    """Where a column holds a number such as −999 that does not belong among its other values."""
    large = np.flatnonzero(np.abs(values) >= 99)
    suspects = np.zeros(len(values), bool)
    # Compared in single precision, in which -999.9 may have been stored.
    sizes = np.clip(values[large], -1e30, 1e30).astype(np.float32)
    suspects[large] = np.isin(sizes, PLACEHOLDERS.astype(np.float32)) | (np.abs(sizes) >= FILL_VALUE)
    suspects &= np.isfinite(values)
    if not suspects.any() or len(rest := np.unique(values[~suspects & np.isfinite(values)])) < 2:
        return np.zeros(len(values), bool)
    low, high = rest[0], rest[-1]
    far = (values < low - (high - low)) | (values > high + 3 * (high - low)) | ((values < 0) & (low >= 0))
    # Among measurements that hardly repeat, a placeholder also shows by repeating.
    if len(rest) > max(20, 0.9 * (~suspects & np.isfinite(values)).sum()):
        levels, counts = np.unique(values[suspects], return_counts=True)
        far |= np.isin(values, levels[counts >= 4])
    return suspects & far


def _small_placeholders(values: np.ndarray) -> np.ndarray:
    """−1 and −9 are ordinary values, unless all others lie far above 0, as heights do."""
    suspects = (values == -1) | (values == -9)
    rest = np.unique(values[~suspects & np.isfinite(values)]) if suspects.any() else values[:0]
    return suspects & (len(rest) >= 10 and rest[0] > np.ptp(rest))


def without_placeholders(name: str, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """The values with NaN for each placeholder."""
    found = placeholders(values) | _small_placeholders(values)
    if not found.any():
        return values
    shown = " or ".join(f"{value:.10g}" for value in np.unique(values[found])[:3])
    notes.append(
        f"{name} is {shown} in {found.sum():,} of {len(values):,} rows, which stands apart from its other "
        "values and counts as unknown."
    )
    return np.where(found, np.nan, values)


def is_two_valued(values: np.ndarray) -> bool:
    """Whether numbers are really two categories. A few rows may have only two values by chance."""
    known = values[~np.isnan(values)]
    if len(known) < 10:
        return False
    low, high = known.min(), known.max()
    return bool(low < high and ((known == low) | (known == high)).all())


def class_notes(columns: dict[str, np.ndarray]) -> list[str]:
    """Point out whole numbers with few values, which only the user can tell from counts and grades."""
    names = []
    for name, values in columns.items():
        known = values[~np.isnan(values)]
        if not (known % 1).any() and 3 <= len(np.unique(known)) <= min(20, len(known) / 5):
            names.append(name)
    note = (
        f"Whole numbers with few values were taken as continuous: {listed(names)}. If they are "
        "classes, name them in --categorical."
    )
    return [note] if names else []


def is_counter(values: np.ndarray) -> bool:
    """Whether a column just counts the rows, from 0 or 1."""
    return len(values) >= 10 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def is_measured(values: np.ndarray) -> bool:
    """Whether values are many and irregular, unlike those of a grid, so that rows rarely tie by chance."""
    levels = np.unique(values[~np.isnan(values)])
    return len(levels) >= 10 and np.ptp(levels) > 4 * len(levels) * np.diff(levels).min()


def row_numbers(values: np.ndarray) -> np.ndarray:
    """A number for each distinct row, counted from 0."""
    if not values.shape[1]:
        return np.zeros(len(values), np.int64)
    rows = np.ascontiguousarray(np.where(np.isnan(values), np.nan, values + 0.0))
    return np.unique(rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel(), return_inverse=True)[1]
