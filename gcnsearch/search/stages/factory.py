"""Choosing the stages of a search."""

from gcnsearch.search.budget.allocator import BudgetAllocator, TimeLimits
from gcnsearch.search.context import SearchContext
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.partition import list_planned_stages
from gcnsearch.search.stages.base import Stage
from gcnsearch.search.stages.fallback import FallbackStage
from gcnsearch.search.stages.finalists import FinalistStage
from gcnsearch.search.stages.shared import SharedStage
from gcnsearch.search.stages.starting_points import StartingPointStage
from gcnsearch.search.stages.trained import TrainedStage
from gcnsearch.space.space import Space

_STRATEGY_STAGES: dict[str, type[Stage]] = {TrainedStage.name: TrainedStage, SharedStage.name: SharedStage}


def create_stages(
    space: Space, context: SearchContext, event_log: EventLog, time_limits: TimeLimits
) -> list[Stage]:
    """Return the stages that `space` needs, in order. They share one `BudgetAllocator`."""
    budgeted_names = list_planned_stages(space)
    stage_types: list[type[Stage]] = [
        StartingPointStage,
        *(_STRATEGY_STAGES[name] for name in budgeted_names),
    ]
    if space.search.finalists:
        stage_types.append(FinalistStage)
        if time_limits.plan.finalists is not None:
            budgeted_names.append(FinalistStage.name)
    stage_types.append(FallbackStage)
    allocator = BudgetAllocator(event_log, time_limits, budgeted_names)
    return [stage_type(context, event_log, allocator) for stage_type in stage_types]
