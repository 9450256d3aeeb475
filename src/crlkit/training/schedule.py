"""The learning rate, and when training ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crlkit.methods.base import MethodSettings

WARMUP_STEPS = 50
PATIENCE_STEPS = 400
DECAY_SHARE = 0.5
"""The share of all steps in which the rate falls to zero."""

Record = dict[str, float]


@dataclass
class Schedule:
    """Warm up, hold the rate until the validation loss is level, then decay."""

    settings: MethodSettings
    end: int | None
    """The last step, once it is known."""
    rows: int = 0

    def rate_factor(self, step: int) -> float:
        if self.settings.schedule == "constant":
            return 1.0
        end = self.end or self.settings.max_steps
        return min(1.0, (step + 1) / min(WARMUP_STEPS, end / 4), (end - step) / (DECAY_SHARE * end))

    def progress(self, step: int) -> float:
        return min(1.0, step / (self.settings.steps or min(self.settings.min_steps, self._longest_hold)))

    def expected_end(self, step: int) -> int:
        """The end if the loss turns out level at the first chance."""
        return self.end or min(self.settings.max_steps, _end_after(max(step, self._shortest_hold)))

    def next_check(self, step: int) -> int:
        gap = min(500, max(100, step // 1000 * 100), max(1, self.expected_end(step) // 8))
        return min(step + gap, self.expected_end(step))

    def consider_ending(self, history: Sequence[Record], terms: Mapping[str, float]) -> None:
        step = int(history[-1]["step"])
        if self.end is not None:
            return
        if step >= self._longest_hold:
            self.end = self.settings.max_steps
        elif step >= self._shortest_hold and all(self._is_level(history, *term) for term in terms.items()):
            self.end = _end_after(step)

    def consider_stopping(self, step: int, best_step: int) -> None:
        """Stop now if the best validation loss is long ago: the model is learning its rows by heart."""
        if step - best_step >= max(PATIENCE_STEPS, best_step / 2):
            self.end = step

    @property
    def _shortest_hold(self) -> int:
        return max(self.settings.min_steps, self.rows // self.settings.batch_size)

    @property
    def _longest_hold(self) -> float:
        return self.settings.max_steps * (1 - DECAY_SHARE)

    def _is_level(self, history: Sequence[Record], term: str, multiple: float) -> bool:
        values = [record[f"validation/{term}"] for record in history]
        halfway = sum(record["step"] <= history[-1]["step"] / 2 for record in history)
        return min(values[:halfway]) - min(values) <= multiple * self.settings.tolerance * (
            values[0] - min(values)
        )


def _end_after(hold: int) -> int:
    return round(hold / (1 - DECAY_SHARE))
