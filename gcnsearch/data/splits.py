"""Training, validation and test splits. A search receives `Folds`, which expose no test clip.

An index refers to a clip of a `Dataset`, and a row to a position within a subset of its clips.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Channels, NamedSplit, Split
from gcnsearch.data.dataset import ClipRecord, Dataset
from gcnsearch.data.grouping import group_indices, label_components, normalize_subject
from gcnsearch.data.labels import format_examples
from gcnsearch.data.layout import Layout
from gcnsearch.data.people import choose_person_count
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.sorting import compute_natural_sort_key

_TEST_FRACTION = 0.25
_MAX_DRAW_ATTEMPTS = 20


class Clips:
    """A subset of a dataset's clips, with the `classes` that define their class indices."""

    def __init__(self, dataset: Dataset, indices: Sequence[int], classes: Sequence[str]) -> None:
        self._dataset = dataset
        self._indices = list(indices)
        self.classes = tuple(classes)
        self.layout: Layout = dataset.layout
        self.channels: Channels = dataset.channels
        self.records = [dataset.records[index] for index in indices]

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """The class index of each clip, or -1 if its label is not in `classes`."""
        class_indices: dict[str | None, int] = {label: index for index, label in enumerate(self.classes)}
        return np.array([class_indices.get(record.label, -1) for record in self.records], dtype=np.int64)

    def load_batch(
        self, rows: Sequence[int] | NDArray[np.int64]
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return the NaN-padded keypoints (N, C, T, V, M) and the lengths (N,) of the clips at `rows`."""
        return self._dataset.load_batch([self._indices[row] for row in rows])

    @cached_property
    def person_count(self) -> int:
        """The size of the M axis of a model that is trained on these clips."""
        if self._dataset.keeps_all_people:
            return max(record.people for record in self.records)
        person_counts = [self._dataset.person_counts[index] for index in self._indices]
        return choose_person_count(person_counts, [record.label for record in self.records])

    def find_leaks(self, training: "Clips") -> NDArray[np.bool_]:
        """Return whether each clip copies or overlaps a clip of `training`, a subset of the same dataset."""
        leaked_indices = self._dataset.find_leaks(training._indices)
        return np.array([index in leaked_indices for index in self._indices])

    def find_shared_subjects(self, other: "Clips") -> list[str]:
        """Return the subjects who also have a clip in `other`, a subset of the same dataset."""
        return self._dataset.find_shared_subjects(self._indices, other._indices)

    def map_dataset(self, transform: Callable[[Dataset], Dataset]) -> Self:
        """Return the same subset of `transform(dataset)`, which must preserve the clip order."""
        return type(self)(transform(self._dataset), self._indices, self.classes)

    def select_rows(self, rows: Sequence[int] | NDArray[np.int64]) -> Self:
        """Return the clips at `rows`, with the same `classes`."""
        return type(self)(self._dataset, [self._indices[row] for row in rows], self.classes)


class TrainingClips(Clips):
    """Clips that may be used for training and model selection. Even `classes` is independent of test clips."""

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Return the labelled training and validation clips of `dataset`.

        Raises:
            InputError: If they have fewer than two classes.
        """
        records = dataset.records
        indices = [
            index for index in dataset.get_indices("train", "validation") if records[index].label is not None
        ]
        labels = {records[index].label for index in indices}
        if len(labels) < 2:
            raise InputError(
                "the training clips have only one class" if labels else "no training clip has a label",
                "Training needs at least two classes. Provide labels in a `label` column, with one directory "
                f"per class,\nor by importing the data with {format_option('labels', 'TABLE.csv')} or "
                f"{format_option('pattern')}.",
                dataset.name,
            )
        return cls(dataset, indices, [label for label in dataset.classes if label in labels])


@dataclass(frozen=True)
class Folds:
    """The training clips, divided into a training fold and a validation fold for a search."""

    train: TrainingClips
    validation: TrainingClips

    @classmethod
    def from_clips(cls, clips: TrainingClips, fraction: float, seed: int, fold_index: int = 0) -> "Folds":
        """Validate on the dataset's validation split if it has one, or else on about `fraction` of `clips`.

        Successive values of `fold_index` hold out different subjects or clips, until all have been used.

        Raises:
            InputError: If no clip can be held out.
        """
        marked_rows = {row for row, record in enumerate(clips.records) if record.split == "validation"}
        validation_rows = _filter_validation_rows(clips.records, marked_rows)
        if not validation_rows:
            validation_rows = select_held_out_rows(clips.records, fraction, seed, fold_index)
        if not validation_rows:
            raise InputError(
                f"too few clips to hold any out for validation: the training split has {len(clips)}",
                "A search needs two training clips of one class that neither copy nor overlap each other.",
            )
        training_rows = [row for row in range(len(clips)) if row not in validation_rows]
        return cls(clips.select_rows(training_rows), clips.select_rows(sorted(validation_rows)))

    @property
    def validation_subjects(self) -> list[str]:
        """The subjects that occur only in the validation fold. Empty if the folds are not split by subject."""
        subjects = {record.subject for record in self.validation.records if record.subject is not None}
        return sorted(
            subjects.difference(self.validation.find_shared_subjects(self.train)),
            key=compute_natural_sort_key,
        )


def assign_splits(
    records: Sequence[ClipRecord], source_splits: Sequence[NamedSplit | None]
) -> list[ClipRecord]:
    """Return `records` with their `source_splits`, or with a generated test split if the source has none."""
    if not any(source_splits):
        return _generate_test_split(records)
    val_split: Split = "validation" if "test" in source_splits else "test"
    return [
        record._replace(split=val_split if split == "val" else split or "train")
        for record, split in zip(records, source_splits, strict=True)
    ]


def _generate_test_split(records: Sequence[ClipRecord]) -> list[ClipRecord]:
    labelled_records = [record for record in records if record.label is not None]
    _require_all_subjects(labelled_records)
    test_rows = select_held_out_rows(labelled_records, _TEST_FRACTION, seed=0)
    # Unlabelled clips follow their group or subject, so that neither occurs in both splits.
    test_groups = {labelled_records[row].group for row in test_rows}
    training_subjects = {
        record.subject for row, record in enumerate(labelled_records) if row not in test_rows
    }
    test_subjects = {labelled_records[row].subject for row in test_rows} - training_subjects - {None}
    return [
        record._replace(split="test")
        if record.group in test_groups or record.subject in test_subjects
        else record
        for record in records
    ]


def _require_all_subjects(records: Sequence[ClipRecord]) -> None:
    """Raise `InputError` if some of `records` have a subject and others do not."""
    anonymous_names = [f"'{record.name}'" for record in records if record.subject is None]
    if 0 < len(anonymous_names) < len(records):
        raise InputError(
            f"{len(anonymous_names)} of {len(records)} labelled clips have no subject, so a split by subject "
            f"is undefined: {format_examples(anonymous_names)}",
            "Provide a subject for every clip, or assign the splits in a `split` column.",
        )


def select_held_out_rows(
    records: Sequence[ClipRecord], fraction: float, seed: int, fold_index: int = 0
) -> set[int]:
    """Return about `fraction` of the rows: whole subjects if they are known, or else clips of each class.

    Clips that copy or overlap each other are never separated, and every class keeps a clip in the other rows.
    """
    rng = np.random.default_rng(seed)
    groups = sorted(
        group_indices(record.group for record in records),
        key=lambda rows: min(records[row].digest for row in rows),
    )
    return (
        _draw_groups(records, _group_by_subject(records, groups), fraction, rng, fold_index)
        or _draw_by_class(records, groups, fraction, rng, fold_index)
        or _draw_groups(records, groups, fraction, rng, fold_index)
    )


def _group_by_subject(records: Sequence[ClipRecord], groups: list[list[int]]) -> list[list[int]]:
    """Return the rows of each subject. Subjects that have clips in the same group are merged."""
    subject_rows = group_indices(
        normalize_subject(record.subject) if record.subject else record.subject for record in records
    )
    subject_rows.sort(key=lambda rows: compute_natural_sort_key(records[rows[0]].subject or ""))
    components = label_components(len(records), [*groups, *subject_rows])
    rows_by_component = {rows[0]: rows for rows in group_indices(components)}
    subject_components = dict.fromkeys(components[rows[0]] for rows in subject_rows)
    return [rows_by_component[component] for component in subject_components]


class _HoldOutSet:
    """A set of held-out rows that grows only while every class keeps a clip outside it."""

    def __init__(self, records: Sequence[ClipRecord]) -> None:
        self.rows: set[int] = set()
        self._records = records
        self._remaining_counts = Counter(record.label for record in records)

    def add_random_groups(
        self, groups: list[list[int]], fraction: float, rng: np.random.Generator, fold_index: int
    ) -> None:
        """Add about `fraction` of `groups`, but never all of them."""
        target_count = min(len(groups) - 1, max(1, round(fraction * len(groups))))
        added_count = 0
        for index in np.roll(rng.permutation(len(groups)), -fold_index * target_count):
            if added_count == target_count:
                break
            if self._try_add_rows(groups[index]):
                added_count += 1

    def _try_add_rows(self, rows: Sequence[int]) -> bool:
        label_counts = Counter(self._records[row].label for row in rows)
        if any(self._remaining_counts[label] <= count for label, count in label_counts.items()):
            return False
        self._remaining_counts.subtract(label_counts)
        self.rows.update(rows)
        return True


def _draw_groups(
    records: Sequence[ClipRecord],
    groups: list[list[int]],
    fraction: float,
    rng: np.random.Generator,
    fold_index: int,
) -> set[int]:
    """Return the rows of about `fraction` of `groups`, from the draw that covers the most classes."""
    if len(groups) < 2:
        return set()
    total_class_count = len({record.label for record in records})
    best_rows: set[int] = set()
    best_class_count = 0
    # A subject may not perform every action, so retry until each class is on both sides.
    for _ in range(_MAX_DRAW_ATTEMPTS):
        held_out = _HoldOutSet(records)
        held_out.add_random_groups(groups, fraction, rng, fold_index)
        class_count = len({records[row].label for row in held_out.rows})
        if class_count > best_class_count:
            best_rows = held_out.rows
            best_class_count = class_count
        if best_class_count == total_class_count:
            break
    return best_rows


def _draw_by_class(
    records: Sequence[ClipRecord],
    groups: list[list[int]],
    fraction: float,
    rng: np.random.Generator,
    fold_index: int,
) -> set[int]:
    """Return the rows of about `fraction` of each class's `groups`. A group has its most frequent label."""
    labels = [Counter(records[row].label or "" for row in rows).most_common(1)[0][0] for rows in groups]
    held_out = _HoldOutSet(records)
    for indices in sorted(group_indices(labels), key=lambda indices: labels[indices[0]]):
        held_out.add_random_groups([groups[index] for index in indices], fraction, rng, fold_index)
    return held_out.rows


def _filter_validation_rows(records: Sequence[ClipRecord], rows: set[int]) -> set[int]:
    """Return `rows` without those whose class has no other clip, or that copy or overlap a training row."""
    training_labels = {record.label for row, record in enumerate(records) if row not in rows}
    rows = {row for row in rows if records[row].label in training_labels}
    training_groups = {record.group for row, record in enumerate(records) if row not in rows}
    return {row for row in rows if records[row].group not in training_groups}
