"""Published programs split rows by position, and so trust them to be shuffled."""

from crlkit.metrics.base import named
from crlkit.metrics.problem import Problem, standardise


def sorted_rows(problem: Problem) -> list[str]:
    factors = standardise(problem.factors)
    # Neighbours in a shuffled file are unrelated.
    likeness = (factors[1:] * factors[:-1]).mean(0)
    names = [
        name
        for name, value in named(problem.names, likeness).items()
        if value > 0.1 + 4 / len(factors) ** 0.5
    ]
    warning = (
        f"The rows are sorted or grouped by {', '.join(names)}, but this protocol fits on the first rows and "
        "scores on the last. Shuffle the rows, or use the default protocol."
    )
    return [warning] if names else []
