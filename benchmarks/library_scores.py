"""Compare the protocol `disentanglement-lib` with that library's own code, in value and in CPU time.

Usage: python benchmarks/library_scores.py CHECKOUT [small] [continuous] [dsprites]
CHECKOUT is a clone of github.com/google-research/disentanglement_lib. It needs no TensorFlow here.
"""

import builtins
import sys
import time
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

import crlkit

CASES = {
    "small": (3000, (2, 3, 6, 10)),
    "continuous": (6000, (0, 0, 0)),
    "dsprites": (15_000, (3, 6, 40, 32, 32)),
}
"""The rows, and each factor's number of classes, with 0 for a continuous one."""


def arrays(rows, sizes):
    """Ten codes: one for each factor with some of the others mixed in, noise, and a collapsed one."""
    random = np.random.default_rng(0)
    factors = np.stack([random.integers(n, size=rows) if n else random.normal(size=rows) for n in sizes], 1)
    mixing = np.eye(len(sizes), 10) + 0.3 * random.normal(size=(len(sizes), 10))
    codes = np.tanh((factors - factors.mean(0)) / factors.std(0) @ mixing / 2)
    return factors, (codes + 0.1 * random.normal(size=codes.shape)) * np.r_[np.full(9, 2), 0.01]


class TableSimulator:
    """The library's source of data, over a table. An observation is a row's number."""

    def __init__(self, factors):
        self.factors, self.num_factors = factors, factors.shape[1]
        self.members = [{level: np.flatnonzero(f == level) for level in np.unique(f)} for f in factors.T]

    def sample_factors(self, count, random):
        return self.factors[random.randint(len(self.factors), size=count)]

    def sample_observations(self, count, random):
        return random.randint(len(self.factors), size=count)

    def sample_observations_from_factors(self, factors, random):
        held = (factors == factors[0]).all(0).argmax()
        return random.choice(self.members[held][factors[0, held]], len(factors))


def library_scorers(checkout, factors, codes):
    """The library's functions, with the settings that its study gives them through gin."""
    gin = SimpleNamespace(configurable=lambda *names, **options: lambda function: function, REQUIRED=None)
    sys.modules |= {"gin": gin, "gin.tf": gin, "absl": MagicMock(), "six.moves": builtins}
    sys.path.insert(0, checkout)
    utils, mig, sap, modularity, factor_vae, dci, irs = (
        import_module(f"disentanglement_lib.evaluation.metrics.{name}")
        for name in ("utils", "mig", "sap_score", "modularity_explicitness", "factor_vae", "dci", "irs")
    )
    utils.make_discretizer = discretise = lambda values: utils._histogram_discretize(values, 20).astype(int)
    factor_vae._prune_dims.__defaults__ = (0.05,)
    continuous, split = factors.dtype.kind == "f", -(-2 * len(codes) // 3)
    classes = discretise(factors.T) if continuous else factors.T

    def parts(truth):
        return codes.T[:, :split], truth[:, :split], codes.T[:, split:], truth[:, split:]

    def dci_scores():
        found = dci._compute_dci(*parts(classes))
        return [found[key] for key in ("disentanglement", "completeness", "informativeness_test")]

    def vote():
        source, random = TableSimulator(classes.T), np.random.RandomState(0)
        return factor_vae.compute_factor_vae(
            source, codes.__getitem__, random, None, 64, 10_000, 5000, 10_000
        )["eval_accuracy"]

    return {
        "mig": lambda: mig._compute_mig(codes.T, classes)["discrete_mig"],
        "modularity": lambda: modularity.modularity(utils.discrete_mutual_info(discretise(codes.T), classes)),
        "irs": lambda: irs.scalable_disentanglement_score(discretise(factors.T).T, codes)["avg_score"],
        "sap": lambda: sap._compute_sap(*parts(factors.T), continuous)["SAP_score"],
        "factor_vae": vote,
        "dci": dci_scores,
    }


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def compare(checkout, case):
    factors, codes = arrays(*CASES[case])
    options, totals = {"protocol": "disentanglement-lib", "context": False}, np.zeros(2)
    crlkit.score(factors[:30], codes[:30], **options)  # imports
    for name, scorer in library_scorers(checkout, factors, codes).items():
        theirs, slow = timed(scorer)
        ours, fast = timed(crlkit.score, factors, codes, metrics=name, **options)
        totals += slow, fast
        errors = ", ".join(f"{error:.1e}" for error in np.subtract(list(ours.values()), theirs))
        print(f"{case}, {name}: {np.round(theirs, 6)}, off by {errors}; {slow:.3f} s against {fast:.3f} s")
    print(f"{case}: {totals[0]:.1f} s against {totals[1]:.2f} s, {totals[0] / totals[1]:.0f}x", flush=True)


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        compare(sys.argv[1], case)
