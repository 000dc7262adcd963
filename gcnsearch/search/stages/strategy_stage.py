"""The base of the stages in which a strategy searches some of the decisions."""

import logging
import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any, ClassVar

import numpy as np

from gcnsearch.runtime.device import derive_seed
from gcnsearch.search.constraints import Constraints
from gcnsearch.search.evaluators.base import Evaluator
from gcnsearch.search.executors import Executor
from gcnsearch.search.partition import get_trial_count, list_planned_stages, partition_decisions
from gcnsearch.search.repeated_training import RepeatedResults
from gcnsearch.search.stages.base import Stage
from gcnsearch.search.state import Candidate, SearchState, StageResult
from gcnsearch.search.strategy import Strategy, create_strategy
from gcnsearch.search.trial_loop import TrialLoop
from gcnsearch.space.decisions import Point
from gcnsearch.space.settings import SearchSettings
from gcnsearch.space.space import Space

log = logging.getLogger(__name__)

_MAX_TOP_CANDIDATES = 32
_DURATION_WINDOW = 20  # the number of recent trials from which the next one's duration is estimated


class StrategyStage(Stage):
    """Searches this stage's decisions with the others fixed at the base point, then moves the base point."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def executor(self) -> Executor:
        """The executor of this stage's trials."""

    @abstractmethod
    def fit_settings(self, state: SearchState, space: Space, seconds: float) -> dict[str, Any]:
        """Return the search settings with which the stage takes `seconds`."""

    @abstractmethod
    def get_population(self, settings: SearchSettings) -> int: ...

    @abstractmethod
    def create_evaluator(self, strategy: Strategy, first_trial_number: int) -> Evaluator: ...

    @abstractmethod
    def get_recommendation_rank(self, settings: SearchSettings) -> int | None:
        """Return the index of the strategy's recommendation among the top candidates, or None to omit it."""

    def run(self, state: SearchState) -> SearchState:
        decision_names = partition_decisions(state.space)[self.name]
        is_last = self.name == list_planned_stages(state.space)[-1]
        space = state.space.with_fixed(
            {name: value for name, value in state.base_point.items() if name not in decision_names}
        )
        seconds = self.allocator.allocate(self.name)
        end_time = self.event_log.get_elapsed_seconds() + seconds
        seconds -= self.context.get_startup_seconds(self.executor)
        fitted = self.allocator.fit_settings(self.name, partial(self.fit_settings, state, space, seconds))
        state = state.with_settings(**fitted)

        loop = self._create_loop(state, space)
        self.set_cutoffs(loop)  # after the loop has replayed the log, which must not be interrupted
        state = self.run_trials(state, loop, end_time if fitted else None)
        loop.run(self.executor, get_trial_count(state.space, self.name))
        if is_last:
            self._run_extensions(loop)
        self.allocator.reserve_for_control(self._estimate_saved_seconds(loop))

        result = self._create_result(loop)
        return replace(
            state.with_truncations(*self.list_truncations(loop)),
            stage_results=(*state.stage_results, result),
            base_point=state.space.prune_point(result.top_candidates[0].point),
        )

    def set_cutoffs(self, loop: TrialLoop) -> None:
        loop.cutoff = self.allocator.get_cutoff()

    def run_trials(self, state: SearchState, loop: TrialLoop, end_time: float | None) -> SearchState:
        """Run the trials whose count the clock decides, and return `state` with the count that was reached.

        `end_time` is the end of the allocated time, or None if the stage was not fitted to a budget.
        """
        count_key = f"{self.name} trials"
        if loop.cutoff == math.inf and not self.event_log.get_recorded(count_key):
            return state
        planned_count = get_trial_count(state.space, self.name)

        def run_until_cutoff() -> int:
            loop.run(self.executor, planned_count)
            return min(planned_count, loop.proposal_count)

        count = self.event_log.get_or_record(count_key, run_until_cutoff)
        if count < planned_count:
            state = state.with_truncations(
                f"the {self.name} stage ended after {count} of {planned_count} trials"
            )
        return state.with_settings(**{f"{self.name}_trials": count})

    def run_until(self, loop: TrialLoop, end_time: float, max_trial_count: float) -> int:
        """Start trials for as long as they would finish by `end_time`, and return the proposal count."""
        initial_count = loop.proposal_count
        initial_saved_seconds = self._estimate_saved_seconds(loop)

        def should_continue() -> bool:
            if loop.proposal_count == initial_count:
                return True
            recent_trials = loop.trials[-_DURATION_WINDOW:]
            trial_seconds = mean(trial.seconds for trial in recent_trials) if recent_trials else 0
            # A job may hold many trials, so a new proposal can wait for several rounds.
            round_count = 1 + (loop.proposal_count - len(loop.trials)) // self.executor.workers
            saved_seconds = self._estimate_saved_seconds(loop) - initial_saved_seconds
            finish_time = self.event_log.get_elapsed_seconds() + saved_seconds + round_count * trial_seconds
            return finish_time < end_time and not loop.has_converged

        expected_seconds = max(1, end_time - self.event_log.get_elapsed_seconds())
        loop.run(self.executor, max_trial_count, should_continue, expected_seconds)
        if loop.has_converged:
            log.info("The strategy only repeats earlier candidates, so its stage ends early.")
        return loop.proposal_count

    def list_truncations(self, loop: TrialLoop) -> list[str]:
        cancelled_count = sum(trial.cancelled for trial in loop.trials)
        return (
            [f"{cancelled_count} of the {self.name} stage's trials were cancelled"] if cancelled_count else []
        )

    def _create_loop(self, state: SearchState, space: Space) -> TrialLoop:
        settings = state.space.search
        space = space.with_search(**dict(settings) | {"population": self.get_population(settings)})
        strategy = create_strategy(
            self.record.strategy, space, derive_seed(self.record.seed, "strategy", self.name)
        )
        constraints = Constraints(space, self.context.costs, state.base_point)
        evaluator = self.create_evaluator(strategy, state.proposal_count)
        return TrialLoop(
            strategy, evaluator, constraints, self.event_log, self.record.seed, state.proposal_count
        )

    def _run_extensions(self, loop: TrialLoop) -> None:
        """Run the trials that each `resume` with `trials` or `budget` added."""
        for index, extension in enumerate(self.event_log.extensions):
            if extension.trial_count is not None:
                loop.run(self.executor, extension.trial_count - loop.first_trial_number)
            elif extension.deadline is not None:
                end_time = self.allocator.get_extension_end(extension.deadline)
                self.event_log.get_or_record(
                    f"extension {index}", partial(self.run_until, loop, end_time, math.inf)
                )

    def _estimate_saved_seconds(self, loop: TrialLoop) -> float:
        """Return the time that repeated candidates saved. A control runs as many trials without that saving."""
        durations = [trial.seconds for trial in loop.trials if trial.seconds]
        if not self.record.has_control or not durations:
            return 0.0
        return (len(loop.trials) - len(durations)) * mean(durations) / self.executor.workers

    def _create_result(self, loop: TrialLoop) -> StageResult:
        space = loop.strategy.space
        comparable_trials = loop.rank_comparable_trials()
        best_trials = sorted(comparable_trials, key=lambda trial: (trial.stopped, trial.loss))
        candidates = [
            Candidate(f"trial {trial.number}", trial.point, RepeatedResults((trial,)))
            for trial in best_trials[:_MAX_TOP_CANDIDATES]
        ]
        recommendation = loop.strategy.recommend()
        rank = self.get_recommendation_rank(space.search)
        if recommendation is not None and rank is not None:
            point = self._shrink_recommendation(loop, recommendation)
            if not loop.evaluator.describe_untrained_module(point):
                candidates.insert(rank, Candidate(f"{self.record.strategy}'s {self.name} mean", point))
        return StageResult(
            space=space,
            evaluator=loop.evaluator,
            proposal_count=loop.proposal_count,
            trials=tuple(loop.trials),
            comparable_trials=tuple(comparable_trials),
            top_candidates=tuple(candidates),
            recommendation=recommendation,
        )

    def _shrink_recommendation(self, loop: TrialLoop, recommendation: Point) -> Point:
        point = self.event_log.get_or_record(
            f"{self.name} recommendation after {loop.proposal_count}",
            partial(loop.constraints.shrink_to_limits, recommendation, np.random.default_rng(0)),
        )
        return {**loop.strategy.space.fixed, **point}
