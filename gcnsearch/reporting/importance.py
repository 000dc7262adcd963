"""Estimating how much each decision of a search affected the loss.

Optuna's evaluators are not used. fANOVA and mean decrease in impurity need scikit-learn. PED-ANOVA fits only
the best trials, so with a few dozen trials it ranks a planted decision first less often than this estimate does.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from gcnsearch.search.trial import Trial
from gcnsearch.space.decisions import Decision


def compute_importances(
    decisions: Sequence[Decision], trials: Sequence[Trial], population_size: int
) -> dict[str, float]:
    """Return the fraction of the variance in loss rank that each decision explains alone, largest first.

    The fraction is the adjusted R² of a one-way ANOVA, which subtracts what chance would explain; decisions
    at or below 0 are omitted. Each option of a subset or a mixture has its own entry.
    """
    trials = sorted(trials, key=lambda trial: trial.number)
    ranks = _rank_within_generations(trials, population_size)
    importances = {}
    for decision in decisions:
        values = [trial.point[decision.name] for trial in trials]
        for name, levels in _convert_to_factors(decision, values).items():
            importance = _compute_adjusted_r_squared(levels, ranks)
            if importance > 0:
                importances[name] = importance
    return dict(sorted(importances.items(), key=lambda item: -item[1]))


def _rank_within_generations(trials: Sequence[Trial], population_size: int) -> list[float]:
    """Return each trial's loss rank in (0, 1) within its generation, since shared weights improve over time."""
    ranks = []
    for _, generation in groupby(trials, lambda trial: (trial.number - trials[0].number) // population_size):
        losses = [trial.values[0] for trial in generation]
        ranks += ((np.argsort(np.argsort(losses)) + 0.5) / len(losses)).tolist()
    return ranks


def _convert_to_factors(decision: Decision, values: list[Any]) -> dict[str, list[Any]]:
    """Return the categorical factors of `decision` by name, each with one level for each of `values`."""
    if decision.kind == "one_of":
        return {decision.name: values}
    if decision.kind == "range":
        median = np.median(values)
        return {decision.name: [value > median for value in values]}
    threshold = 1 / len(decision.options) if decision.kind == "mix_of" else 0
    return {
        f"{decision.name}: {option}": [value[index] > threshold for value in values]
        for index, option in enumerate(decision.options)
    }


def _compute_adjusted_r_squared(levels: Sequence[Hashable], ranks: Sequence[float]) -> float:
    """Return the adjusted R² of `ranks` grouped by `levels`, or 0 where it is undefined."""
    groups = defaultdict(list)
    for level, rank in zip(levels, ranks, strict=True):
        groups[level].append(rank)
    if not 1 < len(groups) < len(ranks) or not np.var(ranks):
        return 0.0
    residual_squares = sum(len(group) * np.var(group) for group in groups.values())
    residual_variance = residual_squares / (len(ranks) - len(groups))
    return float(1 - residual_variance / np.var(ranks, ddof=1))
