"""The scores of the ICM-VAE authors' program."""

from dataclasses import replace

import numpy as np

from crlkit.core.variables import Variable
from crlkit.metrics.base import Estimate, in_threads
from crlkit.metrics.dci import Dci, summarise
from crlkit.metrics.irs import Irs
from crlkit.metrics.problem import Problem, standardise


class IcmVaeDci(Dci):
    """D and C from scikit-learn's boosting on all rows. The original's informativeness is always 0."""

    max_rows = None
    context_rows = 400
    halves = 4

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        from sklearn.ensemble import GradientBoostingRegressor

        factors = standardise(problem.factors)

        def gains(column: int) -> np.ndarray:
            model = GradientBoostingRegressor(random_state=problem.seed % 2**32)
            return model.fit(problem.standard_codes, factors[:, column]).feature_importances_

        held_out = super().measure(replace(problem, blocks={}))["dci_informativeness"]
        importance = np.stack(in_threads(gains, range(factors.shape[1])))
        return summarise(problem, importance) | {"dci_informativeness": held_out}


class UnbinnedIrs(Irs):
    max_rows = None

    def levels(self, variable: Variable, values: np.ndarray) -> np.ndarray:
        return values
