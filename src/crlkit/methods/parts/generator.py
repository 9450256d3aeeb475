"""The generative decoder of a labelled method: whether the data needs one, its training, and its edits."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from crlkit.core.progress import say
from crlkit.methods.base import Batch, TrainingRows, TrainingStage
from crlkit.methods.parts.autoencoder import AutoencoderSettings
from crlkit.nn.decoders import DECODERS, Decoder
from crlkit.nn.pair_editor import PairEditor
from crlkit.nn.seeding import seeded

NEEDED_ABOVE = 0.08
"""The share of the pictures' variance that the direct decoder may miss."""
TRIAL_STEPS = 500
"""What a shorter run misses says nothing about the data."""
EPOCHS, LEAST_STEPS, MOST_STEPS = 24, 2500, 16_000
OVERFITTED_ABOVE = 1.15
"""The ratio of validation to training loss at which half the width is tried too."""
SHARP_ABOVE = 0.6
"""The share of real pictures' edges that a pair editor must keep. On unaligned pairs it learns to blur."""
STRENGTHS, NEARLY = (0.2, 0.35, 0.5, 0.65, 0.8, 1.0), 1.12
SAMPLE_VALUES, JUDGED_ROWS, BATCH_VALUES = 40_000_000, 256, 400_000

Conditions = Callable[[Batch], Tensor]


class Generator(nn.Module):
    """Empty until training finds that it is needed. A loaded state brings its own networks."""

    def __init__(self, shape: tuple[int, ...], inputs: int, settings: AutoencoderSettings) -> None:
        super().__init__()
        self.shape, self.inputs, self.settings = shape, inputs, settings
        self.networks = nn.ModuleDict()
        """`decoder-WIDTH` and `pairs-WIDTH`. It ends with the best decoder, and any better editor."""
        self.register_load_state_dict_pre_hook(Generator._build_stored)

    @property
    def decoder(self) -> Decoder | None:
        return next(iter(self.networks.values()), None)  # type: ignore[return-value]

    @property
    def editor(self) -> Decoder | None:
        return next(reversed(self.networks.values()), None)  # type: ignore[call-overload]

    def batch_rows(self) -> int:
        return max(1, min(128, BATCH_VALUES // math.prod(self.shape)))

    def is_needed(
        self, reconstruct: Callable[[Tensor], Tensor], training: TrainingRows, validation: TrainingRows
    ) -> bool:
        def missed(rows: TrainingRows) -> float:
            pictures = torch.cat([b.observations for b in rows.batches(64, self._sample_rows(JUDGED_ROWS))])
            residual = pictures - torch.cat([reconstruct(part) for part in pictures.split(64)])
            return float(
                _shared_variance(residual) / _shared_variance(pictures - pictures.mean(0)).clamp(1e-12)
            )

        if self.settings.decoder != "auto" or len(self.shape) != 3:
            return self.settings.is_generative
        if self.settings.shortened(TRIAL_STEPS) < TRIAL_STEPS:
            return False
        share = missed(validation)
        # A decoder that misses far more on new pictures has learned its subjects by heart.
        needed = share > NEEDED_ABOVE or share > max(NEEDED_ABOVE / 4, 2 * missed(training))
        verdict = "a generative decoder follows" if needed else "no generative decoder is needed"
        say(f"The codes leave {share:.1%} of the validation pictures unexplained, so {verdict}.")
        return needed

    def stages(
        self, training: TrainingRows, validation: TrainingRows, conditions: Conditions
    ) -> Iterator[TrainingStage]:
        def loss_of(stage: TrainingStage, rows: TrainingRows) -> float:
            with seeded(0):
                terms = [
                    stage.loss(batch, torch.ones(()))["decoder"] for batch in rows.batches(32, JUDGED_ROWS)
                ]
            return float(torch.stack(terms).mean())

        losses, width = {}, self.settings.width
        for name in (f"decoder-{width}", f"decoder-{max(8, width // 2)}"):
            yield (stage := self._stage(name, training, validation, conditions, training))
            losses[name] = loss_of(stage, validation)
            if losses[name] < OVERFITTED_ABOVE * loss_of(stage, training):
                break
        kept = [min(losses, key=losses.__getitem__)]
        if (pairs := training.pairs()) and (held_out := validation.pairs()):
            name = kept[0].replace("decoder", "pairs")
            yield self._stage(name, pairs, held_out, conditions, training)
            batches = list(held_out.batches(self.batch_rows(), self._sample_rows(JUDGED_ROWS) // 2))
            own = _judge(self.networks[kept[0]], batches, conditions)[0]
            error, edges = _soften(self.networks[name], batches, conditions)
            kept += [name] * (error < own and edges > SHARP_ABOVE)
            say(f"Error on validation pairs: {own:.2f} for the decoder, {error:.2f} for the pair editor.")
        self.networks = nn.ModuleDict({name: self.networks[name] for name in kept})
        editor = " The pair editor draws the edits." * (len(kept) > 1)
        say(f"Kept the decoder of width {kept[0].partition('-')[2]}.{editor}")

    def _stage(
        self,
        name: str,
        rows: TrainingRows,
        held_out: TrainingRows,
        conditions: Conditions,
        singles: TrainingRows,
    ) -> TrainingStage:
        kind = name.partition("-")[0]
        if name not in self.networks:
            sample = list(singles.batches(64, self._sample_rows(4096)))
            codes, pictures = (
                torch.cat([*map(conditions, sample)]),
                torch.cat([b.observations for b in sample]),
            )
            self._build(name).to(codes.device).fit(codes, pictures)
        network: Any = self.networks[name]
        # Larger pictures have more to learn from each row.
        passes = EPOCHS * min(2.5, max(1, math.prod(self.shape) / 784) ** 0.35)
        steps = min(MOST_STEPS, max(LEAST_STEPS, round(passes * len(singles) / 32)))
        own = {"batch_size": 32, "learning_rate": 3e-3, "optimizer": "muon", "schedule": "warmup-decay"}
        own |= {
            "steps": self.settings.decoder_steps or self.settings.shortened(steps),
            "clip_gradients": 1.0,
            "weight_decay": 0.04,
        }
        return TrainingStage(
            "Training on pairs" if kind == "pairs" else "Training the decoder",
            network,
            lambda batch, _: {kind: network.loss(conditions(batch), batch.observations)},
            self.settings.model_copy(update=own),
            rows,
            held_out,
            averaging=0.995,
        )

    def _build(self, name: str) -> Decoder:
        kind, _, width = name.partition("-")
        named = DECODERS.get(self.settings.decoder if self.settings.is_generative else "flow", stored=True)
        network = (PairEditor if kind == "pairs" else named)(self.shape, self.inputs, int(width))
        self.networks[name] = network
        return network

    def _build_stored(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        start = f"{prefix}networks."
        for name in sorted(
            {key.removeprefix(start).partition(".")[0] for key in state if key.startswith(start)}
        ):
            self._build(name)

    def _sample_rows(self, wanted: int) -> int:
        return max(16, min(wanted, SAMPLE_VALUES // math.prod(self.shape)))


def _shared_variance(pictures: Tensor) -> Tensor:
    """What neighbouring pixels have in common. Sensor noise, which needs no decoder, adds nothing to it."""
    return (pictures[..., 1:] * pictures[..., :-1]).sum() + (pictures[:, :, 1:] * pictures[:, :, :-1]).sum()


def _soften(editor: Any, pairs: list[Batch], conditions: Conditions) -> tuple[float, float]:
    """Squared error pays for fading what marks a subject, so take the lowest strength that does well."""
    results = {}
    for strength in STRENGTHS:
        editor.strength.fill_(strength)
        results[strength] = _judge(editor, pairs, conditions)
    lowest = next(s for s in STRENGTHS if results[s][0] <= NEARLY * min(results.values())[0])
    editor.strength.fill_(lowest)
    return results[lowest]


def _judge(editor: Any, pairs: list[Batch], conditions: Conditions) -> tuple[float, float]:
    """Against real counterfactuals: the error, where doing nothing is 1, and the share of edges kept."""
    edits = []
    for batch in pairs:
        codes = conditions(batch)
        edits.append(editor.decode(codes[:, 1], editor.abduct(codes[:, 0], batch.observations[:, 0])))
    edited, (given, real) = torch.cat(edits).clamp(0, 1), torch.cat([b.observations for b in pairs]).unbind(1)
    error = (edited - real).square().sum() / (given - real).square().sum().clamp(1e-12)
    return float(error), float(edited.diff().abs().sum() / real.diff().abs().sum().clamp(1e-12))
