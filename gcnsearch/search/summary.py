"""The schema of a search's `result.json`, which is also the body of its `--json` object."""

from pydantic import Field

from gcnsearch.utils.schema import StoredModel


class _Costs(StoredModel):
    """Parameters and FLOPs are always stored, and the others if the search limits or minimises them."""

    parameters: int | float | None = None
    flops: int | float | None = None
    flops_per_person: int | float | None = None
    latency: float | None = None  # seconds


class CandidateSummary(_Costs):
    """Its costs are None if it failed."""

    name: str
    is_winner: bool = Field(alias="won")
    accuracies: list[float]
    losses: list[float]
    failure: str | None


class FrontEntry(_Costs):
    """A trial on the Pareto front."""

    trial_number: int = Field(alias="trial")
    file: str  # the architecture, relative to the run directory
    loss: float | None
    accuracy: float | None


class ControlSummary(StoredModel):
    """The comparison with random search. Fields with defaults are omitted if there is no verdict."""

    seconds: float
    random_seconds: float
    trial_count: int = Field(alias="trials")
    budget_truncations: list[str]
    reserved_clip_count: int = Field(0, alias="reserved_clips")
    reserved_subjects: list[str] | None = None
    epochs: int | float | None = None
    accuracies: list[float] | None = None
    random_accuracies: list[float] | None = None
    difference: float | None = None
    interval: tuple[float, float] | None = None
    verdict: str = ""


class SearchSummary(StoredModel):
    data_name: str = Field(alias="data")
    is_synthetic: bool = Field(alias="synthetic")
    trial_count: int = Field(alias="trials")
    failed_trial_count: int = Field(alias="failed_trials")
    pruned_trial_count: int = Field(alias="stopped_trials")
    budget_truncations: list[str]
    supernet_step_count: int = Field(alias="supernet_steps")
    failed_supernet_step_count: int = Field(alias="failed_supernet_steps")
    supernet_failures: dict[str, int]  # the count of each reason
    validation_accuracy: float
    validation_accuracy_interval: tuple[float, float]
    validation_loss: float
    validation_clip_count: int = Field(alias="validation_clips")
    validation_subjects: list[str]
    scored_on_search_fold: bool
    on_shared_weights: bool
    finalists_inherited: bool
    winner: CandidateSummary
    finalists: list[CandidateSummary]
    finalists_verdict: str | None
    module_weights: dict[str, list[float]] = Field(alias="shares")
    front: list[FrontEntry]
    first_comparable_trial: int
    seconds: float  # without the control
    # A control search's own result has neither of these.
    control: ControlSummary | None = None
    total_seconds: float | None = None
