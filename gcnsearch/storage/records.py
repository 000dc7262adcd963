"""The schema of `run.json`: the settings of a run, which never change after it starts."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from gcnsearch.utils.schema import StoredModel


class DataRecord(StoredModel):
    """The dataset of a run or a model, and how to locate and verify it."""

    name: str
    synthetic: bool
    paths: list[str]  # relative to the run directory, then absolute; empty for data that was never stored
    identity: dict[str, str]  # see `Dataset.identity`
    read_settings: dict[str, Any] | None = None  # None in a record of release 0.1.0
    reserved_rows: list[int] | None = None  # the training clips that are held out for a control's verdict


class RuntimeRecord(StoredModel):
    device: str
    precision: str
    thread_count: int = Field(alias="threads")
    worker_count: int = Field(alias="workers")


class BudgetPlan(StoredModel):
    """The division of a search's budget, in seconds. A field named after a stage is that stage's minimum.

    The defaults describe a run of release 0.1.0, which recorded no plan.
    """

    end: float = math.inf  # the elapsed time by which the run ends, including its control and verdict
    margin: float = 0.0  # the time before a deadline that is allocated to no stage
    grace: float = 1.0  # the time after a deadline at which unfinished work is cancelled
    starts: float = 0.0
    trained: float = 0.0
    shared: float = 0.0  # includes `scoring` and `confirmation`
    scoring: float = 0.0  # for the minimum candidate count on shared weights
    confirmation: float = 0.0  # to score the winner standalone, if no finalist is trained
    finalists: float | None = 0.0  # None if the budget covers no finalist
    verdict: float = 0.0

    def get_minimum_seconds(self, stage_name: str) -> float:
        return getattr(self, stage_name) or 0.0


class SchedulerSettings(StoredModel):
    """What a training with a budget needs to refit its schedule after a resume."""

    fits_idle_threshold: bool
    min_steps: int
    closing_steps: float  # the work after the last step, in units of one step's duration


class _BaseRecord(StoredModel):
    preset: str
    data: DataRecord
    runtime: RuntimeRecord
    files: dict[str, Any]  # the contents of the run's YAML files, by file name
    versions: dict[str, str] = Field(default_factory=dict)  # set by `RunDirectory.create`


class SearchRecord(_BaseRecord):
    kind: Literal["search"]
    space_name: str = Field(alias="space")
    strategy: str
    seed: int
    deadline: float | None = Field(alias="budget")  # the elapsed seconds by which the search ends
    budget_plan: BudgetPlan | None = None
    has_fixed_trial_count: bool = Field(alias="keep_trials")
    has_control: bool = Field(alias="control")


class TrainingRecord(_BaseRecord):
    kind: Literal["training"]
    seed: int
    # The parts of the initial model that were kept and those that were reset. None without an initial model.
    transferred_parts: dict[str, list[str]] | None = Field(alias="init")
    budget_seconds: float | None = Field(alias="budget")
    scheduler_settings: SchedulerSettings | None = None


class ComparisonRecord(_BaseRecord):
    kind: Literal["comparison"]
    seed_count: int = Field(alias="seeds")
    scores_test_clips: bool = Field(alias="test")
    includes_winner: bool = False  # whether an architecture was selected by a search


RunRecord = Annotated[SearchRecord | TrainingRecord | ComparisonRecord, Field(discriminator="kind")]
