"""The difference between two architectures that were trained on the same seeds and folds."""

import math
from collections.abc import Sequence
from statistics import mean, stdev
from typing import Literal, NamedTuple

import numpy as np

from gcnsearch.evaluation.sampling_error import ValidationSets, compute_critical_value
from gcnsearch.search.repeated_training import RepeatedResults


class PairedDifference(NamedTuple):
    """The mean of paired differences, and its standard error. With one pair, the error is infinite."""

    mean: float
    error: float
    pair_count: int
    critical_value: float  # the half-width of the 95% interval, in standard errors
    validation_sets: ValidationSets | None = None  # None if the pairs are treated as independent

    @classmethod
    def from_independent_pairs(
        cls, first: Sequence[float], second: Sequence[float], clip_count: float = math.inf
    ) -> "PairedDifference":
        """Return `first - second`. Use `from_results` for pairs that share clips.

        Accuracies on few clips often give equal differences by chance, so the deviation is at least 1 / `clip_count`.
        """
        differences = [left - right for left, right in zip(first, second, strict=True)]
        pair_count = len(differences)
        deviation = max(stdev(differences), 1 / clip_count) if pair_count > 1 else math.inf
        critical_value = compute_critical_value(max(1, pair_count - 1))
        return cls(mean(differences), deviation / math.sqrt(pair_count), pair_count, critical_value)

    @classmethod
    def from_results(
        cls,
        first: RepeatedResults,
        second: RepeatedResults,
        validation_sets: ValidationSets,
        metric: Literal["accuracy", "loss"] = "accuracy",
    ) -> "PairedDifference":
        """Return `first - second` in `metric`, counting a fold or a clip once however often it was scored."""
        pairs = list(zip(first.repeats, second.repeats, strict=True))
        differences = [getattr(left, metric) - getattr(right, metric) for left, right in pairs]
        if len(pairs) == 1:
            return cls(differences[0], math.inf, 1, math.inf, validation_sets)
        field_name = "clip_accuracies" if metric == "accuracy" else "clip_losses"
        clip_pairs = [(getattr(left, field_name), getattr(right, field_name)) for left, right in pairs]
        clip_differences = None
        if all(left and right for left, right in clip_pairs):  # release 0.1.0 logged no per-clip scores
            clip_differences = [np.subtract(left, right, dtype=float) for left, right in clip_pairs]
        resolution = 1 if metric == "accuracy" else 0
        error = validation_sets.estimate_error(differences, clip_differences, resolution=resolution)
        return cls(mean(differences), error.value, len(pairs), error.critical_value, validation_sets)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of a difference in accuracy, or None for one pair."""
        if self.pair_count == 1:
            return None
        margin = self.critical_value * self.error
        return max(-1, self.mean - margin), min(1, self.mean + margin)

    @property
    def is_significant(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]

    def describe(self, first_name: str, second_name: str) -> str:
        """Return a sentence that states a difference in accuracy."""
        if self.interval is None:
            return f"One seed cannot tell {first_name} from {second_name}."
        low, high = (100 * bound for bound in self.interval)
        figures = f"{100 * self.mean:+.1f} points, 95% interval {low:+.1f} to {high:+.1f}, over {self.pair_count} seeds"
        if self.validation_sets:
            figures += f" on {self.validation_sets.describe_folds()}"
        if not self.is_significant:
            return f"There is no clear difference between {first_name} and {second_name} ({figures})."
        return f"{first_name} did {'better' if self.mean > 0 else 'worse'} than {second_name} ({figures})."
