"""The schemas of a training's log events and result."""

from typing import Literal

from pydantic import Field

from gcnsearch.utils.schema import StoredModel


class ProgressEvent(StoredModel):
    """Logged after each chunk of steps."""

    event: Literal["progress"]
    step: int  # the count of completed steps
    epoch: float  # the same count, in epochs
    loss: float  # the mean over the chunk
    elapsed_seconds: float = Field(alias="seconds")  # including the time before any resume


class RefitEvent(StoredModel):
    """Logged when a time budget changes the length of the schedule."""

    event: Literal["refit"]
    refit: tuple[int, int]  # (start step, total steps), as in `Recipe.refits`


class TrainingSummary(StoredModel):
    """The `--json` object of a training, apart from its paths.

    Without labelled test clips, the two accuracies are null and the other `test_` keys are absent.
    """

    dataset_name: str = Field(alias="data")
    synthetic: bool
    test_accuracy: float | None
    test_accuracy_interval: list[float] | None = None
    test_accuracy_without_leaks: float | None
    test_clips: int | None = None
    test_leaked_clips: int | None = None
    test_subjects_in_training: list[str] | None = None
    test_clips_of_unknown_classes: int | None = None
    parameter_count: int = Field(alias="parameters")
    flops: int
    epochs: float
    seconds: float
    transferred_parts: dict[str, list[str]] | None = Field(alias="init")


class TrainingResultRecord(TrainingSummary):
    """A training's `result.json`: the summary, and the data that only its report needs."""

    confusion_matrix: list[list[int]] | None = Field(alias="confusion")  # rows are true classes
    median_pose: list[list[float]] = Field(alias="pose")  # (V, 2)
