import numpy as np
import pytest


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def pair(random):
    """Three factors, and four codes that are neither perfect nor useless."""
    factors = random.normal(size=(200, 3))
    mixing = np.eye(3, 4) + 0.3 * random.normal(size=(3, 4))
    return factors, np.tanh(factors @ mixing) + 0.1 * random.normal(size=(200, 4))
