"""From each variable's noise to the variable, learned from the rows in which it was set.

A value that was set is independent of the variable's causes. Its noise is not, since it must cancel their
effect. So the noises that predict e_i on those rows are those of its ancestors, and the solution function
z_i = s_i(e_i; e_ancestors) is the flow that removes this dependence.
"""

import numpy as np
import torch
from torch import Tensor, nn

from crlkit.methods.parts.restarts import fit_on_rows
from crlkit.nn.blocks import Blocks
from crlkit.nn.scm import LatentScm
from crlkit.structure.codes import ancestors, cause_strengths, strongest_dag

Marked = tuple[Tensor, Tensor]
"""(rows, codes) values, and the mask of those that were set."""
STEPS = 400
WEAKEST_IN_CLIPS = 0.03


class Solution(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.flow = LatentScm(Blocks([1] * size), width=32)
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    @property
    def ancestors(self) -> Tensor:
        return self.flow.parents > 0

    def forward(self, values: Tensor) -> Tensor:
        values = (values - self.mean) / self.deviation
        return self.flow.inverse(values.reshape(-1, len(self.mean)))[0].view(values.shape)

    def fit(self, causes: Tensor, training: Marked, validation: Marked, most_steps: int) -> None:
        """`causes` is true at [variable, ancestor]. The flow starts as the identity."""
        self.mean.copy_(training[0].mean(0))
        self.deviation.copy_(training[0].std(0, correction=0).clamp(1e-6))
        self.flow.set_parents(causes)
        self.flow.affine.scale_for(self.flow.parents)

        def nll(rows: Tensor, _: float) -> Tensor:
            return -(self.flow.log_prob((rows[:, 0] - self.mean) / self.deviation) * rows[:, 1]).sum(1).mean()

        splits = (torch.stack([values, marks & causes.any(1)], 1) for values, marks in (training, validation))
        fitted, held_out = (rows[rows[:, 1].any(1)] for rows in splits)
        if len(fitted) and len(held_out):
            fit_on_rows(self, nll, fitted, held_out, min(STEPS, most_steps))


def predictable(values: Tensor, given: Tensor) -> Tensor:
    """The covariance of the part of `values` that is linear in `given`."""
    explained = torch.linalg.qr(given - given.mean(0)).Q.T @ (values - values.mean(0))
    return explained.T @ explained / max(len(values), 1)


def find_ancestors(noise: Tensor, targets: Tensor, allowed: Tensor) -> Tensor:
    """True at [variable, ancestor]. A false one does little harm, so weak evidence counts."""
    strengths = _strengths(noise, targets, allowed, weakest=0)
    return torch.from_numpy(ancestors(strongest_dag(strengths))).to(noise.device)


def find_parents(codes: Tensor, allowed: Tensor) -> Tensor:
    """True at [child, parent], from rows in which nothing was set."""
    return torch.from_numpy(_strengths(codes, torch.ones_like(codes).bool(), allowed) > 0).to(codes.device)


def clip_parents(codes: Tensor, targets: Tensor, within_frame: Tensor) -> Tensor:
    """(lags + 1, child, parent), from (clips, lags + 1, codes). `within_frame` holds the candidates of lag 0.

    What a code's own past predicts linearly is taken out first, since it would dwarf all other causes.
    """
    frames, size = codes.shape[1:]
    table, found = codes.flip(1).flatten(1).cpu().double().numpy(), np.zeros((size, frames * size))
    for code, usable in enumerate((~targets[:, -1]).T.cpu().numpy()):
        rows, own = table[usable], np.arange(code, frames * size, size)
        past = np.column_stack([rows[:, own[1:]], np.ones(len(rows))])
        left = rows[:, code] - past @ np.linalg.lstsq(past, rows[:, code], rcond=None)[0]
        allowed = [*np.flatnonzero(within_frame[code].tolist()).tolist(), *range(size, frames * size)]
        found[code] = cause_strengths(left, rows, allowed, WEAKEST_IN_CLIPS)
        found[code, own[1]] = len(rows) and left.var() < 0.9 * rows[:, code].var()
    found[:, :size] = strongest_dag(found[:, :size])
    return torch.from_numpy(found > 0).view(size, frames, size).transpose(0, 1)


def _strengths(values: Tensor, usable: Tensor, allowed: Tensor, **options: float) -> np.ndarray:
    table = values.cpu().numpy()
    return np.array(
        [
            cause_strengths(table[rows, code], table[rows], np.flatnonzero(among).tolist(), **options)
            for code, (rows, among) in enumerate(zip(usable.T.cpu().numpy(), allowed.tolist(), strict=True))
        ]
    )
