"""Regularised evolution (Real, Aggarwal, Huang and Le, AAAI 2019)."""

from collections import deque
from typing import Any

import numpy as np
from pydantic import PositiveInt

from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial import Trial, rank_trials
from gcnsearch.space.decisions import Decision, Point
from gcnsearch.space.space import Space

_MAX_ATTEMPTS = 20  # to find an architecture that has not been proposed


class Evolution(Strategy):
    """Mutates the winner of a tournament, and removes the oldest of the population (Real et al., 2019).

    Args:
        tournament: The number of trials in a tournament. By default, half of the population.
    """

    def __init__(
        self, space: Space, rng: np.random.Generator, *, tournament: PositiveInt | None = None
    ) -> None:
        super().__init__(space, rng)
        self._tournament_size = tournament or max(2, space.search.population // 2)
        self._population: deque[Trial] = deque(maxlen=space.search.population)
        self._proposed_keys: set[str] = set()
        self._proposal_count = 0

    def ask(self, number: int) -> Point:
        self._proposal_count += 1
        parent = self._select_parent()
        point = parent.point if parent else self.space.sample(self.rng)
        for attempt in range(_MAX_ATTEMPTS):
            # In the later attempts mutations accumulate, since the parent's neighbours are exhausted.
            if parent and attempt < _MAX_ATTEMPTS // 2:
                point = self._mutate_point(parent.point)
            elif attempt > 0:
                point = self._mutate_point(point)
            key = self.space.resolve_pruned(point).key
            if key not in self._proposed_keys:
                break
        self._proposed_keys.add(key)
        return point

    def tell(self, trial: Trial) -> None:
        self._population.append(trial)

    def _select_parent(self) -> Trial | None:
        """Return the winner of a tournament, or None during the first population or if every entrant failed."""
        indices = self.rng.permutation(len(self._population))[: self._tournament_size]
        if self._proposal_count <= self.space.search.population:
            return None
        return next(iter(rank_trials(self._population[index] for index in indices)), None)

    def _mutate_point(self, point: Point) -> Point:
        decisions = self.space.list_active_decisions(point)
        decision = decisions[self.rng.integers(len(decisions))]
        return {**point, decision.name: self._mutate_value(decision, point[decision.name])}

    def _mutate_value(self, decision: Decision, value: Any) -> Any:
        if decision.kind != "any_of":
            return decision.sample(self.rng)
        flipped_index = int(self.rng.integers(len(value)))
        return [flag != (index == flipped_index) for index, flag in enumerate(value)]
