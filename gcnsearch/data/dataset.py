"""The dataset: clips of skeleton keypoints with their labels, subjects and splits."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveInt

from gcnsearch.data.clip import Channels, Coordinates, Skipped, Split, count_dimensions
from gcnsearch.data.grouping import find_related_clips, group_indices, normalize_subject
from gcnsearch.data.layout import Layout
from gcnsearch.data.people import count_persistent_people
from gcnsearch.data.summary import DatasetSummary, FrameCounts, SkippedEntry
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.registry import Plugin, load_plugin
from gcnsearch.utils.schema import StoredModel
from gcnsearch.utils.sorting import sort_naturally


class ClipRecord(NamedTuple):
    """The metadata of one clip in a dataset."""

    name: str
    label: str | None
    subject: str | None
    split: Split
    frames: int
    people: int
    digest: str  # a hash of the keypoints, which is equal for exact copies
    group: int = 0  # equal for clips that copy or overlap each other, which must stay in one split


class ReadSettings(StoredModel):
    """The options that a dataset was imported with. A model stores them, to read new files the same way."""

    reader: str | None = None
    channels: str | None = None
    axes: str | None = None
    people: PositiveInt | None = None
    each_person: bool = False
    frame_labels: bool = False
    coordinates: Coordinates | None = None


class ArrayReader(Plugin, ABC):
    """The contract through which `Dataset.from_arrays` calls the built-in `arrays` reader.

    Readers import this module, so it loads that reader from the plugin registry instead of importing it.
    """

    group = "readers"

    @abstractmethod
    def create_dataset(
        self,
        name: str,
        keypoints: ArrayLike | Sequence[ArrayLike],
        metadata: Mapping[str, ArrayLike | None],
        *,
        layout: Layout | StrPath | None,
        channels: str | None,
        axes: str | None,
    ) -> "Dataset":
        """Create an in-memory dataset.

        `metadata` maps `label`, `subject`, `split`, `length` and `name` to one value per clip, or to None.
        The other arguments are those of `Dataset.from_arrays`.
        """


@dataclass(frozen=True, eq=False)
class Dataset:
    """Clips of any length, concatenated in one array that is usually memory-mapped.

    Create one with `open_dataset`, `import_dataset` or `Dataset.from_arrays`.

    Attributes:
        name: The name that reports show.
        layout: The joints and bones of every clip.
        channels: The values of each joint: `xy`, `xyz`, `xys` or `xyzs`, where `s` is a score.
        classes: The labels, in the order of their class indices.
        records: The metadata of each clip.
        poses: The keypoints of all clips: (sum of frames × people, V, C), with NaN for missing values.
        skipped: The files and clips that were not imported.
        has_source_split: Whether the source defined the splits. If not, the import chose the test split.
        source: The path that opens this dataset again, or None for an in-memory dataset.
        synthetic: Whether the clips are generated, as in the demo.
        notes: The assumptions that the import made.
        read_settings: The options that the source was read with.
        keeps_all_people: Whether a model's person count is the maximum over the clips.
    """

    name: str
    layout: Layout
    channels: Channels
    classes: tuple[str, ...]
    records: Sequence[ClipRecord] = field(repr=False)
    poses: NDArray[np.float32] = field(repr=False)
    skipped: Sequence[Skipped] = field(default=(), repr=False)
    has_source_split: bool = True
    source: Path | None = None
    synthetic: bool = False
    notes: Sequence[str] = field(default=(), repr=False)
    read_settings: ReadSettings = field(default=ReadSettings(), repr=False)
    keeps_all_people: bool = False

    @staticmethod
    def from_arrays(
        keypoints: ArrayLike | Sequence[ArrayLike],
        labels: ArrayLike | None = None,
        *,
        layout: Layout | StrPath | None = None,
        channels: str | None = None,
        axes: str | None = None,
        subjects: ArrayLike | None = None,
        splits: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        names: ArrayLike | None = None,
        name: str = "arrays",
    ) -> "Dataset":
        """Create an in-memory dataset from arrays.

        Args:
            keypoints: One array such as (N, C, T, V, M), or a list of clips such as (T, V, C). NaN marks
                missing values, and clips may be padded with NaN or zeros.
            labels: One label per clip, or one-hot rows.
            layout: A `Layout`, the name of a built-in layout, or the path of a layout file. By default, it
                is inferred from the joint count.
            channels: The values of each joint, such as `xy` or `xyzs`, where `s` is a score. By default,
                they are inferred from the values.
            axes: The axis order, such as `NCTVM`. It is required only if the shape is ambiguous.
            subjects: One subject per clip.
            splits: `train`, `validation` or `test` for each clip. By default, about a quarter of the
                subjects, or of each class, becomes the test split.
            lengths: The number of frames of each clip before padding.
            names: One name per clip.
            name: The name of the dataset.

        Returns:
            The dataset. No file is written.

        Raises:
            InputError: If the axes, layout or channels are ambiguous or do not match `keypoints`, or if an
                argument does not have one entry per clip.
        """
        metadata = {"label": labels, "subject": subjects, "split": splits, "length": lengths, "name": names}
        reader = load_plugin(ArrayReader, "arrays")()
        return reader.create_dataset(name, keypoints, metadata, layout=layout, channels=channels, axes=axes)

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def _pose_offsets(self) -> NDArray[np.int64]:
        return np.cumsum([0, *(record.frames * record.people for record in self.records)])

    def keypoints(self, index: int) -> NDArray[np.float32]:
        """Return the raw, unpadded keypoints (T, M, V, C) of the clip at `index`."""
        record = self.records[index]
        poses = self.poses[self._pose_offsets[index] : self._pose_offsets[index + 1]]
        return poses.reshape(record.frames, record.people, *self.poses.shape[1:])

    def load_batch(self, indices: Sequence[int]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Return the NaN-padded keypoints (N, C, T, V, M) and the lengths (N,) of the clips at `indices`."""
        return pad_clips([self.keypoints(index) for index in indices])

    def get_indices(self, *splits: Split) -> list[int]:
        """Return the indices of the clips in any of `splits`."""
        return [index for index, record in enumerate(self.records) if record.split in splits]

    @cached_property
    def person_counts(self) -> list[int]:
        """The number of people in each clip, excluding those who appear only briefly."""
        return [
            count_persistent_people(self.keypoints(index)) if record.people > 1 else 1
            for index, record in enumerate(self.records)
        ]

    def find_related(self, indices: Sequence[int]) -> list[Sequence[int]]:
        """Return the sets of clips, among `indices`, that are copies or have frames in common."""
        dimensions = count_dimensions(self.channels)
        related_sets = find_related_clips(
            [self.keypoints(index)[..., :dimensions] for index in indices],
            [self.records[index].digest for index in indices],
        )
        return [[indices[row] for row in rows] for rows in related_sets]

    def find_leaks(self, training_indices: Collection[int]) -> frozenset[int]:
        """Return the indices of the other clips that copy or overlap a clip at `training_indices`."""
        training = frozenset(training_indices)
        # Only a group with clips on both sides can contain a leak.
        candidates = [
            index
            for group in group_indices(record.group for record in self.records)
            if not training.isdisjoint(group) and not training.issuperset(group)
            for index in group
        ]
        if not candidates:
            return frozenset()
        leaking_sets = [
            related for related in self.find_related(candidates) if not training.isdisjoint(related)
        ]
        return frozenset().union(*leaking_sets) - training

    def find_shared_subjects(self, indices: Collection[int], other_indices: Collection[int]) -> list[str]:
        """Return the subjects of the clips at `indices` who also have a clip at `other_indices`."""
        other_subjects = {normalize_subject(subject) for subject in self._get_subjects(other_indices)}
        return sort_naturally(
            subject for subject in self._get_subjects(indices) if normalize_subject(subject) in other_subjects
        )

    def _get_subjects(self, indices: Collection[int]) -> set[str]:
        return {subject for index in indices if (subject := self.records[index].subject)}

    @cached_property
    def leaked_test_indices(self) -> frozenset[int]:
        """The indices of the test clips that copy or overlap a training or validation clip."""
        return self.find_leaks(self.get_indices("train", "validation"))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of each clip's keypoints and label, independent of clip order, names and file format."""
        return _hash_json(sorted((record.digest, record.label or "") for record in self.records))

    @cached_property
    def identity(self) -> dict[str, str]:
        """A hash of each aspect that a result depends on, so that an error can name the one that changed."""
        assignments = [(record.digest, record.subject, record.split) for record in self.records]
        return {
            "clips or labels": self.fingerprint,
            "order, subjects or splits": _hash_json(assignments),
            "layout": _hash_json([self.layout.joints, self.layout.edges, self.layout.centre, self.channels]),
        }

    def summary(self) -> dict[str, Any]:
        """Summarize the dataset.

        Returns:
            The JSON-compatible object that `gcnsearch import --json` prints: counts such as `clips`,
            `classes` and `subjects`, the split sizes, leaks, skipped files, notes and the `fingerprint`.
        """
        lengths = [record.frames for record in self.records]
        training_indices = self.get_indices("train", "validation")
        test_indices = self.get_indices("test")
        return DatasetSummary(
            name=self.name,
            is_synthetic=self.synthetic,
            clip_count=len(self),
            class_count=len(self.classes),
            subject_count=len({record.subject for record in self.records} - {None}),
            layout_name=self.layout.name,
            joint_count=len(self.layout),
            channels=self.channels,
            coordinates=self.read_settings.coordinates,
            max_person_count=max(record.people for record in self.records),
            frame_counts=FrameCounts(min=min(lengths), median=int(np.median(lengths)), max=max(lengths)),
            unlabelled_clip_count=sum(record.label is None for record in self.records),
            training_clip_count=len(training_indices),
            test_clip_count=len(test_indices),
            leaked_test_clip_count=len(self.leaked_test_indices),
            test_subjects_in_training=self.find_shared_subjects(test_indices, training_indices),
            skipped=[SkippedEntry(file=file, reason=reason) for file, reason in self.skipped],
            notes=list(self.notes),
            fingerprint=self.fingerprint,
        ).model_dump()


def pad_clips(clips: Sequence[NDArray[np.floating]]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return `clips` of shape (T, M, V, C) as a NaN-padded batch (N, C, T, V, M), and their lengths (N,)."""
    lengths = np.array([len(clip) for clip in clips])
    person_count = max(clip.shape[1] for clip in clips)
    batch = np.full((len(clips), lengths.max(), person_count, *clips[0].shape[2:]), np.nan, np.float32)
    for row, clip in zip(batch, clips, strict=True):
        row[: len(clip), : clip.shape[1]] = clip
    return batch.transpose(0, 4, 1, 3, 2), lengths


def _hash_json(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()
