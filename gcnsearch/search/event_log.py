"""The typed log of a search or a comparison. A resumed run starts again, and reads finished work from here."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from gcnsearch.search.events import (
    Event,
    ExtensionEvent,
    PlanEvent,
    TrainingEvent,
    TrialEvent,
    get_result_fields,
)
from gcnsearch.search.trial import Trial, TrialResult
from gcnsearch.space.loading import parse_space
from gcnsearch.space.space import Space
from gcnsearch.storage.records import BudgetPlan, SearchRecord
from gcnsearch.storage.run_directory import LOG_FILE, RunDirectory
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.schema import describe_validation_error

SPACE_FILE = "space.yaml"

Value = TypeVar("Value")
EventType = TypeVar("EventType", bound=Event)


class EventLog:
    """Reads and appends the events of a run, and keeps the run's elapsed time.

    Args:
        directory: The run directory.
        started: The reading of `clock` at which this process began to work on the run. By default, now.
        clock: Returns the current time in seconds. By default, `time.monotonic`.
    """

    def __init__(
        self,
        directory: RunDirectory,
        started: float | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.directory = directory
        self._clock = clock or time.monotonic
        self._trials = self._read_events(TrialEvent)
        self._trainings = self._read_events(TrainingEvent)
        self._plans = self._read_events(PlanEvent)
        self.extensions = self._read_events(ExtensionEvent)
        events = [*self._trials, *self._trainings, *self._plans, *self.extensions]
        earlier_seconds = max((event.elapsed_seconds for event in events), default=0)
        self._started = (self._clock() if started is None else started) - earlier_seconds

    def get_elapsed_seconds(self) -> float:
        """Return the time spent on this run, by this process and by those that it resumes."""
        return self._clock() - self._started

    def list_trials(self, stage_name: str) -> list[tuple[Trial, int]]:
        """Return a stage's trials in the order in which they finished, each with the proposal count at that time."""
        return [
            (event.to_trial(), event.proposal_count)
            for event in self._trials
            if event.stage_name == stage_name
        ]

    def record_trial(self, stage_name: str, trial: Trial, proposal_count: int) -> None:
        event = TrialEvent(
            stage_name=stage_name,
            proposal_count=proposal_count,
            number=trial.number,
            point=dict(trial.point),
            costs=trial.costs,
            **get_result_fields(trial),
        )
        self._append(self._trials, event)

    def read_trainings(self) -> dict[str, TrialResult]:
        """Return the results of the trainings that were not trials, by job key."""
        return {event.job_key: TrialResult(**get_result_fields(event)) for event in self._trainings}

    def record_training(self, job_key: str, result: TrialResult) -> None:
        self._append(self._trainings, TrainingEvent(job_key=job_key, **get_result_fields(result)))

    def get_or_record(self, name: str, compute: Callable[[], Value]) -> Value:
        """Return the value logged under `name`, or compute and log it. `name` is stored, and must not change."""
        value = self.get_recorded(name)
        if value is None:
            value = compute()
            self._append(self._plans, PlanEvent(name=name, value=value))
        return value

    def get_recorded(self, name: str) -> Any:
        """Return the value that `get_or_record` logged under `name`, or None."""
        return next((event.value for event in self._plans if event.name == name), None)

    def extend_to_trial_count(self, trial_count: int) -> None:
        """Request `trial_count` trials in total."""
        if trial_count < len(self._trials):
            raise InputError(
                f"trials must be >= the completed trial count ({len(self._trials)}), got {trial_count}",
                "Give the total count, including the completed trials.",
                format_option("trials"),
            )
        self._append(self.extensions, ExtensionEvent(trial_count=trial_count))

    def extend_by_seconds(self, seconds: float, plan: BudgetPlan) -> None:
        """Request `seconds` more. An unfinished search fits its remaining stages to that time."""
        deadline = self.get_elapsed_seconds() + seconds
        self._append(self.extensions, ExtensionEvent(seconds=seconds, deadline=deadline, budget_plan=plan))

    def _read_events(self, event_type: type[EventType]) -> list[EventType]:
        try:
            return [event_type.model_validate(data) for data in self.directory.read_events(event_type.kind)]
        except ValidationError as error:
            problem = f"the log is damaged ({event_type.kind} event, {describe_validation_error(error)})"
            raise InputError(problem, "Restore it from a copy.", self.directory.path / LOG_FILE) from None

    def _append(self, events: list[EventType], event: EventType) -> None:
        event = event.replace(elapsed_seconds=round(self.get_elapsed_seconds(), 3))
        self.directory.append({"event": event.kind, **event.to_json_data()})
        events.append(event)


def load_recorded_space(directory: RunDirectory) -> Space:
    """Return the space that a search recorded when it started."""
    record = directory.require_record(SearchRecord)
    return parse_space(
        record.files[SPACE_FILE], directory.path / SPACE_FILE, record.space_name, record.preset
    )
