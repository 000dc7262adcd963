"""Learning-rate schedulers. They are functions of progress, not of the step, so the step count can be refitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gcnsearch.space.settings import Recipe

_DROP_FACTOR = 0.1


class LearningRateScheduler(Protocol):
    """A stateless schedule: a checkpoint stores nothing for it."""

    def compute_learning_rate(self, progress: float) -> float:
        """Return the learning rate at `progress`, the completed fraction of the schedule, in [0, 1]."""


@dataclass(frozen=True)
class RecipeScheduler:
    """Linear warmup, then a tenfold drop at each of `recipe.drops`, or cosine decay to 0 if there are none."""

    recipe: Recipe

    def compute_learning_rate(self, progress: float) -> float:
        peak_rate = self.recipe.learning_rate
        warmup = self.recipe.warmup
        if progress < warmup:
            return peak_rate * progress / warmup
        if self.recipe.drops:
            return peak_rate * _DROP_FACTOR ** sum(progress >= drop for drop in self.recipe.drops)
        return peak_rate * math.cos(math.pi / 2 * (progress - warmup) / (1 - warmup)) ** 2


def compute_progress(step: int, segments: Sequence[tuple[int, int]]) -> float:
    """Return the completed fraction of a schedule at the midpoint of `step`.

    Args:
        step: The step index.
        segments: (start step, total steps) pairs in ascending order of start, the first starting at 0. Each
            one spreads the fraction that remains at its start evenly over the steps up to its total.
    """
    started_segments = [(start, total) for start, total in segments if start <= step]
    ends = [*(start for start, _ in started_segments[1:]), step + 0.5]
    progress = 0.0
    for (start, total), end in zip(started_segments, ends, strict=True):
        progress += (1 - progress) * (end - start) / max(1, total - start)
    return progress
