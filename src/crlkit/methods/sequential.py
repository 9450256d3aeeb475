"""The sequential VAE that TDRL, CaRiNG and IDOL vary. Its loss for a frame x_t is

    E[ −log p(x_t | z_t) + β·(log q(z_t) − (1 − a)·log p(z_t | z_{t−L:t−1}) − a·log N(z_t; 0, I)) ]

with the transition prior of `crlkit.nn.transitions`. The papers give N(0, I) the first L frames of each clip.
Here it gets the share a of every frame, so that the objective does not change with the length of a clip.
"""

import torch
from pydantic import Field
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.methods.base import Batch, Task, TrainingRows, redefault
from crlkit.methods.variational import UnmixedVae, UnmixingSettings
from crlkit.nn.gaussians import Gaussian, standard_log_density
from crlkit.nn.refitting import minimise
from crlkit.nn.transitions import TransitionPrior

REFIT_FRAMES, REFIT_BATCH = 32_768, 512
START_LOG_VARIANCE = -7.0


class SequentialSettings(UnmixingSettings):
    lag: int = Field(2, ge=1, le=16)
    """How many earlier frames the transition prior reads."""
    transitions: int = Field(3, ge=1, le=256)
    """Transitions in each training clip, where the data's clips are long enough."""
    marginal_share: float = Field(0.2, gt=0, lt=1)
    """a, the share of the prior that is N(0, I). It gives the codes their scale."""
    prior_width: int = Field(32, ge=4, le=512)
    """The width of each code's network in the prior."""
    unmixing_layers: int = Field(4, ge=0, le=32)
    """Coupling layers between the networks and the codes. With 0 that map is linear."""
    signal_to_noise: float = Field(1500.0, gt=0)
    """The total variance of an observation over σ², the decoder's noise. Raise it to keep fainter detail."""
    refit_steps: int = Field(600, ge=0)
    """Steps after training that fit the unmixing and the prior alone, in large batches."""
    batch_size: int = redefault("batch_size", 12)
    min_steps: int = redefault("min_steps", 1200)
    tolerance: float = redefault("tolerance", 0.1)


class SequentialVae(UnmixedVae):
    """A subclass may let the encoder read a window of frames, and add penalties."""

    needs = frozenset({"order"})
    Settings = SequentialSettings
    settings: SequentialSettings
    instantaneous = False

    def __init__(self, task: Task, settings: SequentialSettings) -> None:
        if task.frames <= settings.lag:
            raise CrlkitError(
                f"--lag {settings.lag} needs clips of {settings.lag + 1} frames, but the longest has "
                f"{task.frames}. Lower --lag or --stride, or use longer clips."
            )
        self.size = settings.codes or task.variable_count
        super().__init__(task, settings, self.size)
        self.prior = TransitionPrior(self.size, settings.lag, settings.prior_width, self.instantaneous)
        self.clip_frames = min(task.frames, settings.lag + settings.transitions)

    def infer(self, clips: Tensor) -> Tensor:
        """The means and log-variances of q for the last frames of each clip, (batch, frames, 2·size)."""
        return self.encoder(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])

    def penalties(self, transitions: Tensor) -> dict[str, Tensor]:
        """Further terms, in nats a frame, from windows of lag + 1 codes."""
        return {}

    def filtered(self, unmixed: Tensor) -> Tensor:
        """The codes of the last frames. A map across frames must leave each frame's volume as it is."""
        return unmixed

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        posterior = Gaussian.from_output(self.infer(batch.observations), START_LOG_VARIANCE)
        drawn, weight = posterior.sample(), self.settings.beta * self.warmth(progress)
        shown = batch.observations[:, -drawn.shape[1] :]
        terms = {name: weight * term for name, term in self._divergence(posterior, drawn).items()}
        return {"reconstruction": self.reconstruction(drawn.flatten(0, 1), shown.flatten(0, 1))} | terms

    def finish(self, training: TrainingRows) -> None:
        """Fit the unmixing and the prior alone, which is cheap enough for large batches."""
        inferred = self.survey(training, REFIT_FRAMES)

        def loss(_: float) -> Tensor:
            chosen = torch.randint(
                len(inferred), (-(-REFIT_BATCH // inferred.shape[1]),), device=inferred.device
            )
            posterior = Gaussian.from_output(inferred[chosen], START_LOG_VARIANCE)
            return torch.stack(list(self._divergence(posterior, posterior.sample()).values())).sum()

        self.prior.train()
        minimise(
            loss, self.parameter_groups()[-1]["params"], self.settings.shortened(self.settings.refit_steps)
        )
        self.prior.eval()

    def survey(self, training: TrainingRows, frames: int) -> Tensor:
        """`infer` of clips with about this many frames in all."""
        batches = training.batches(self.settings.batch_size, -(-frames // self.clip_frames))
        return torch.cat([self.infer(batch.observations) for batch in batches])

    def codes(self, inferred: Tensor) -> Tensor:
        """The codes at the means that `infer` gave, (batch, frames, size)."""
        return self.filtered(self._unmixed(inferred[..., : self.size])[0])

    def encode(self, observations: Tensor) -> Tensor:
        clips = observations if self.context_frames > 1 else observations[:, None]
        return self.codes(self.infer(clips))[:, -1]

    def _unmixed(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        unmixed, log_volume = self.unmixing(coordinates.flatten(0, 1))
        return unmixed.view(coordinates.shape), log_volume.view(coordinates.shape[:2])

    def _divergence(self, posterior: Gaussian, drawn: Tensor) -> dict[str, Tensor]:
        unmixed, log_volume = self._unmixed(drawn)
        entropy, share = posterior.entropy().sum(2) + log_volume, self.settings.marginal_share
        runs = windows(self.filtered(unmixed), self.settings.lag + 1)
        transitions = runs.flatten(0, 1)
        conditional = self.prior.log_density(transitions).sum(1).mean() + entropy[:, -runs.shape[1] :].mean()
        marginal = standard_log_density(unmixed).sum(2).mean() + entropy.mean()
        terms = {"transitions": (share - 1) * conditional, "marginal": -share * marginal}
        return terms | self.penalties(transitions)


def windows(sequence: Tensor, length: int) -> Tensor:
    """Every run of `length` frames: (batch, frames, features) to (batch, runs, length, features)."""
    return sequence.unfold(1, length, 1).transpose(2, 3)
