"""Random numbers that depend on given keys alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(*keys: int) -> Iterator[None]:
    """PyTorch's generators as a function of the keys, and put back afterwards for the caller."""
    with torch.random.fork_rng([torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))
        yield
