"""Time a training step of the transition prior beside loops over coordinates with autograd Jacobians.

Usage: python benchmarks/transition_prior.py
"""

import statistics
import time

import torch
from torch import nn

from crlkit.nn.gaussians import standard_log_prob
from crlkit.nn.layers import mlp
from crlkit.nn.transitions import TransitionPrior

CODES, LAG, WIDTH, REPEATS = 57, 2, 32, 11


def by_jacobians(network, inputs):
    """Each row's Jacobian, and the noise from the same forward pass."""
    jacobian, noise = torch.vmap(torch.func.jacrev(lambda row: (network(row),) * 2, has_aux=True))(inputs)
    return noise, jacobian[..., -1]


def by_one_gradient(network, inputs):
    """The quickest loop: rows are independent, so the gradient of their sum holds every slope."""
    noise = network(inputs)
    return noise, torch.autograd.grad(noise.sum(), inputs, create_graph=True)[0][:, -1:]


class LoopedPrior(nn.Module):
    """For each coordinate, a network of the same size as in the batched prior."""

    def __init__(self, differentiate):
        super().__init__()
        self.networks = nn.ModuleList(mlp(LAG * CODES + 1, WIDTH, WIDTH, 1) for _ in range(CODES))
        self.differentiate = differentiate

    def log_prob(self, windows):
        past, columns = windows[:, :-1].flatten(1), []
        for network, value in zip(self.networks, windows[:, -1].split(1, dim=1), strict=True):
            noise, slope = self.differentiate(network, torch.cat([past, value], 1))
            columns.append(standard_log_prob(noise) + slope.abs().log())
        return torch.cat(columns, 1)


def seconds_of_step(prior, optimizer, windows):
    started = time.perf_counter()
    optimizer.zero_grad()
    (-prior.log_prob(windows).mean()).backward()
    optimizer.step()
    return time.perf_counter() - started


def main():
    torch.manual_seed(0)
    priors = [TransitionPrior(CODES, LAG, WIDTH), LoopedPrior(by_jacobians), LoopedPrior(by_one_gradient)]
    pairs = [(prior, torch.optim.Adam(prior.parameters(), fused=True)) for prior in priors]
    print(f"{CODES} codes, lag {LAG}, threads: {torch.get_num_threads()}")
    # A default step here, and one of CausalVerse's 16 clips of 16 frames.
    for transitions in (64, 224):
        windows = torch.randn(transitions, LAG + 1, CODES, requires_grad=True)
        rounds = [[seconds_of_step(*pair, windows) for pair in pairs] for _ in range(REPEATS)]
        batched, *loops = (1000 * statistics.median(column) for column in zip(*rounds, strict=True))
        for name, looped in zip(("Jacobians", "one gradient"), loops, strict=True):
            print(f"{transitions} transitions, {batched:.1f} ms; with {name}: {looped / batched:.1f}×")


if __name__ == "__main__":
    main()
