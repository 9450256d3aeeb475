"""The prior over clips that TDRL, CaRiNG and IDOL share. Its divergence for a frame is

    E[ log q(z_t) − (1 − a)·log p(z_t | z_{t−L:t−1}) − a·log N(z_t; 0, I) ]

with the transition prior of `crlkit.nn.transitions`. The papers give N(0, I) the first L frames of each clip.
Here it gets the share a of every frame, so that the objective does not change with the length of a clip.
"""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.methods.base import Method, Task, TrainingRows, redefault
from crlkit.methods.parts.autoencoder import Autoencoder, PosteriorSample, UnmixingSettings, as_posterior
from crlkit.nn.gaussians import standard_log_prob
from crlkit.nn.refitting import minimise
from crlkit.nn.transitions import TransitionPrior

REFIT_FRAMES, REFIT_BATCH = 32_768, 512
PRIOR_RATE = 2.0
"""The learning rate of all but the encoder and decoder, as a multiple of theirs."""


class SequentialSettings(UnmixingSettings):
    lag: int = Field(2, ge=1, le=16)
    """How many earlier frames the transition prior reads."""
    transitions: int = Field(3, ge=1, le=256)
    """Transitions in each training clip, where the data's clips are long enough."""
    marginal_share: float = Field(0.2, gt=0, lt=1)
    """a, the share of the prior that is N(0, I). It gives the codes their scale."""
    prior_width: int = Field(32, ge=4, le=512)
    """The width of each code's network in the prior."""
    refit_steps: int = Field(600, ge=0)
    """Steps after training that fit the unmixing and the prior alone, in large batches."""
    unmixing_layers: int = redefault("unmixing_layers", 4, UnmixingSettings)
    signal_to_noise: float = redefault("signal_to_noise", 1500.0, UnmixingSettings)
    batch_size: int = redefault("batch_size", 12)
    min_steps: int = redefault("min_steps", 1200)
    tolerance: float = redefault("tolerance", 0.1)


class ClipPrior(nn.Module):
    def __init__(
        self, task: Task, settings: SequentialSettings, size: int, instantaneous: bool = False
    ) -> None:
        super().__init__()
        if task.frames <= settings.lag:
            raise CrlkitError(
                f"--lag {settings.lag} needs clips of {settings.lag + 1} frames, but the longest has "
                f"{task.frames}. Lower --lag or --stride, or use longer clips."
            )
        self.settings, self.clip_frames = settings, min(task.frames, settings.lag + settings.transitions)
        self.prior = TransitionPrior(size, settings.lag, settings.prior_width, instantaneous)

    def transitions(self, codes: Tensor) -> Tensor:
        """(batch, frames, codes) to (batch, transitions, lag + 1, codes)."""
        return windows(codes, self.settings.lag + 1)

    def divergence(self, draw: PosteriorSample, transitions: Tensor) -> dict[str, Tensor]:
        """Its two terms. `transitions` are those of the draw's last frames."""
        share, entropy = self.settings.marginal_share, draw.entropy
        log_prior = self.prior.log_prob(transitions.flatten(0, 1)).sum(1).mean()
        return {
            "transitions": (share - 1) * (log_prior + entropy[:, -transitions.shape[1] :].mean()),
            "marginal": -share * (standard_log_prob(draw.codes).sum(2).mean() + entropy.mean()),
        }

    def bound(
        self, reconstruction: Tensor, divergence: dict[str, Tensor], progress: Tensor
    ) -> dict[str, Tensor]:
        """The terms of the loss, with the divergence weighted by β and annealed."""
        weight = self.settings.beta * self.settings.kl_weight(progress)
        return {"reconstruction": reconstruction} | {name: weight * term for name, term in divergence.items()}

    def survey(self, training: TrainingRows, infer: Callable[[Tensor], Tensor], clips: int) -> Tensor:
        """What `infer` gives for this many clips."""
        batches = training.batches(self.settings.batch_size, clips)
        return torch.cat([infer(batch.observations) for batch in batches])

    def refit(
        self,
        method: Method,
        training: TrainingRows,
        autoencoder: Autoencoder,
        infer: Callable[[Tensor], Tensor],
        divergence: Callable[[PosteriorSample], dict[str, Tensor]],
    ) -> None:
        """Fit the unmixing and the prior alone, which is cheap enough for large batches."""
        statistics = self.survey(training, infer, -(-REFIT_FRAMES // method.clip_frames))
        clips = -(-REFIT_BATCH // statistics.shape[1])

        def loss(_: float) -> Tensor:
            chosen = torch.randint(len(statistics), (clips,), device=statistics.device)
            terms = divergence(autoencoder.sample(as_posterior(statistics[chosen])))
            return torch.stack(list(terms.values())).sum()

        self.prior.train()
        parameters = autoencoder.parameter_groups(method, PRIOR_RATE)[-1]["params"]
        minimise(loss, parameters, self.settings.shortened(self.settings.refit_steps))
        self.prior.eval()


def windows(sequence: Tensor, length: int) -> Tensor:
    """Every run of `length` frames: (batch, frames, features) to (batch, runs, length, features)."""
    return sequence.unfold(1, length, 1).transpose(2, 3)
