"""The scores of disentanglement_lib (Locatello et al. 2019), with the settings of that study.

The library draws 10,000 rows to fit and 5,000 to test from a simulator. Here those are the first two thirds
of the rows and the rest. It knows only discrete factors, so continuous ones go through its discretiser.
"""

import numpy as np

from crlkit.core.variables import Variable
from crlkit.metrics.base import Estimate, gap, in_threads, named
from crlkit.metrics.boosting import Booster
from crlkit.metrics.correlation import correlations
from crlkit.metrics.dci import Dci, summarise
from crlkit.metrics.factor_vae import FactorVae, majority_vote
from crlkit.metrics.information import BINS, entropy, mutual_information
from crlkit.metrics.irs import Irs
from crlkit.metrics.mig import Mig
from crlkit.metrics.modularity import Modularity
from crlkit.metrics.problem import Problem, Unscorable
from crlkit.metrics.protocols.linear_svm import classify
from crlkit.metrics.protocols.row_order import sorted_rows
from crlkit.metrics.sap import Sap

MOST_CLASSES = 256
COLLAPSED = 0.05
"""The FactorVAE score ignores a code whose deviation is smaller."""
SMALLEST_VARIANCE = 1e-12
"""SAP does the same below this variance."""
BINS_PER_CLASS, FEWEST_BINS, MOST_BINS = 52, 255, 1023
"""The library's trees try every threshold. So many come close to them."""


def _information(problem: Problem, bins: int = BINS) -> tuple[np.ndarray, np.ndarray]:
    codes = np.stack([_histogram_bins(code) for code in np.ascontiguousarray(problem.codes.T)])
    factors = _classes(problem).T
    return np.stack([mutual_information(f, codes) for f in factors]), np.array([entropy(f) for f in factors])


class LibraryMig(Mig):
    max_rows = None
    information = staticmethod(_information)


class LibraryModularity(Modularity):
    max_rows = None
    information = staticmethod(_information)


class LibrarySap(Sap):
    """From a linear SVM's test accuracy on each code, or squared correlations if a factor is continuous."""

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        split = _training_rows(problem)
        if not all(map(_is_discrete, problem.factors.T)):
            training = problem.take(np.arange(split))
            values = correlations(training) ** 2 * (training.codes.var(0, ddof=1) > SMALLEST_VARIANCE)
        else:
            classes = _classes(problem).T
            found = (classify(code[:split], classes[:, :split], code[split:]) for code in problem.codes.T)
            values = np.stack([(predicted == classes[:, split:]).mean(1) for predicted in found], 1)
        result = gap("sap", problem, values)
        result["sap"].warnings += sorted_rows(problem)
        return result


class LibraryFactorVae(FactorVae):
    """All rows serve as the simulator, for the votes that fit the rule and for those that test it."""

    max_rows = None

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        active, rows = np.flatnonzero(problem.codes.std(0, ddof=1) >= COLLAPSED), np.ones(len(problem), bool)
        return majority_vote(
            problem, _classes(problem), problem.standard_codes[:, active], active, rows, rows
        )


class LibraryDci(Dci):
    """One boosted classifier for each factor. Informativeness is its plain accuracy."""

    max_rows = None
    context_rows = 1500
    halves = 4

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        split, classes = _training_rows(problem), _classes(problem)

        def fit(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            seen = np.unique(factor[:split])
            bins = int(np.clip(BINS_PER_CLASS * len(seen), FEWEST_BINS, MOST_BINS))
            booster = Booster(problem.codes[:split], problem.codes[split:], bins)
            found = booster.classify((seen[:, None] == factor[:split]).astype(float))
            return found.gains.sum(0), seen[found.predicted.argmax(0)] == factor[split:]

        gains, right = map(np.array, zip(*in_threads(fit, classes.T), strict=True))
        accuracy = Estimate(
            float(right.mean()),
            {"per_factor": named(problem.names, right.mean(1))},
            lambda counts: float(right.mean(0) @ counts[split:] / max(counts[split:].sum(), 1)),
            sorted_rows(problem),
        )
        return summarise(problem, gains) | {"dci_informativeness": accuracy}


class LibraryIrs(Irs):
    max_rows = None

    def levels(self, variable: Variable, values: np.ndarray) -> np.ndarray:
        return _histogram_bins(values)


def _histogram_bins(values: np.ndarray) -> np.ndarray:
    edges = np.linspace(values.min(), values.max(), BINS + 1)
    return (values >= edges[1:-1, None]).sum(0, dtype=np.uint8).astype(np.intp)


def _is_discrete(values: np.ndarray) -> bool:
    """Whole numbers, or values that each recur often, as on the grids of dSprites and Shapes3D."""
    distinct = np.unique(values)
    return len(distinct) <= MOST_CLASSES and (len(distinct) <= len(values) / 10 or not (distinct % 1).any())


def _classes(problem: Problem) -> np.ndarray:
    def classes(values: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.unique(values), values) if _is_discrete(values) else _histogram_bins(values)

    return np.stack([classes(values) for values in np.ascontiguousarray(problem.factors.T)]).T


def _training_rows(problem: Problem) -> int:
    if len(problem) < 12:
        raise Unscorable("The disentanglement-lib protocol needs at least 12 rows. Give more.")
    return -(-2 * len(problem) // 3)
