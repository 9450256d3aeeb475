"""The one training loop."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import progress, say
from crlkit.methods.base import Batch, Loss, Method, TrainingRows, TrainingStage
from crlkit.nn.seeding import seeded
from crlkit.training.averaging import WeightAverage
from crlkit.training.batches import Batches
from crlkit.training.checkpoint import Checkpoint, save_checkpoint
from crlkit.training.compiling import compiled_loss
from crlkit.training.memory import returning_freed_memory, reuse_freed_memory
from crlkit.training.optimizers import build_optimizers
from crlkit.training.schedule import Record, Schedule

CHECKPOINT_SECONDS = 4.0
VALIDATION_BATCHES = 6
SCALE_BATCHES = 32


class Trainer:
    """Trains in stretches between validation checks. Within a stretch, nothing waits for the device."""

    def __init__(
        self,
        fabric: Fabric,
        method: Method,
        training: Batches,
        validation: Batches,
        seed: int,
        on_check: Callable[[Record], None] | None = None,
    ) -> None:
        """`on_check` gets each new row of the history."""
        self.fabric, self.method, self.seed, self.on_check = fabric, method.to(fabric.device), seed, on_check
        self.main = TrainingStage(
            "Training", method, method.loss, method.settings, training, validation, method.watched_terms
        )
        self.history: list[Record] = []

    def fit(self, path: Path) -> list[Record]:
        """Train from the checkpoint, if there is one, to the end. Returns the history."""
        checkpoint, resumed = None, 0
        if path.exists():
            checkpoint = Checkpoint(path, self.method)
            self.method.to(self.fabric.device)
            self.history = checkpoint.notes["history"]
            resumed = int(self.history[-1].get("stage", 0))
            say(f"Resuming from step {self.history[-1]['step']:,.0f}")
        else:
            self._prepare()
        if not resumed:
            step = self._run(self.main, 0, path, checkpoint)
            with seeded(self.seed, step), torch.no_grad(), returning_freed_memory():
                self.method.finish(self.main.training)
        stages = self.method.eval().later_stages(self.main.training, self.main.validation)
        for number in itertools.count(1):
            with seeded(self.seed, 0, 0, number), torch.no_grad(), returning_freed_memory():
                stage = next(stages, None)
            if stage is None:
                break
            if number >= resumed:
                self._run(stage, number, path, checkpoint if number == resumed else None)
        return self.history

    def _prepare(self) -> None:
        with seeded(self.seed), torch.no_grad(), returning_freed_memory():
            sample = _sample(self.main, self.main.training, SCALE_BATCHES)
            mean, variance = _moments(sample, len(self.method.task.shape))
            for module in self.method.modules():
                if fit := getattr(module, "fit_observations", None):
                    fit(mean, variance)
            self.method.eval().prepare(self.main.training)

    def _run(self, stage: TrainingStage, number: int, path: Path, checkpoint: Checkpoint | None) -> int:
        """Returns the stage's last step. In the history, steps count on from the stage before."""
        schedule = Schedule(stage.settings, stage.settings.steps, len(stage.training))
        loss = compiled_loss(stage.module, stage.loss) if stage.settings.compile else stage.loss
        optimizers = build_optimizers(stage)
        rates = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
        average = WeightAverage(stage.module, stage.averaging) if stage.averaging else None
        start = int(max((row["step"] for row in self.history if row.get("stage", 0) < number), default=0))

        def check(step: int, record: Record) -> None:
            with average.applied() if average else nullcontext():
                record |= self._validate(stage, schedule.progress(step), start + step)
            self.history.append({"step": start + step} | ({"stage": number} if number else {}) | record)
            own = [
                row | {"step": row["step"] - start} for row in self.history if row.get("stage", 0) == number
            ]
            schedule.consider_ending(own, stage.watched_terms)
            if average:
                average.record(record["validation/total"], step)
                schedule.consider_stopping(step, int(average.best_step))
            if self.on_check and self.fabric.is_global_zero:
                self.on_check(dict(self.history[-1]))

        if checkpoint:
            checkpoint.restore(optimizers, average)
            schedule.end = checkpoint.notes["end"]
        else:
            check(0, {})
        reuse_freed_memory()
        step, saved = int(self.history[-1]["step"]) - start, -np.inf
        with progress(stage.title, schedule.expected_end(step), step) as advance:
            while step != schedule.end:
                if time.monotonic() - saved > CHECKPOINT_SECONDS and self.fabric.is_global_zero:
                    notes = {"history": self.history, "end": schedule.end}
                    save_checkpoint(path, self.method, optimizers, average, notes)
                    saved = time.monotonic()
                steps, terms = range(step, schedule.next_check(step)), []
                shares = torch.tensor([schedule.progress(at) for at in steps], device=self.fabric.device)
                place = self.fabric.global_rank, self.fabric.world_size
                batches = cast(Batches, stage.training).for_steps(
                    steps, stage.settings.batch_size, self.seed, *place
                )
                stage.module.train()
                with seeded(self.seed, start + step, self.fabric.global_rank):
                    for at, share, batch in zip(steps, shares, batches, strict=True):
                        for group, rate in rates:
                            group["lr"] = rate * schedule.rate_factor(at)
                        terms.append(self._step(stage, loss, optimizers, batch, share))
                        if average:
                            average.update(at)
                        advance(1, schedule.expected_end(step))
                step = steps.stop
                check(step, self._mean(terms, "train", start + steps.start))
        if average:
            average.keep_best()
        return step

    def _step(
        self,
        stage: TrainingStage,
        loss: Loss,
        optimizers: list[torch.optim.Optimizer],
        batch: Batch,
        share: Tensor,
    ) -> dict[str, Tensor]:
        for optimizer in optimizers:
            optimizer.zero_grad()
        terms = loss(batch, share)
        # A copy, which outlives a CUDA graph's own outputs.
        values = torch.stack(list(terms.values()))
        values.sum().backward()
        if self.fabric.world_size > 1:
            self._share([p.grad for p in stage.module.parameters() if p.grad is not None])
        if stage.settings.clip_gradients:
            nn.utils.clip_grad_norm_(stage.module.parameters(), stage.settings.clip_gradients, foreach=True)
        for optimizer in optimizers:
            optimizer.step()
        return dict(zip(terms, values.detach(), strict=True))

    def _share(self, tensors: list[Tensor]) -> None:
        """Average over the devices in one message. Unlike DDP, this suits losses with inner gradients."""
        averaged = torch.cat([tensor.reshape(-1) for tensor in tensors])
        averaged = self.fabric.strategy.all_reduce(averaged, reduce_op="mean")
        for tensor, part in zip(tensors, averaged.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def _validate(self, stage: TrainingStage, share: float, step: int) -> Record:
        self.method.eval()
        # The same noise at every check keeps the validation curve smooth.
        with seeded(self.seed), torch.no_grad():
            if stage is self.main:
                buffers = [buffer for buffer in self.method.buffers() if buffer.is_floating_point()]
                if self.fabric.world_size > 1 and buffers:
                    self._share(buffers)
                with returning_freed_memory():
                    self.method.revise(stage.training, share)
            done = torch.ones((), device=self.fabric.device)
            terms = [
                stage.loss(batch, done) for batch in _sample(stage, stage.validation, VALIDATION_BATCHES)
            ]
        return self._mean(terms, "validation", step)

    def _mean(self, terms: list[dict[str, Tensor]], split: str, step: int) -> Record:
        table = torch.stack([torch.stack(list(row.values())) for row in terms]).detach()
        if self.fabric.world_size > 1:
            self._share([table])
        if len(broken := (~table.isfinite()).nonzero()):
            row, column = broken[0].tolist()
            raise CrlkitError(
                f"The {split} loss term {list(terms[0])[column]!r} was not finite at step "
                f"{step + row if split == 'train' else step}. The last good checkpoint is kept. "
                "Train again with --force and a lower --learning-rate, or --clip-gradients."
            )
        means = dict(zip(terms[0], table.mean(0).tolist(), strict=True))
        return {f"{split}/{name}": value for name, value in (means | {"total": sum(means.values())}).items()}


def _sample(stage: TrainingStage, rows: TrainingRows, count: int) -> Iterator[Batch]:
    return rows.batches(stage.settings.batch_size, count * max(stage.settings.batch_size, 64))


def _moments(batches: Iterable[Batch], axes: int) -> tuple[Tensor, Tensor]:
    """Mean and variance. Sums are taken around the first row, so that a large offset loses no digits."""
    origin, count, total, squares = None, 0, torch.zeros(()), torch.zeros(())
    for batch in batches:
        rows = batch.observations.flatten(0, -axes - 1)
        rows = rows.movedim(1, -1) if axes == 3 else rows
        origin = rows[0] if origin is None else origin
        rows = rows - origin
        count, total, squares = count + len(rows), total + rows.sum(0), squares + rows.mul_(rows).sum(0)
    assert origin is not None
    mean, variance = origin + total / count, (squares / count - (total / count).square()).clamp(0)
    return mean.movedim(-1, 0), variance.movedim(-1, 0)
