"""Evaluating a predictor on a dataset's test clips."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import betaincinv

from gcnsearch.data.clip import Skeleton
from gcnsearch.data.dataset import Dataset
from gcnsearch.data.splits import Clips
from gcnsearch.evaluation.scoring import compute_logits
from gcnsearch.models.model import create_numbered_classes, truncate_digest
from gcnsearch.models.predictor import Predictor
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.schema import StoredModel


class FusionMember(StoredModel):
    """One of the models of a fused evaluation."""

    path: str = Field(alias="model")
    weight: float
    accuracy: float  # of this model alone


class EvaluationRecord(StoredModel):
    """The `--json` object of `evaluate`."""

    data_name: str = Field(alias="data")
    synthetic: bool
    accuracy: float
    accuracy_interval: list[float]
    accuracy_without_leaks: float | None
    clip_count: int = Field(alias="clips")
    leaked_clip_count: int = Field(alias="leaked_clips")
    subjects_in_training: list[str]
    unknown_class_clip_count: int = Field(alias="clips_of_unknown_classes")
    members: list[FusionMember] = Field(default_factory=list)  # absent for a single model


@dataclass(frozen=True)
class Evaluation:
    """The predictions of a model on N test clips.

    Attributes:
        data: The name of the dataset.
        synthetic: Whether the dataset is the generated demo.
        classes: The class names, in the order of the columns of `logits`.
        names: The name of each clip.
        labels: The class index of each clip, (N,). It is -1 for a class that the model lacks, and such a
            clip counts as incorrect.
        logits: (N, len(classes)).
        leaked: Whether each clip copies or overlaps one of the model's training clips, (N,).
        subjects_in_training: The test subjects that also appear in the model's training clips.
        members: For a fusion, the `model`, `weight` and `accuracy` of each model.
    """

    data: str
    synthetic: bool
    classes: tuple[str, ...]
    names: list[str]
    labels: NDArray[np.int64]
    logits: NDArray[np.float32]
    leaked: NDArray[np.bool_]
    subjects_in_training: list[str] = field(default_factory=list)
    members: list[dict[str, Any]] = field(default_factory=list)

    @property
    def correct(self) -> NDArray[np.bool_]:
        """Whether each clip's largest logit is that of its label, (N,)."""
        return self.logits.argmax(1) == self.labels

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def accuracy_without_leaks(self) -> float | None:
        """The accuracy on the clips that are not leaked, or None if all are."""
        return None if self.leaked.all() else float(self.correct[~self.leaked].mean())

    def compute_confusion_matrix(self) -> list[list[int]]:
        """Return the confusion matrix of clip counts, indexed by true class and then by predicted class."""
        is_known = self.labels >= 0
        counts = np.zeros((len(self.classes), len(self.classes)), int)
        np.add.at(counts, (self.labels[is_known], self.logits.argmax(1)[is_known]), 1)
        return counts.tolist()

    def to_json_data(self) -> dict[str, Any]:
        """Return the `--json` object of `evaluate`; see `EvaluationRecord`."""
        record = EvaluationRecord(
            data_name=self.data,
            synthetic=self.synthetic,
            accuracy=self.accuracy,
            accuracy_interval=compute_accuracy_interval(int(self.correct.sum()), len(self.labels)),
            accuracy_without_leaks=self.accuracy_without_leaks,
            clip_count=len(self.labels),
            leaked_clip_count=int(self.leaked.sum()),
            subjects_in_training=self.subjects_in_training,
            unknown_class_clip_count=int((self.labels < 0).sum()),
        )
        if self.members:
            record = record.replace(members=[FusionMember.model_validate(member) for member in self.members])
        return record.to_json_data()

    def summary(self) -> dict[str, Any]:
        """Return the metrics of `to_json_data`, without the keys that describe the dataset."""
        return {key: value for key, value in self.to_json_data().items() if key not in ("data", "synthetic")}


def compute_accuracy_interval(correct_count: int, clip_count: int) -> list[float]:
    """Return the exact 95% Clopper-Pearson interval. It covers the sampling of clips, not of seeds."""
    # `scipy.stats.binomtest` gives the same bounds, but its import would add up to a second to every run.
    incorrect_count = clip_count - correct_count
    low = betaincinv(correct_count, incorrect_count + 1, 0.025) if correct_count else 0
    high = betaincinv(correct_count + 1, incorrect_count, 0.975) if incorrect_count else 1
    return [float(low), float(high)]


def evaluate_model(predictor: Predictor, dataset: Dataset) -> Evaluation:
    """Evaluate `predictor` on the clips of `dataset` that `select_test_indices` selects.

    Raises:
        InputError: If `dataset` has another layout or coordinate system, no labelled test clip, or no
            class of `predictor`.
    """
    _require_compatible_data(predictor, dataset)
    classes = _resolve_class_names(predictor, dataset)
    test_indices = select_test_indices(dataset, predictor)
    clips = Clips(dataset, test_indices, classes)
    if not len(clips):
        raise InputError(
            "has no labelled test clips", "Mark some clips as `test` in a `split` column.", dataset.name
        )
    if (clips.labels < 0).all():
        raise InputError(
            f"none of its labels, such as '{clips.records[0].label}', is a class of the model",
            f"The model's classes are {', '.join(predictor.classes)}.",
            dataset.name,
        )
    training_indices = _find_training_indices(dataset, predictor)
    leaked_indices = dataset.find_leaks(training_indices).union(training_indices)
    return Evaluation(
        data=dataset.name,
        synthetic=dataset.synthetic,
        classes=classes,
        names=[record.name for record in clips.records],
        labels=clips.labels,
        logits=compute_logits(predictor, clips).numpy(),
        leaked=np.array([index in leaked_indices for index in test_indices]),
        subjects_in_training=dataset.find_shared_subjects(test_indices, training_indices),
    )


def select_test_indices(dataset: Dataset, predictor: Predictor) -> list[int]:
    """Return the indices of the labelled test clips.

    If the source defines no split and `predictor` trained on none of its clips, every clip is a test clip.
    """
    is_all_test = not dataset.has_source_split and not _find_training_indices(dataset, predictor)
    indices = range(len(dataset)) if is_all_test else dataset.get_indices("test")
    return [index for index in indices if dataset.records[index].label is not None]


def _find_training_indices(dataset: Dataset, predictor: Predictor) -> list[int]:
    digests = predictor.provenance.digests
    return [
        index for index, record in enumerate(dataset.records) if truncate_digest(record.digest) in digests
    ]


def _resolve_class_names(predictor: Predictor, dataset: Dataset) -> tuple[str, ...]:
    """Return the class of each logit. A converted model's numbered classes are the dataset's, by index."""
    is_converted = predictor.provenance.data is None
    if is_converted and predictor.classes == create_numbered_classes(len(dataset.classes)):
        return dataset.classes
    return predictor.classes


def _require_compatible_data(predictor: Predictor, dataset: Dataset) -> None:
    expected = predictor.signature.skeleton
    actual = Skeleton(dataset.layout, dataset.channels)
    if actual.layout.joints != expected.layout.joints or actual.dimensions != expected.dimensions:
        raise InputError(
            f"has the layout {actual}, but the model takes {expected}",
            "Import the data with the model's layout, or retrain the architecture on this data.",
            dataset.name,
        )
    expected_coordinates = predictor.read_settings.coordinates
    actual_coordinates = dataset.read_settings.coordinates
    if expected_coordinates and actual_coordinates and expected_coordinates != actual_coordinates:
        raise InputError(
            f"has {actual_coordinates} coordinates, but the model takes {expected_coordinates} coordinates",
            f"Import the estimator's {expected_coordinates} landmarks, or retrain the architecture on this data.",
            dataset.name,
        )
