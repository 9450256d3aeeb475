"""CaRiNG (Chen, Shen, Chen, Song, Sun, Yao, Liu and Zhang, ICML 2024).

    encoder   q(y_t | x_{t−μ:t})
    decoder   x̂_t = g(y_t)
    codes     z_t = y_t + F·y_{t−r:t−1}
    prior     p(z_t | z_{t−L:t−1}) = Π_i p(z_{t,i} | z_{t−L:t−1})

The window lets the encoder fill in what one frame hides. The filter F lets a frame depend on earlier codes,
as with an afterimage, and takes that trace out of the codes. CausalVerse's program has μ = 2 and no filter.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Task, redefault
from crlkit.methods.sequential import SequentialSettings, SequentialVae, windows
from crlkit.nn.layers import mlp


class CaringSettings(SequentialSettings):
    context: int = Field(2, ge=0, le=64)
    """μ, the earlier frames that the encoder reads. Short clips lower it."""
    memory: int = Field(4, ge=0, le=64)
    """r, the earlier frames that the filter reads. Short clips lower it."""
    batch_size: int = redefault("batch_size", 8)


class Caring(SequentialVae):
    """TDRL with codes from a window of frames, for when one frame does not determine the state."""

    name = "caring"
    identifies = "What TDRL does, where only a window of frames needs to determine the variables."
    Settings = CaringSettings
    decode = None  # type: ignore[assignment]  # one frame's codes do not determine that frame

    def __init__(self, task: Task, settings: CaringSettings) -> None:
        super().__init__(task, settings)
        spare = task.frames - settings.lag - 1
        self.context = min(settings.context, spare)
        self.memory = min(settings.memory, spare - self.context)
        self.context_frames = self.context + self.memory + 1
        self.clip_frames = min(task.frames, self.clip_frames + self.context_frames - 1)
        self.correction = mlp((self.context + 1) * 2 * self.size, settings.width, 2 * self.size)
        # With both at zero it starts as TDRL, and learns what earlier frames add.
        self.filter = nn.Parameter(torch.zeros(self.memory * self.size, self.size))
        for parameter in self.correction[-1].parameters():
            nn.init.zeros_(parameter)

    def infer(self, clips: Tensor) -> Tensor:
        runs = windows(super().infer(clips), self.context + 1)
        return runs[:, :, -1] + self.correction(runs.flatten(2))

    def filtered(self, unmixed: Tensor) -> Tensor:
        runs = windows(unmixed, self.memory + 1)
        return runs[:, :, -1] + runs[:, :, :-1].flatten(2) @ self.filter
