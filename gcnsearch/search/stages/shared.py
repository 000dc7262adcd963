"""The stage in which candidates are scored with the weights of one supernet."""

import math
from typing import Any

from gcnsearch.search.evaluators.shared import SharedEvaluator
from gcnsearch.search.executors import Executor
from gcnsearch.search.stages.strategy_stage import StrategyStage
from gcnsearch.search.state import SearchState
from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial_loop import TrialLoop
from gcnsearch.space.settings import SearchSettings
from gcnsearch.space.space import Space

_SCORING_FRACTION = 0.15  # of the stage's time, kept for the trials when the supernet trains before them


class SharedStage(StrategyStage):
    name = "shared"
    _evaluator: SharedEvaluator

    @property
    def executor(self) -> Executor:
        return self.context.supernet_executor

    def fit_settings(self, state: SearchState, space: Space, seconds: float) -> dict[str, Any]:
        return self.context.planner.fit_shared_stage(
            space, seconds, self.record.has_fixed_trial_count, self.context.distributed_group.speedup
        )

    def get_population(self, settings: SearchSettings) -> int:
        return settings.population

    def create_evaluator(self, strategy: Strategy, first_trial_number: int) -> SharedEvaluator:
        self._evaluator = SharedEvaluator(
            strategy,
            self.context.worker_context,
            self.event_log,
            self.context.distributed_group,
            self.executor.workers,
            first_trial_number,
        )
        return self._evaluator

    def get_recommendation_rank(self, settings: SearchSettings) -> int:
        return 0

    def set_cutoffs(self, loop: TrialLoop) -> None:
        """End the trials in time to confirm the winner, and the supernet's training in time for the trials."""
        plan = self.allocator.plan
        loop.cutoff = self.allocator.get_cutoff() - plan.confirmation
        if loop.cutoff == math.inf:
            return
        scoring_seconds = 0.0
        if not loop.strategy.steers_training:
            fraction = 0 if self.record.has_fixed_trial_count else _SCORING_FRACTION
            scoring_seconds = max(
                plan.scoring, fraction * (loop.cutoff - self.event_log.get_elapsed_seconds())
            )
        self._evaluator.cutoff = loop.cutoff - scoring_seconds

    def list_truncations(self, loop: TrialLoop) -> list[str]:
        truncations = super().list_truncations(loop)
        step_limit = self._evaluator.step_limit
        if step_limit < math.inf:
            total_steps = self._evaluator.trainer.total_steps
            truncations.insert(0, f"the supernet stopped after {step_limit} of {total_steps} steps")
        return truncations
