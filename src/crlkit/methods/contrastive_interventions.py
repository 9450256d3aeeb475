"""Linear causal representations from interventions (Buchholz, Rajendran, Rosenfeld, Aragam, Schölkopf and
Ravikumar, NeurIPS 2023). Environment 0 is observational, and environment k sets the code z_k.

    model     B·z ~ N(b, I), with B = D·(I − A).  In environment k, row k of B is λ_k·z_k, with its own mean.
    log-odds  a_k + b_k·z_k + (λ_k·z_k)² − (B_k·z)²

With `objective="paper"`, a network gives z, and the loss is the cross-entropy of these log-odds, with
penalties on A's edges and cycles. Where environments hardly overlap, the odds say little. So the default

1. takes as a chart the smoothest functions of the latents whose means tell the environments apart,
2. fits the model's likelihood to the chart's means and covariances, from many starts at once, and
3. fits the likelihood and the cross-entropy together, with a flow on the chart and mechanisms that may bend.

Steps 2 and 3 alternate.
"""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from crlkit.core.errors import CrlkitError, UnsupportedData
from crlkit.methods.base import Batch, Method, Task
from crlkit.methods.parts.autoencoder import CodeSettings
from crlkit.methods.parts.learned_causes import LearnedCauses, LearnedCausesSettings, numbered
from crlkit.methods.parts.restarts import Latents, Learner, fit_on_rows
from crlkit.nn.blocks import Blocks
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.readout import Readout, best_directions, moment
from crlkit.nn.refitting import minimise
from crlkit.nn.scm import LatentScm
from crlkit.nn.unmixing import Unmixing
from crlkit.nn.unrolling import roughness
from crlkit.structure.codes import ancestors, graph_among

WEAKEST_CAUSE = 0.05
"""In nats per row. Unpaired rows leave more of one code in another than pairs do."""
STARTS, LINEAR_STEPS = 32, 400
ROUNDS, CONTRAST_WEIGHT = 3, 10.0
SPARSITY, ACYCLICITY, CENTRING = 1e-3, 1e-2, 0.1


class ContrastiveInterventionsSettings(LearnedCausesSettings, CodeSettings):
    observational: int = Field(0, ge=0)
    """The number of the environment in which nothing was set."""


class ContrastiveInterventions(Method):
    """Variables and their graph from unpaired environments, each of which sets one unknown variable."""

    name = "contrastive-interventions"
    needs = frozenset({"environment"})
    identifies = (
        "Each variable up to order and scale, and the graph, if the mechanisms are linear and Gaussian, "
        "one environment is observational, and each other one cuts one variable from its causes."
    )
    Settings = ContrastiveInterventionsSettings
    settings: ContrastiveInterventionsSettings
    model: LearnedCauses

    def __init__(self, task: Task, settings: ContrastiveInterventionsSettings) -> None:
        super().__init__(task, settings)
        size = settings.codes or min(task.variable_count, task.environments - 1)
        if task.environments <= size:
            raise UnsupportedData(
                f"{size} codes need {size + 1} environments, not {task.environments}. Lower --codes."
            )
        if settings.observational >= task.environments:
            raise CrlkitError(f"The last environment is {task.environments - 1}. Lower --observational.")
        learner = LogOdds if settings.objective == "paper" else EnvironmentLikelihood
        self.model = LearnedCauses(
            task,
            settings,
            numbered(size),
            lambda inputs: learner(inputs, size, task.environments, settings.attempt_steps),
            self._environment,
        )

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        return self.model.loss(batch, progress)

    def _environment(self, batch: Batch) -> Tensor:
        """Counted from the observational one."""
        assert batch.environment is not None
        return (batch.environment - self.settings.observational) % self.task.environments


class _FromEnvironments(Learner):
    targets: Tensor
    """(environments, codes), true at the code that each sets."""

    def __init__(self, size: int, environments: int, steps: int) -> None:
        super().__init__()
        self.size, self.steps = size, steps
        in_turn = functional.one_hot(torch.arange(environments - 1) % size, size)
        self.register_buffer("targets", functional.pad(in_turn, (0, 0, 1, 0)).bool())

    def parents(self, training: Latents) -> Tensor:
        codes, targets = self(training.values).cpu().numpy(), self.targets[training.side].cpu().numpy()
        return torch.from_numpy(graph_among(codes, targets, WEAKEST_CAUSE))[None]

    def undisturbed(self, training: Latents) -> Tensor:
        return training.values[training.side == 0]


class EnvironmentLikelihood(_FromEnvironments):
    def __init__(self, inputs: int, size: int, environments: int, steps: int) -> None:
        super().__init__(size, environments, steps)
        self.chart, self.flow = nn.Linear(inputs, size).requires_grad_(False), Unmixing(size, 4)
        self.scm = LatentScm(Blocks([1] * size), form="spline", width=16)
        self.set_values = nn.Parameter(torch.zeros(environments, 2 * size))

    def forward(self, latents: Tensor) -> Tensor:
        return self.flow(self.chart(latents))[0]

    def fit(self, training: Latents, validation: Latents) -> float:
        self._fit_chart(training)
        for _ in range(ROUNDS):
            self._fit_linear_model(self(training.values), training.side)
            codes, targets = self(training.values).cpu().numpy(), self.targets[training.side].cpu().numpy()
            self.scm.set_parents(torch.from_numpy(ancestors(graph_among(codes, targets, weakest=0))))
            loss = fit_on_rows(self, self._nll, training, validation, -(-2 * self.steps // ROUNDS), 0.005)
        return loss

    def _fit_chart(self, rows: Latents) -> None:
        centred, members = rows.values - rows.values.mean(0), functional.one_hot(rows.side).float()
        means = members.T @ centred / members.sum(0).clamp(1)[:, None]
        weights = best_directions(moment(means) + 1e-3 * moment(centred), roughness(centred))[:, : self.size]
        weights = weights @ best_directions(moment(centred @ weights), moment(centred @ weights))
        self.chart.weight.copy_(weights.T)
        self.chart.bias.copy_(-rows.values.mean(0) @ weights)

    def _fit_linear_model(self, chart: Tensor, environment: Tensor) -> None:
        """Its likelihood needs only each environment's moments. Spare environments choose their targets."""
        size, count, device = self.size, len(self.targets), chart.device
        padded = functional.pad(chart, (0, 1), value=1)
        moments = torch.stack([moment(padded[environment == number]) for number in range(count)])
        covariances = moments[:, :-1, :-1] - moments[:, :-1, -1:] * moments[:, -1:, :-1]
        usual, reading = (
            torch.randn(STARTS, size, size + end, device=device).requires_grad_() for end in (1, 0)
        )
        eye = torch.eye(size, device=device)
        choices = torch.ones_like(eye[:1]) if count > size + 1 else eye

        def losses() -> tuple[Tensor, Tensor]:
            """(starts,) and (starts, environments − 1): the loss and the targets."""
            rows = 0.5 * torch.einsum("sij,ejk,sik->sei", usual, moments, usual)
            own = (
                0.5 * (torch.einsum("sij,ejk,sik->sei", reading, covariances[1:], reading) + 1e-6).log() + 0.5
            )
            # Replacing row k of B multiplies its determinant by this.
            factor = (reading @ usual[..., :-1].inverse()).diagonal(0, 1, 2).abs().log()[:, None]
            best = (own - factor - rows[:, 1:] - choices.log()).min(2)
            return rows.sum((1, 2)) + best.values.sum(1) - count * usual[..., :-1].slogdet()[1], best.indices

        minimise(lambda _: losses()[0].sum(), [usual, reading], min(LINEAR_STEPS, self.steps), 0.05)
        totals, targets = losses()
        start = totals.nan_to_num(torch.inf).argmin()
        self.targets[1:] = functional.one_hot(targets[start], size)
        turn = reading[start].T * reading[start].diagonal().sign()
        self.flow.linear[-1] @= turn / (chart @ turn).std(0, correction=0).clamp(1e-6)

    def _nll(self, rows: Latents, _: float) -> Tensor:
        codes, log_det = self.flow(self.chart(rows.values))
        log_set = Gaussian.from_output(self.set_values, 0).log_prob(codes[:, None])
        log_probs = torch.where(self.targets, log_set, self.scm.log_prob(codes)[:, None]).sum(2)
        log_shares = rows.side.bincount(minlength=len(self.targets)).add(1).log()
        contrast = functional.cross_entropy(log_probs + log_shares, rows.side)
        return CONTRAST_WEIGHT * contrast + functional.nll_loss(log_probs, rows.side) - log_det.mean()


class LogOdds(_FromEnvironments):
    """Environments beyond one for each code are taken to set the codes in turn."""

    def __init__(self, inputs: int, size: int, environments: int, steps: int) -> None:
        super().__init__(size, environments, steps)
        self.encoder, self.weights = Readout(inputs, size, 128), nn.Parameter(torch.zeros(size, size))
        self.scales = nn.Parameter(torch.ones(size))
        self.terms = nn.Parameter(torch.tensor([0.0, 1, 1])[:, None].repeat(1, environments - 1))

    def forward(self, latents: Tensor) -> Tensor:
        return self.encoder(latents)

    def fit(self, training: Latents, validation: Latents) -> float:
        return fit_on_rows(self, self._loss, training, validation, 2 * self.steps, 0.005)

    def _loss(self, rows: Latents, _: float) -> Tensor:
        codes, eye = self(rows.values), torch.eye(self.size, device=rows.side.device)
        adjacency, (a, b, precision), chosen = (
            self.weights * (1 - eye),
            self.terms,
            self.targets[1:].float().T,
        )
        own, noise = codes @ chosen, (codes @ (eye - adjacency).T * self.scales) @ chosen
        odds = a + b * own + (precision * own).square() - noise.square()
        members = functional.one_hot(rows.side, len(self.targets)).float()
        members = members / members.sum(0).clamp(1)
        entropy = (
            members[:, :1] * functional.softplus(-odds) + members[:, 1:] * functional.softplus(odds)
        ).sum(0)
        cycles = adjacency.square().matrix_exp().trace() - self.size
        centre = (members[:, 0] @ codes).square().sum()
        return entropy.mean() + SPARSITY * adjacency.abs().sum() + ACYCLICITY * cycles + CENTRING * centre
