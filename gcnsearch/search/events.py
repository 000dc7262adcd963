"""The schemas of the events in the `log.jsonl` of a search or a comparison."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import Field

from gcnsearch.search.trial import Trial, TrialResult
from gcnsearch.storage.records import BudgetPlan
from gcnsearch.utils.schema import StoredModel


class Event(StoredModel):
    kind: ClassVar[str]  # stored under the key "event"
    elapsed_seconds: float = Field(0.0, alias="elapsed")


class _ResultEvent(Event):
    """The stored fields of a `TrialResult`."""

    loss: float | None
    accuracy: float | None
    accuracy_without_leaks: float | None = None
    failure: str | None
    cancelled: bool = False
    worker_lost: bool = False
    curve: Sequence[float]
    stopped: bool
    seconds: float
    clip_losses: Sequence[float] = ()
    clip_accuracies: Sequence[int] = ()


def get_result_fields(source: TrialResult | _ResultEvent) -> dict[str, Any]:
    """Return the fields that a `TrialResult` and its event have in common."""
    return {
        name: getattr(source, name) for name in _ResultEvent.model_fields if name not in Event.model_fields
    }


class TrialEvent(_ResultEvent):
    """A trial that was told to the strategy."""

    kind = "trial"
    stage_name: str = Field(alias="stage")
    proposal_count: int = Field(alias="asked")  # of the stage, when the trial finished
    number: int
    point: dict[str, Any]
    costs: Sequence[int | float]

    def to_trial(self) -> Trial:
        return Trial(number=self.number, point=self.point, costs=self.costs, **get_result_fields(self))


class TrainingEvent(_ResultEvent):
    """A training that is not a trial: of a starting point, a finalist, or a row of a comparison."""

    kind = "training"
    job_key: str = Field(alias="key")


class PlanEvent(Event):
    """A value that depended on the clock or on a measurement. A resumed run reuses it."""

    kind = "plan"
    name: str
    value: Any


class ExtensionEvent(Event):
    """A request of `resume`: either a total trial count, or additional seconds."""

    kind = "extension"
    trial_count: int | None = Field(None, alias="trials")
    seconds: float | None = None
    deadline: float | None = Field(None, alias="until")
    budget_plan: BudgetPlan | None = None
