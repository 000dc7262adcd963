"""Checking that a budget covers the shortest search, and dividing it, before anything is written."""

from statistics import mean

import numpy as np

from gcnsearch.runtime.budget import TOLERANCE_SECONDS, Budget, compute_closing_margin
from gcnsearch.search.budget.allocator import STAGE_FRACTIONS
from gcnsearch.search.budget.planner import Planner
from gcnsearch.search.constraints import Constraints
from gcnsearch.search.event_log import EventLog
from gcnsearch.search.partition import list_planned_stages
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.decisions import Point
from gcnsearch.space.settings import SearchSettings
from gcnsearch.storage.records import BudgetPlan, SearchRecord

VERDICT_REPEAT_COUNT = 5  # of each winner, in a search with a control

_VERDICT_FRACTION = 0.16  # of the budget; the search and its control each get half of the rest
_MAX_FINALIST_FRACTION = 0.6  # of one search's time
_ALLOWED_OVERRUN_SECONDS = TOLERANCE_SECONDS / 2  # of the estimate; its error takes the other half


def plan_new_search(
    planner: Planner, constraints: Constraints, budget: Budget, has_fixed_trial_count: bool, has_control: bool
) -> tuple[float, BudgetPlan]:
    """Return the deadline of the search without its control, in elapsed seconds, and the plan.

    Args:
        planner: Estimates the minimum of each stage.
        constraints: The space with its search settings, and the cost limits within which the search starts.
        budget: It covers the control and the verdict too.
        has_fixed_trial_count: Whether only the epochs can shrink.
        has_control: Whether a control search and a verdict follow.

    Raises:
        InputError: If the budget is less than the shortest search needs.
    """
    space = constraints.space
    start = _find_start(constraints)
    plan = planner.estimate_minimums(
        space, start, list_planned_stages(space), budget.seconds, has_fixed_trial_count
    )
    return _divide_budget(
        planner, space.resolve_pruned(start), budget, plan, has_control, fixed_finalist_seconds=0.0
    )


def plan_extension(
    planner: Planner, constraints: Constraints, budget: Budget, event_log: EventLog
) -> tuple[float, BudgetPlan]:
    """Return the additional seconds of the search without its control, and the plan, for a resume with a budget.

    Raises:
        InputError: If the budget is less than the remaining stages and one more trial need.
    """
    space = constraints.space
    record = event_log.directory.require_record(SearchRecord)
    all_names = list_planned_stages(space)
    started_count = sum(event_log.get_recorded(name) is not None for name in all_names)
    stage_names = all_names[max(0, started_count - 1) :]
    start = _find_start(constraints)
    has_fixed_trial_count = record.has_fixed_trial_count and not started_count
    plan = planner.estimate_minimums(space, start, stage_names, budget.seconds, has_fixed_trial_count)
    if started_count:
        plan = plan.replace(starts=0.0)
    durations = [trial.seconds for trial, _ in event_log.list_trials("trained") if trial.seconds]
    if "trained" in stage_names and durations:
        plan = plan.replace(trained=max(plan.trained, planner.startup_seconds + mean(durations)))

    # Finalists that were fitted once keep their schedule, and an extension may replace all of them.
    fixed_finalist_seconds = 0.0
    fitted_settings = event_log.get_recorded("finalists")
    if fitted_settings is not None:
        settings = space.search.model_copy(update=fitted_settings)
        if settings.finalists:
            fixed_finalist_seconds = _estimate_logged_finalists(planner, settings, event_log)
            inherits_weights = all_names == ["shared"] and settings.inherited_epochs
            if "trained" not in stage_names and not inherits_weights:
                fixed_finalist_seconds += planner.startup_seconds
        plan = plan.replace(finalists=fixed_finalist_seconds if settings.finalists else None)
    deadline, plan = _divide_budget(
        planner, space.resolve_pruned(start), budget, plan, record.has_control, fixed_finalist_seconds
    )
    if fitted_settings is None and plan.finalists:
        plan = plan.replace(finalists=max(plan.finalists, STAGE_FRACTIONS["finalists"] * deadline))
    earlier_seconds = event_log.get_elapsed_seconds() - budget.get_elapsed_seconds()
    return deadline - budget.get_elapsed_seconds(), plan.replace(end=earlier_seconds + budget.seconds)


def _find_start(constraints: Constraints) -> Point:
    """Return the first starting point, or else the defaults, within the cost limits."""
    space = constraints.space
    point = {**space.get_default_point(), **next(iter(space.search.start_points.values()), {})}
    return space.prune_point(constraints.shrink_to_limits(point, np.random.default_rng(0)))


def _estimate_logged_finalists(planner: Planner, settings: SearchSettings, event_log: EventLog) -> float:
    """Return the wall time of the finalists' trainings, if they take as long as the slowest in the log."""
    durations = sorted((result.seconds for result in event_log.read_trainings().values()), reverse=True)
    training_count = settings.finalists * settings.finalist_repeats
    return sum(durations[:training_count]) / min(planner.worker_count, training_count)


def _divide_budget(
    planner: Planner,
    architecture: Architecture,
    budget: Budget,
    plan: BudgetPlan,
    has_control: bool,
    fixed_finalist_seconds: float,
) -> tuple[float, BudgetPlan]:
    """`fixed_finalist_seconds` is the time of finalists that cannot be omitted."""
    search_count = 2 if has_control else 1
    stage_seconds = plan.starts + plan.trained + plan.shared
    verdict_seconds = 0.0
    saved_startup_seconds = 0.0
    if has_control:
        verdict_seconds = planner.estimate_shortest_trainings(architecture, 2 * VERDICT_REPEAT_COUNT)
        if plan.trained:  # the control and the verdict reuse that stage's workers
            saved_startup_seconds = planner.startup_seconds
        else:
            verdict_seconds += planner.startup_seconds
    budget.require_seconds(
        search_count * (stage_seconds + fixed_finalist_seconds) - saved_startup_seconds + verdict_seconds,
        _ALLOWED_OVERRUN_SECONDS,
        "this search with its control" if has_control else "this search",
    )

    elapsed_seconds = budget.get_elapsed_seconds()
    if has_control:
        verdict_seconds = max(verdict_seconds, _VERDICT_FRACTION * budget.seconds)
    search_seconds = (
        max(0.0, budget.seconds - elapsed_seconds - verdict_seconds + saved_startup_seconds) / search_count
    )
    max_finalist_seconds = min(_MAX_FINALIST_FRACTION * search_seconds, search_seconds - stage_seconds)
    if not fixed_finalist_seconds and (plan.finalists or 0) > max(0, max_finalist_seconds):
        plan = plan.replace(finalists=None)
    return elapsed_seconds + search_seconds, plan.replace(
        end=budget.seconds,
        margin=compute_closing_margin(budget.seconds) / search_count,
        grace=max(TOLERANCE_SECONDS / 3, 0.05 * budget.seconds),
        verdict=verdict_seconds,
    )
