"""CaRiNG (Chen, Shen, Chen, Song, Sun, Yao, Liu and Zhang, ICML 2024).

    encoder   q(z_t | x_{t−μ:t})
    decoder   x̂_t = g(z_{t−r:t})
    prior     p(z_t | z_{t−L:t−1}) = Π_i p(z_{t,i} | z_{t−L:t−1})

CausalVerse's program has μ = 2 and r = 0. With r = 0 the codes must hold any trace that earlier states left
in the frame, so the default is r = 1.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Task
from crlkit.methods.sequential import SequentialSettings, SequentialVae, windows
from crlkit.nn.layers import mlp


class CaringSettings(SequentialSettings):
    context: int = Field(4, ge=2, le=64)
    """Frames that the encoder reads, μ + 1."""
    decoded_frames: int = Field(2, ge=1, le=2)
    """Frames whose codes the decoder reads, r + 1."""


class Caring(SequentialVae):
    """TDRL with an encoder that reads a window of frames, for when one frame does not determine the state."""

    name = "caring"
    identifies = "What TDRL does, where only a window of frames needs to determine the variables."
    Settings = CaringSettings
    settings: CaringSettings

    def __init__(self, task: Task, settings: CaringSettings) -> None:
        super().__init__(task, settings, decoded_frames=settings.decoded_frames)
        self.context_frames = settings.context
        self.clip_frames = min(task.frames, self.clip_frames + settings.context - 1)
        # Short clips are padded with their first frame, as `encode` sees the start of every clip.
        self.padding = max(0, settings.lag + settings.context - self.clip_frames)
        inputs = settings.context * 2 * self.codes
        self.filter = nn.Linear(inputs, 2 * self.codes)
        self.correction = mlp(inputs, settings.width, 2 * self.codes)
        with torch.no_grad():
            # It starts as TDRL, reading the last frame, and learns what earlier ones add.
            self.filter.weight.zero_()[:, -2 * self.codes :] = torch.eye(2 * self.codes)
            self.correction[-1].get_parameter("weight").zero_()

    def infer(self, clips: Tensor) -> Tensor:
        frames = super().infer(clips)
        frames = torch.cat([frames[:, :1].expand(-1, self.padding, -1), frames], 1)
        features, couplings = frames.tensor_split([2 * self.codes], -1)
        context = windows(features, self.context_frames).flatten(2)
        return torch.cat(
            [self.filter(context) + self.correction(context), couplings[:, -context.shape[1] :]], -1
        )
