"""Dataset storage: a directory with the index `dataset.json` and the keypoints as raw float32."""

import io
import json
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue, PositiveInt, ValidationError

from gcnsearch.data.clip import (
    NO_PERSON_REASON,
    Channels,
    Clip,
    Coordinates,
    NamedSplit,
    Skeleton,
    Skipped,
    Split,
    compute_digest,
)
from gcnsearch.data.dataset import ClipRecord, Dataset, ReadSettings
from gcnsearch.data.grouping import FrameRange, find_overlapping_ranges, label_components
from gcnsearch.data.labels import AddNote, clean_labels, format_examples, merge_subjects
from gcnsearch.data.layout import Layout
from gcnsearch.data.splits import assign_splits
from gcnsearch.utils.errors import InputError, check_version
from gcnsearch.utils.files import read_json, write_text
from gcnsearch.utils.schema import StoredModel, describe_validation_error
from gcnsearch.utils.sorting import sort_naturally
from gcnsearch.utils.yaml_file import format_key_path

log = logging.getLogger(__name__)

VERSION = 1
INDEX_FILE = "dataset.json"
KEYPOINTS_FILE = "keypoints.f32"
_KEYPOINTS_DTYPE = np.dtype("<f4")

# Rows are JSON arrays. They are validated as plain tuples, which is much faster than one model per clip.
_CLIP_COLUMNS = ("name", "label", "subject", "split", "frames", "people", "digest")
_ClipRow = tuple[str, str | None, str | None, Split, PositiveInt, PositiveInt, str]
_SkippedRow = tuple[str, str]  # the file and the reason


class DatasetIndex(StoredModel):
    """The schema of `dataset.json`."""

    version: int
    name: str
    layout: dict[str, JsonValue]  # the content of a layout file, which `Layout.from_data` validates
    channels: Channels
    classes: tuple[str, ...]
    skipped: list[_SkippedRow]
    has_source_split: bool = Field(alias="own_split")
    notes: tuple[str, ...]
    read_settings: ReadSettings = ReadSettings()
    columns: tuple[str, ...] = _CLIP_COLUMNS  # documents the rows of `clips`; not used when reading
    clips: list[_ClipRow] = Field(min_length=1)
    groups: list[int] | None = None  # each clip's `ClipRecord.group`; recomputed if absent

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "DatasetIndex":
        return cls(
            version=VERSION,
            name=dataset.name,
            layout=dataset.layout.to_data(),
            channels=dataset.channels,
            classes=dataset.classes,
            skipped=list(dataset.skipped),
            has_source_split=dataset.has_source_split,
            notes=tuple(dataset.notes),
            read_settings=dataset.read_settings,
            clips=[record[:-1] for record in dataset.records],  # `group` is stored in `groups`
            groups=[record.group for record in dataset.records],
        )


@dataclass(frozen=True)
class Recordings:
    """The input of an import: clips with a common layout and channels."""

    name: str
    layout: Layout
    channels: Channels
    clips: Iterable[Clip | Skipped]  # iterated once, and may be lazy
    class_order: Sequence[str] = ()  # labels that are not listed follow in natural order
    notes: Sequence[str] = ()  # the reader's assumptions; complete only after `clips` is exhausted
    read_settings: ReadSettings = field(default=ReadSettings())


def create_in_memory_dataset(recordings: Recordings) -> Dataset:
    """Build a dataset from `recordings` without writing any file."""
    buffer = io.BytesIO()
    return _build_dataset(recordings, buffer, lambda: np.frombuffer(buffer.getbuffer(), _KEYPOINTS_DTYPE))


def write_dataset(recordings: Recordings, directory: Path) -> None:
    """Stream `recordings` into the existing, empty `directory`."""
    keypoints_path = directory / KEYPOINTS_FILE
    with keypoints_path.open("wb") as file:
        dataset = _build_dataset(recordings, file, lambda: map_keypoints(keypoints_path))
    try:
        index = DatasetIndex.from_dataset(dataset)
    except ValidationError as error:
        problem = f"the reader returned an invalid value ({describe_validation_error(error)})"
        raise InputError(problem, "A clip's name, label and subject must be strings.", dataset.name) from None
    write_text(directory / INDEX_FILE, json.dumps(index.model_dump()))


def is_stored_dataset(path: Path) -> bool:
    return (path / INDEX_FILE).is_file() and (path / KEYPOINTS_FILE).is_file()


def map_keypoints(path: Path, shape: tuple[int, ...] | None = None) -> NDArray[np.float32]:
    """Memory-map a keypoints file read-only. Without `shape`, the array is flat."""
    return np.asarray(np.memmap(path, _KEYPOINTS_DTYPE, "r", shape=shape))


def read_dataset(directory: Path) -> Dataset:
    """Open the dataset in `directory`, with memory-mapped keypoints.

    Raises:
        InputError: If a file is corrupt or truncated, or has a newer format version.
    """
    index = _read_index(directory / INDEX_FILE)
    layout = Layout.from_data(index.layout, directory / INDEX_FILE)
    groups = index.groups or []
    has_groups = len(groups) == len(index.clips)
    if has_groups:
        records = [ClipRecord(*row, group) for row, group in zip(index.clips, groups, strict=True)]
    else:
        records = [ClipRecord(*row) for row in index.clips]
    shape = (sum(record.frames * record.people for record in records), len(layout), len(index.channels))
    _check_keypoints_size(directory / KEYPOINTS_FILE, shape)
    dataset = Dataset(
        name=index.name,
        layout=layout,
        channels=index.channels,
        classes=index.classes,
        records=records,
        poses=map_keypoints(directory / KEYPOINTS_FILE, shape),
        skipped=[Skipped(*row) for row in index.skipped],
        has_source_split=index.has_source_split,
        source=directory.resolve(),
        notes=index.notes,
        read_settings=index.read_settings,
    )
    return dataset if has_groups else _assign_groups(dataset)


def create_no_clips_error(location: object, skipped: Sequence[Skipped]) -> InputError:
    """Return the error for a source without usable clips, which lists the first `skipped` entries."""
    examples = "".join(f"{file}: {reason}\n" for file, reason in skipped[:5])
    return InputError("contains no clips", f"{examples}Check that this is the intended data.", location)


def _read_index(path: Path) -> DatasetIndex:
    content = read_json(path)
    check_version(content.get("version") if isinstance(content, dict) else None, VERSION, path)
    try:
        return DatasetIndex.model_validate(content)
    except ValidationError as error:
        key_path = format_key_path(error.errors()[0]["loc"])
        raise InputError(f"the index is corrupt at {key_path}", "Import the data again.", path) from None


def _check_keypoints_size(path: Path, shape: tuple[int, ...]) -> None:
    size = path.stat().st_size
    expected_size = _KEYPOINTS_DTYPE.itemsize * math.prod(shape)
    if size != expected_size:
        raise InputError(
            f"expected {expected_size:,} bytes, got {size:,}",
            "The file may be truncated: copy or import the data again.",
            path,
        )


class _ClipWriter:
    """Writes the canonical keypoints of clips to a file, and collects their metadata."""

    def __init__(self, file: BinaryIO, skeleton: Skeleton, add_note: AddNote) -> None:
        self._file = file
        self._skeleton = skeleton
        self._add_note = add_note
        self.pose_shape = (len(skeleton.layout), len(skeleton.channels))
        self.records: list[ClipRecord] = []
        self.source_splits: list[NamedSplit | None] = []
        self.frame_ranges: list[FrameRange | None] = []
        self.skipped: list[Skipped] = []
        self.coordinates: Coordinates | None = None

    def write_clip(self, raw_clip: Clip) -> None:
        if raw_clip.keypoints.shape[2:] != self.pose_shape:
            joint_count, channel_count = self.pose_shape
            raise InputError(
                f"keypoints must have shape (frames, people, {joint_count}, {channel_count}), "
                f"got {raw_clip.keypoints.shape}",
                f"Every clip must have the layout {self._skeleton}.",
                raw_clip.name,
            )
        clip = raw_clip.trim_missing(self._skeleton.dimensions)
        if clip is None:
            self.skipped.append(Skipped(raw_clip.name, NO_PERSON_REASON))
            return
        self._file.write(clip.keypoints.tobytes())
        digest = compute_digest(clip.keypoints)
        if clip.unmasked_digest not in (None, digest):
            self._add_note("Joints at (0, 0) or (-1, -1) in the image are stored as missing.")
        record = ClipRecord(
            name=clip.name,
            label=clip.label,
            subject=clip.subject,
            split="train",  # until `assign_splits`
            frames=clip.keypoints.shape[0],
            people=clip.keypoints.shape[1],
            digest=clip.unmasked_digest or digest,
        )
        self.records.append(record)
        self.source_splits.append(clip.split)
        self.frame_ranges.append(_get_frame_range(clip))
        self.coordinates = self.coordinates or clip.coordinates


def _build_dataset(
    recordings: Recordings, file: BinaryIO, read_keypoints: Callable[[], NDArray[np.float32]]
) -> Dataset:
    """Write the keypoints to `file`, and return the dataset with its classes, groups and splits.

    `read_keypoints` returns the content of `file` after it is written.
    """
    notes: list[str] = []

    def add_note(note: str) -> None:
        if note not in notes:
            notes.append(note)
            log.warning("%s", note)

    writer = _ClipWriter(file, Skeleton(recordings.layout, recordings.channels), add_note)
    for clip in recordings.clips:
        if isinstance(clip, Skipped):
            writer.skipped.append(clip)
        else:
            writer.write_clip(clip)
    if not writer.records:
        raise create_no_clips_error(recordings.name, writer.skipped)
    file.flush()

    records = _clean_records(writer.records, add_note)
    dataset = Dataset(
        name=recordings.name,
        layout=recordings.layout,
        channels=recordings.channels,
        classes=_order_classes(records, recordings.class_order),
        records=records,
        poses=read_keypoints().reshape(-1, *writer.pose_shape),
        skipped=writer.skipped,
        has_source_split=any(writer.source_splits),
        read_settings=recordings.read_settings.replace(coordinates=writer.coordinates),
    )
    dataset = _assign_groups(dataset, writer.frame_ranges)
    dataset = replace(dataset, records=assign_splits(dataset.records, writer.source_splits))
    _add_split_notes(dataset, add_note)
    return replace(dataset, notes=(*recordings.notes, *notes))


def _clean_records(records: Sequence[ClipRecord], add_note: AddNote) -> list[ClipRecord]:
    labels = clean_labels([record.label for record in records], add_note)
    subjects = merge_subjects([record.subject for record in records], add_note)
    return [
        record._replace(label=label, subject=subject)
        for record, label, subject in zip(records, labels, subjects, strict=True)
    ]


def _order_classes(records: Sequence[ClipRecord], class_order: Sequence[str]) -> tuple[str, ...]:
    """Return the labels of `records`: those in `class_order` first, then the rest in natural order."""
    labels = {record.label for record in records if record.label is not None}
    listed_labels = [label for label in class_order if label in labels]
    return (*listed_labels, *sort_naturally(labels.difference(listed_labels)))


def _get_frame_range(clip: Clip) -> FrameRange | None:
    if clip.recording is None or clip.frame_numbers is None:
        return None
    timestamps = clip.frame_numbers if clip.times is None else clip.times
    return FrameRange(f"{clip.file}/{clip.recording}", timestamps[0], timestamps[-1])


def _assign_groups(dataset: Dataset, frame_ranges: Sequence[FrameRange | None] = ()) -> Dataset:
    """Return `dataset` with one group for clips that have related keypoints or overlapping `frame_ranges`."""
    related_sets = [*dataset.find_related(range(len(dataset))), *find_overlapping_ranges(frame_ranges)]
    groups = label_components(len(dataset), related_sets)
    records = [record._replace(group=group) for record, group in zip(dataset.records, groups, strict=True)]
    return replace(dataset, records=records)


def _add_split_notes(dataset: Dataset, add_note: AddNote) -> None:
    test_indices = dataset.get_indices("test")
    if subjects := dataset.find_shared_subjects(test_indices, dataset.get_indices("train", "validation")):
        add_note(
            f"Test subjects also have training clips ({format_examples(subjects)}), so the test accuracy "
            "does not measure generalization to new subjects."
        )
    if subjects := dataset.find_shared_subjects(
        dataset.get_indices("validation"), dataset.get_indices("train")
    ):
        add_note(f"Validation subjects also have training clips ({format_examples(subjects)}).")

    labelled_records = [record for record in dataset.records if record.label is not None]
    related_count = len(labelled_records) - len({record.group for record in labelled_records})
    if related_count and not dataset.has_source_split:
        note = f"Clips that copy or overlap another clip ({related_count}) are kept in the same split."
        if not test_indices:
            note += " That leaves the test split empty: add independent recordings."
        add_note(note)
    anonymous_count = sum(record.subject is None for record in labelled_records)
    if 0 < anonymous_count < len(labelled_records):
        add_note(
            f"{anonymous_count} labelled clips have no subject, so their subjects may be in several splits."
        )
