"""The published programs' protocols, flaws included, for comparison with their tables."""

from dataclasses import replace

import numpy as np

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.metrics.base import Metric
from crlkit.metrics.problem import Problem
from crlkit.metrics.protocols import disentanglement_lib as library
from crlkit.metrics.protocols.causalverse import CausalVerseMcc, CausalVerseR2, VideoMcc, VideoR2
from crlkit.metrics.protocols.icm_vae import IcmVaeDci, UnbinnedIrs

PROTOCOLS = ("default", "causalverse", "causalverse-video", "icm-vae", "disentanglement-lib")


def published_metrics(protocol: str, top: int) -> dict[str, Metric]:
    """The metrics that a protocol defines in its own way."""
    if top < 1:
        raise CrlkitError(f"--top counts factors, so it cannot be {top}. Give 1 or more.")
    metrics: dict[str, dict[str, Metric]] = {
        "causalverse": {"mcc": CausalVerseMcc(), "r2": CausalVerseR2()},
        "causalverse-video": {"mcc": VideoMcc(top), "r2": VideoR2()},
        "icm-vae": {"dci": IcmVaeDci(), "irs": UnbinnedIrs()},
        "disentanglement-lib": {
            "dci": library.LibraryDci(),
            "irs": library.LibraryIrs(),
            "mig": library.LibraryMig(),
            "sap": library.LibrarySap(),
            "modularity": library.LibraryModularity(),
            "factor_vae": library.LibraryFactorVae(),
        },
    }
    return metrics.get(protocol, {})


def as_published(problem: Problem) -> Problem:
    """The programs know only complete rows of numbers, whatever a factor's kind."""
    complete = ~np.isnan(problem.factors).any(1)
    if complete.sum() < 5:
        raise CrlkitError("Published protocols need rows with every factor known. Use the default protocol.")
    variables = tuple(Variable(name) for name in problem.names)
    return replace(problem if complete.all() else problem.take(complete), variables=variables)
