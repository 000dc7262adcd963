"""The first stage: choosing the point from which the search starts."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gcnsearch.search.constraints import Constraints
from gcnsearch.search.repeated_training import run_repeats
from gcnsearch.search.stages.base import Stage
from gcnsearch.search.state import SearchState
from gcnsearch.space.decisions import Point
from gcnsearch.space.space import Space

_DEFAULTS_NAME = "the defaults"
_MAX_BUDGET_FRACTION = 0.2


class StartingPointStage(Stage):
    """Sets the base point: the best of the user's starting points, or else the space's defaults."""

    def run(self, state: SearchState) -> SearchState:
        space = state.space
        has_defaults = any(decision.has_explicit_default for decision in space.decisions)
        defaults: dict[str, Point] = {_DEFAULTS_NAME: space.get_default_point()} if has_defaults else {}
        starting_points = self._shrink_to_limits("starts", space, defaults | space.search.start_points)
        state = replace(state, starting_points=starting_points)
        points = [starting_points[name] for name in space.search.start_points]
        if not points:
            base_point = (
                starting_points.get(_DEFAULTS_NAME)
                or self._shrink_to_limits("rest", space, {"": space.get_default_point()})[""]
            )
            return replace(state, base_point=base_point)
        best_index = 0
        if len(points) > 1:
            state, best_index = self._compare_points(state, points)
        base_point = points[best_index]
        return replace(state, space=state.space.with_defaults(base_point), base_point=base_point)

    def _shrink_to_limits(self, log_key: str, space: Space, points: dict[str, Point]) -> dict[str, Point]:
        """The result is logged, because a latency limit makes it depend on a measurement."""

        def shrink_points() -> dict[str, Point]:
            constraints = Constraints(space, self.context.costs)
            rng = np.random.default_rng(0)
            return {
                name: space.prune_point(constraints.shrink_to_limits(point, rng))
                for name, point in points.items()
            }

        return self.event_log.get_or_record(log_key, shrink_points)

    def _compare_points(self, state: SearchState, points: list[Point]) -> tuple[SearchState, int]:
        """Train each point once, and return the updated state and the index of the lowest loss."""
        fitted = self.allocator.fit_settings("start epochs", lambda: self._fit_epochs(state, points))
        state = state.with_settings(**fitted)
        if (best_index := self.event_log.get_recorded("best start")) is not None:
            return state, best_index
        epochs = state.space.search.start_epochs or state.space.search.trained_epochs
        jobs = self.create_fold_jobs([state.resolve_architecture(point) for point in points], epochs, 0)
        results = run_repeats(
            "Starting points", [jobs], self.context.executor, self.event_log, self.allocator.get_cutoff()
        )
        if not results[0].repeats:
            state = state.with_truncations("the starting points were not compared")
        best_index = min(range(len(points)), key=lambda index: results[index].losses or [math.inf])
        return state, self.event_log.get_or_record("best start", lambda: best_index)

    def _fit_epochs(self, state: SearchState, points: list[Point]) -> dict[str, Any]:
        seconds = self.allocator.get_available_seconds(_MAX_BUDGET_FRACTION)
        seconds -= self.context.get_startup_seconds(self.context.executor)
        space = state.space.with_search(trained_trials=len(points))
        architecture = state.resolve_architecture(points[0])
        epochs = self.context.planner.fit_trial_epochs(
            space, architecture, seconds, has_fixed_trial_count=True
        )
        return {"start_epochs": epochs}
