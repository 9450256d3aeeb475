"""Time-contrastive learning (Hyvärinen and Morioka, NeurIPS 2016).

    features   h(x_t)
    loss       the cross-entropy of a linear classifier that tells from h which segment of its clip x_t is in
    codes      linear ICA of h

The features are the sources' sufficient statistics up to a linear map, which the ICA undoes. CausalVerse's
program adds a reconstruction term and leaves out the ICA.
"""

import warnings

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from crlkit.methods.base import Batch, Method, Task, TrainingRows, redefault
from crlkit.methods.parts.autoencoder import CodeSettings, sample_observations
from crlkit.nn.calibration import calibrate_encoder
from crlkit.nn.encoders import build_encoder

SURVEY_ROWS = 8192


class TclSettings(CodeSettings):
    segments: int = Field(256, ge=2)
    """Into how many equal stretches the longest clip is cut, at most one per frame."""
    batch_size: int = redefault("batch_size", 128)
    # A classifier soon learns a few hundred episodes by heart, so it may stop early.
    min_steps: int = redefault("min_steps", 150)
    tolerance: float = redefault("tolerance", 0.05)


class Tcl(Method):
    """Features that tell segments of time apart, unmixed by linear ICA."""

    name = "tcl"
    needs = frozenset({"order"})
    identifies = (
        "One statistic of each independent source, if its distribution changes enough between segments of "
        "time: the source itself where the mean changes, its size where the variance does."
    )
    Settings = TclSettings
    settings: TclSettings
    clip_frames = 1
    centre: Tensor
    unmixing: Tensor

    def __init__(self, task: Task, settings: TclSettings) -> None:
        super().__init__(task, settings)
        codes = settings.codes or task.variable_count
        self.encoder = build_encoder(task.shape, codes, task.backbone, settings.width)
        self.classifier = nn.Linear(codes, min(settings.segments, task.frames))
        self.register_buffer("centre", torch.zeros(codes))
        self.register_buffer("unmixing", torch.eye(codes))

    def prepare(self, training: TrainingRows) -> None:
        calibrate_encoder(self.encoder, sample_observations(training, self.task.shape))

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        assert batch.time is not None
        segment = batch.time[:, 0] * self.classifier.out_features // self.task.frames
        logits = self.classifier(self.encoder(batch.observations[:, 0]))
        # The biases that Gaussian segments need. Left to grow by themselves, they lag, and the features bend.
        offsets = 0.5 * self.classifier.weight.square().sum(1)
        return {"segment": functional.cross_entropy(logits - offsets, segment)}

    def finish(self, training: TrainingRows) -> None:
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning

        batches = training.batches(self.settings.batch_size, SURVEY_ROWS)
        features = torch.cat([self.encoder(batch.observations[:, 0]) for batch in batches]).double()
        if len(features) <= features.shape[1]:
            return
        # A trace of noise keeps the whitening finite when features are constant or repeat each other.
        features += (1e-4 * features.std(0).max() + 1e-9) * torch.randn_like(features)
        analysis = FastICA(max_iter=500, random_state=int(torch.randint(2**31, ())))
        with warnings.catch_warnings():
            # Between Gaussian features every rotation is as good as another, so the search need not settle.
            warnings.simplefilter("ignore", ConvergenceWarning)
            analysis.fit(features.cpu().numpy())
        self.centre.copy_(torch.from_numpy(analysis.mean_))
        self.unmixing.copy_(torch.from_numpy(analysis.components_))

    def encode(self, observations: Tensor) -> Tensor:
        return (self.encoder(observations) - self.centre) @ self.unmixing.T
