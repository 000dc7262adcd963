"""The standard error of a mean over repeated trainings whose validation clips may overlap or repeat."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from gcnsearch.data.splits import Clips

_MIN_EFFECTIVE_FOLD_COUNT = 1.5  # below it the folds nearly coincide, so they vary only by seed


class StandardError(NamedTuple):
    value: float
    critical_value: float  # the half-width of the 95% interval, in standard errors


def compute_critical_value(degrees_of_freedom: float) -> float:
    """Return Student's two-sided 95% quantile."""
    return float(stdtrit(degrees_of_freedom, 0.975))


class ValidationSets:
    """The clips on which each repeat was scored. The sampling unit is a clip together with its copies."""

    def __init__(self, unit_keys: Sequence[Sequence[Hashable]]) -> None:
        """`unit_keys` has, for each repeat, the sampling unit of each of its clips."""
        distinct_keys = dict.fromkeys(key for keys in unit_keys for key in keys)
        index_by_key = {key: index for index, key in enumerate(distinct_keys)}
        self._unit_indices = [np.array([index_by_key[key] for key in keys]) for keys in unit_keys]
        self.unit_count = len(index_by_key)
        self.clip_count = max(len(keys) for keys in unit_keys)  # of one repeat
        # (repeats, units): the weight of each unit in each repeat's mean.
        self._weights = self._sum_by_unit([np.ones(len(keys)) for keys in unit_keys])
        folds, fold_indices = np.unique(self._weights, axis=0, return_inverse=True)
        self._fold_indices = fold_indices.ravel()
        self.fold_count = len(folds)
        # (folds, folds): the correlation of two folds' means if all variance came from the choice of clips.
        directions = folds / np.linalg.norm(folds, axis=1, keepdims=True)
        self._fold_correlations = directions @ directions.T

    @classmethod
    def from_clips(cls, clip_sets: Sequence[Clips]) -> "ValidationSets":
        return cls([[record.digest for record in clips.records] for clips in clip_sets])

    @property
    def effective_fold_count(self) -> float:
        """The number of disjoint folds that carry as much information as these."""
        return float(self.fold_count**2 / self._fold_correlations.sum())

    @property
    def effective_clip_count(self) -> int:
        """Kish's effective sample size of the mean over repeats. Scoring a clip again does not raise it."""
        return round(1 / float(np.square(self._weights.mean(0)).sum()))

    @property
    def has_independent_folds(self) -> bool:
        return self.effective_fold_count > _MIN_EFFECTIVE_FOLD_COUNT

    def describe_folds(self) -> str:
        if self.fold_count == 1:
            return f"the same {self.clip_count} clips"
        is_disjoint = math.isclose(self.effective_fold_count, self.fold_count)
        return f"{self.fold_count} {'disjoint' if is_disjoint else 'overlapping'} folds"

    def describe_coverage(self) -> str:
        """Return a sentence on the sources of error that `estimate_error` includes."""
        if self.has_independent_folds:
            return "An interval covers the seeds and the choice of fold, and counts a repeated fold once."
        return "An interval covers the seeds and the sampling of clips, but not other subjects."

    def estimate_error(
        self, values: Sequence[float], clip_values: Sequence[NDArray[np.float64]] | None, resolution: float
    ) -> StandardError:
        """Return the standard error of the mean of `values`, over both seeds and clips.

        Args:
            values: One mean for each repeat. There must be at least two.
            clip_values: For each repeat, the value on each clip. If None, the clips' variance is taken to be
                `resolution` squared, which is its upper bound for a difference in accuracy.
            resolution: The change of one clip's value that chance may cause: 1 for accuracy, 0 for loss.
                It bounds the spread from below, since few clips often give equal values by chance.
        """
        min_deviation = resolution / float(np.mean([len(indices) for indices in self._unit_indices]))
        if self.has_independent_folds:
            return self._estimate_error_over_folds(np.array(values), min_deviation)
        seed_variance = max(float(np.var(values, ddof=1)), min_deviation**2) / len(values)
        if self.unit_count < 2:
            return StandardError(math.inf, 1)
        unit_weights = self._weights.mean(0)
        if clip_values is None:
            clip_variance = resolution**2 * float(np.square(unit_weights).sum())
        else:
            residuals = self._sum_by_unit(clip_values).mean(0) - np.mean(values) * unit_weights
            clip_variance = float(np.square(residuals).sum()) * self.unit_count / (self.unit_count - 1)
            clip_variance += min_deviation**2
        # Both terms contain the seed-by-clip noise, so their sum is conservative.
        variance = seed_variance + clip_variance
        # Banerjee's interval. Welch's excludes a true zero in over 10% of comparisons with two seeds.
        squared_margin = (
            compute_critical_value(len(values) - 1) ** 2 * seed_variance
            + compute_critical_value(self.unit_count - 1) ** 2 * clip_variance
        )
        return StandardError(math.sqrt(variance), math.sqrt(squared_margin / variance) if variance else 1)

    def _estimate_error_over_folds(self, values: NDArray[np.float64], min_deviation: float) -> StandardError:
        """Return Student's error over the distinct folds' means, widened for overlap between folds."""
        repeat_counts = np.bincount(self._fold_indices)
        fold_means = np.bincount(self._fold_indices, values) / repeat_counts
        fold_weights = repeat_counts / len(values)
        sample_variance = max(float(np.var(fold_means, ddof=1)), min_deviation**2)
        # Overlapping folds are correlated, so their sample variance is too low by this factor.
        bias = (1 - 1 / self.effective_fold_count) / (1 - 1 / self.fold_count)
        variance = sample_variance / bias * float(fold_weights @ self._fold_correlations @ fold_weights)
        return StandardError(math.sqrt(variance), compute_critical_value(self.effective_fold_count - 1))

    def _sum_by_unit(self, clip_values: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        """Return (repeats, units): the contribution of each unit to each repeat's mean."""
        return np.array(
            [
                np.bincount(indices, values, self.unit_count) / len(indices)
                for indices, values in zip(self._unit_indices, clip_values, strict=True)
            ]
        )
