"""Cluster vectors by the subspace that they lie near."""

import torch
from torch import Tensor, nn
from torch.nn import functional

TRIES, ITERATIONS = 6, 25
FLOOR = 1e-3
"""The share of a cluster's variance that is spread over all directions."""


class DirectionMixture(nn.Module):
    """A mixture of angular central Gaussians, which ignores a vector's length and sign."""

    roots: Tensor
    """(clusters, size, size): the Cholesky factor of each covariance."""

    def __init__(self, clusters: int, size: int) -> None:
        super().__init__()
        self.register_buffer("roots", torch.eye(size).repeat(clusters, 1, 1))

    def forward(self, vectors: Tensor) -> Tensor:
        """Each row's cluster."""
        return self._measure(functional.normalize(vectors, dim=1))[0].argmax(0)

    def fit(self, vectors: Tensor, clusters: Tensor | None = None) -> None:
        """To the rows' given clusters, or else by the best of several runs of EM."""
        directions, count = functional.normalize(vectors, dim=1), len(self.roots)
        if clusters is not None:
            self._iterate(directions, functional.one_hot(clusters, count).T.float(), reassign=False)
            return
        starts = torch.randn(TRIES, count, len(vectors), device=vectors.device).softmax(1)
        fits = [(self._iterate(directions, start, reassign=True), self.roots.clone()) for start in starts]
        self.roots.copy_(max(fits, key=lambda fit: fit[0])[1])

    def _iterate(self, directions: Tensor, members: Tensor, *, reassign: bool) -> float:
        """Returns the mean log-likelihood."""
        size, weights = directions.shape[1], members
        floor = FLOOR / size * torch.eye(size, device=directions.device)
        for _ in range(ITERATIONS):
            scatter = (directions.T * weights[:, None]) @ directions
            trace = scatter.diagonal(0, 1, 2).sum(1)[:, None, None]
            self.roots.copy_(torch.linalg.cholesky(scatter / (trace + 1e-12) + floor))
            log_prob, distance = self._measure(directions)
            weights = (log_prob.softmax(0) if reassign else members) / distance
        return float(log_prob.logsumexp(0).mean())

    def _measure(self, directions: Tensor) -> tuple[Tensor, Tensor]:
        """(clusters, rows): log-densities, and squared Mahalanobis distances."""
        distance = (directions @ self.roots.inverse().mT).square().sum(2) + 1e-9
        log_det = self.roots.diagonal(0, 1, 2).log().sum(1, keepdim=True)
        return -log_det - directions.shape[1] / 2 * distance.log(), distance
