"""Dividing the remaining time of a search among its stages. Every time here is in elapsed seconds of the run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gcnsearch.search.event_log import EventLog
from gcnsearch.storage.records import BudgetPlan, SearchRecord

STAGE_FRACTIONS = {"trained": 0.45, "shared": 0.2, "finalists": 0.35}


@dataclass(frozen=True)
class TimeLimits:
    plan: BudgetPlan
    deadline: float | None  # the stages are fitted to end by then; None leaves their settings unchanged
    cutoff: float  # unfinished work is cancelled then; it may be infinite


def read_time_limits(event_log: EventLog) -> TimeLimits:
    """Return the limits of the latest budget: that of the last `resume` that gave one, or else of the run."""
    record = event_log.directory.require_record(SearchRecord)
    time_extensions = [extension for extension in event_log.extensions if extension.deadline is not None]
    source = time_extensions[-1] if time_extensions else record
    plan = source.budget_plan or BudgetPlan()
    is_extended_by_trials = bool(event_log.extensions) and event_log.extensions[-1].trial_count is not None
    if source.deadline is None or is_extended_by_trials:
        return TimeLimits(plan, source.deadline, math.inf)
    return TimeLimits(plan, source.deadline, source.deadline + plan.grace)


class BudgetAllocator:
    """Allocates time to each stage when it starts, so that later stages absorb the errors of earlier estimates.

    Args:
        event_log: Gives the elapsed time, and records the fitted settings.
        time_limits: Without a deadline, every allocation is infinite.
        stage_names: The stages that will call `allocate`. Each is a key of `STAGE_FRACTIONS`.
    """

    def __init__(self, event_log: EventLog, time_limits: TimeLimits, stage_names: Sequence[str]) -> None:
        self.plan = time_limits.plan
        self._event_log = event_log
        self._time_limits = time_limits
        self._pending_names = list(stage_names)
        self._control_seconds = 0.0

    def is_pending(self, stage_name: str) -> bool:
        return stage_name in self._pending_names

    def allocate(self, stage_name: str) -> float:
        """Return a stage's fraction of the remaining seconds, adjusted so that every stage gets its minimum."""
        fraction = STAGE_FRACTIONS[stage_name] / sum(STAGE_FRACTIONS[name] for name in self._pending_names)
        self._pending_names.remove(stage_name)
        return self.get_available_seconds(fraction, self.plan.get_minimum_seconds(stage_name))

    def get_available_seconds(self, fraction: float, min_seconds: float = 0.0) -> float:
        """Return `fraction` of the remaining seconds or `min_seconds`, as far as the pending stages can spare it."""
        remaining_seconds = self._get_remaining_seconds()
        return min(
            max(fraction * remaining_seconds, min_seconds), remaining_seconds - self._sum_pending_minimums()
        )

    def get_cutoff(self) -> float:
        """Return the time at which the current stage's work is cancelled, to leave the pending stages theirs."""
        return self._time_limits.cutoff - self._sum_pending_minimums()

    def get_extension_end(self, extension_deadline: float) -> float:
        """Return the time at which the trials that an extension added must end."""
        deadline = min(extension_deadline, self._time_limits.deadline or math.inf)
        return deadline - self.plan.margin - (self._sum_pending_minimums() or self.plan.confirmation)

    def reserve_for_control(self, seconds: float) -> None:
        """Withhold `seconds` from the pending stages, for the control search."""
        self._control_seconds += seconds

    def fit_settings(self, log_key: str, fit: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return the logged result of `fit`, or no settings if there was no deadline when the stage first ran."""
        return self._event_log.get_or_record(log_key, dict if self._time_limits.deadline is None else fit)

    def _get_remaining_seconds(self) -> float:
        deadline = self._time_limits.deadline
        if deadline is None:
            return math.inf
        return max(
            0, deadline - self.plan.margin - self._control_seconds - self._event_log.get_elapsed_seconds()
        )

    def _sum_pending_minimums(self) -> float:
        return sum(self.plan.get_minimum_seconds(name) for name in self._pending_names)
