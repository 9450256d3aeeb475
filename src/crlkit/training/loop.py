"""The one training loop."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import progress, say
from crlkit.methods.base import Batch, Method
from crlkit.nn.seeding import seeded
from crlkit.training.batches import Batches
from crlkit.training.checkpoint import load_checkpoint, save_checkpoint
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
        self, fabric: Fabric, method: Method, training: Batches, validation: Batches, seed: int
    ) -> None:
        self.fabric, self.training, self.validation, self.seed = fabric, training, validation, seed
        self.method = method.to(fabric.device)
        self.settings = method.settings
        self.schedule = Schedule(self.settings, self.settings.steps, len(training))
        self.history: list[Record] = []
        self.loss = compiled_loss(method) if self.settings.compile else method.loss
        self.optimizers = build_optimizers(method)
        self.rates = [
            (group, group["lr"]) for optimizer in self.optimizers for group in optimizer.param_groups
        ]

    def fit(self, checkpoint: Path) -> list[Record]:
        """Train from the checkpoint, if there is one, to the end. Returns the history."""
        if checkpoint.exists():
            notes = load_checkpoint(checkpoint, self.method, self.optimizers)
            self.history, self.schedule.end = notes["history"], notes["end"]
            say(f"Resuming from step {self.history[-1]['step']:,.0f}")
        else:
            with returning_freed_memory():
                self._prepare()
        reuse_freed_memory()
        step, saved = int(self.history[-1]["step"]), -np.inf
        with progress("Training", self.schedule.expected_end(step), step) as advance:
            while step != self.schedule.end:
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save(checkpoint)
                    saved = time.monotonic()
                steps = range(step, self.schedule.next_check(step))
                with seeded(self.seed, step, self.fabric.global_rank):
                    terms = []
                    for terms_of_step in self._train(steps):
                        terms.append(terms_of_step)
                        advance(1, self.schedule.expected_end(step))
                step = steps.stop
                self._check(step, self._average(terms, "train", steps.start))
        with seeded(self.seed, step), torch.no_grad(), returning_freed_memory():
            self.method.finish(self.training)
        return self.history

    def _prepare(self) -> None:
        with seeded(self.seed), torch.no_grad():
            mean, variance = _moments(self._sample(self.training, SCALE_BATCHES), len(self.method.task.shape))
            for module in self.method.modules():
                if fit := getattr(module, "fit_observations", None):
                    fit(mean, variance)
            self.method.eval().prepare(self.training)
        self._check(0, {})

    def _train(self, steps: range) -> Iterator[dict[str, Tensor]]:
        self.method.train()
        shares = torch.tensor([self.schedule.progress(step) for step in steps], device=self.fabric.device)
        place = self.fabric.global_rank, self.fabric.world_size
        batches = self.training.for_steps(steps, self.settings.batch_size, self.seed, *place)
        for step, share, batch in zip(steps, shares, batches, strict=True):
            for group, rate in self.rates:
                group["lr"] = rate * self.schedule.rate_factor(step)
            for optimizer in self.optimizers:
                optimizer.zero_grad()
            terms = self.loss(batch, share)
            # A copy, which outlives a CUDA graph's own outputs.
            values = torch.stack(list(terms.values()))
            values.sum().backward()
            if self.fabric.world_size > 1:
                self._share([p.grad for p in self.method.parameters() if p.grad is not None])
            if self.settings.clip_gradients:
                nn.utils.clip_grad_norm_(self.method.parameters(), self.settings.clip_gradients, foreach=True)
            for optimizer in self.optimizers:
                optimizer.step()
            yield dict(zip(terms, values.detach(), strict=True))

    def _share(self, tensors: list[Tensor]) -> None:
        """Average over the devices in one message. Unlike DDP, this suits losses with inner gradients."""
        averaged = torch.cat([tensor.reshape(-1) for tensor in tensors])
        averaged = self.fabric.strategy.all_reduce(averaged, reduce_op="mean")
        for tensor, part in zip(tensors, averaged.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def _check(self, step: int, record: Record) -> None:
        self.method.eval()
        # The same noise at every check keeps the validation curve smooth.
        with seeded(self.seed), torch.no_grad():
            if self.fabric.world_size > 1 and (
                buffers := [b for b in self.method.buffers() if b.is_floating_point()]
            ):
                self._share(buffers)
            with returning_freed_memory():
                self.method.revise(self.training, self.schedule.progress(step))
            done = torch.ones((), device=self.fabric.device)
            terms = [
                self.method.loss(batch, done) for batch in self._sample(self.validation, VALIDATION_BATCHES)
            ]
        self.history.append({"step": step} | record | self._average(terms, "validation", step))
        self.schedule.consider_ending(self.history, self.method.watched_terms)

    def _sample(self, rows: Batches, count: int) -> Iterator[Batch]:
        size = self.settings.batch_size
        return rows.batches(size, count * max(size, 64))

    def _average(self, terms: list[dict[str, Tensor]], split: str, step: int) -> Record:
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

    def _save(self, checkpoint: Path) -> None:
        if self.fabric.is_global_zero:
            notes = {"history": self.history, "end": self.schedule.end}
            save_checkpoint(checkpoint, self.method, self.optimizers, notes)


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
