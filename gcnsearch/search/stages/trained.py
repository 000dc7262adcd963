"""The stage in which every candidate trains from scratch."""

from typing import Any

from gcnsearch.search.budget.planner import MAX_SCHEDULE_GROWTH
from gcnsearch.search.evaluators.trained import TrainedEvaluator
from gcnsearch.search.executors import Executor
from gcnsearch.search.stages.strategy_stage import StrategyStage
from gcnsearch.search.state import SearchState
from gcnsearch.search.strategy import Strategy
from gcnsearch.search.trial_loop import TrialLoop
from gcnsearch.space.settings import SearchSettings
from gcnsearch.space.space import Space


class TrainedStage(StrategyStage):
    name = "trained"

    @property
    def executor(self) -> Executor:
        return self.context.executor

    def fit_settings(self, state: SearchState, space: Space, seconds: float) -> dict[str, Any]:
        architecture = state.resolve_architecture(state.base_point)
        epochs = self.context.planner.fit_trial_epochs(
            space, architecture, seconds, self.record.has_fixed_trial_count
        )
        return {"trained_epochs": epochs}

    def get_population(self, settings: SearchSettings) -> int:
        return settings.trained_population

    def create_evaluator(self, strategy: Strategy, first_trial_number: int) -> TrainedEvaluator:
        return TrainedEvaluator(strategy.space, self.record.seed)

    def get_recommendation_rank(self, settings: SearchSettings) -> int | None:
        # The recommendation was never trained, so it can be a finalist but not the next base point.
        return 1 if settings.finalists else None

    def run_trials(self, state: SearchState, loop: TrialLoop, end_time: float | None) -> SearchState:
        """With a budget, run trials until `end_time`: candidates differ too much in cost to plan their count."""
        if end_time is None or self.record.has_fixed_trial_count:
            return super().run_trials(state, loop, end_time)
        max_count = MAX_SCHEDULE_GROWTH * state.space.search.trained_trials
        count = self.event_log.get_or_record(
            "trained trials", lambda: self.run_until(loop, end_time, max_count)
        )
        return state.with_settings(trained_trials=count)
