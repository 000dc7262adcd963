"""Conversion of the rows of a keypoint table to clips."""

import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import NO_PERSON_REASON, Skipped
from gcnsearch.data.grouping import normalize_subject
from gcnsearch.data.reading import holistic
from gcnsearch.data.reading.annotations.intervals import Interval, cut_intervals
from gcnsearch.data.reading.annotations.metadata import ClipMetadata
from gcnsearch.data.reading.formats.cells import (
    TextColumn,
    create_text_column,
    parse_number,
    parse_timestamps,
)
from gcnsearch.data.reading.formats.sheets import Sheet
from gcnsearch.data.reading.holistic import OMITTED
from gcnsearch.data.reading.limits import MAX_TIMESTAMP, require_clip_size
from gcnsearch.data.reading.names import parse_split_name
from gcnsearch.data.reading.reader import PER_FRAME, ClipStream, ReadContext
from gcnsearch.data.reading.schema.columns import TableSchema
from gcnsearch.data.reading.schema.table_joints import JointMapping, map_table_joints
from gcnsearch.data.reading.time_units import parse_time_unit
from gcnsearch.data.reading.timeline import IMAGE_SUFFIX, parse_image_names
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.data.reading.tracking.tracker import NO_ID, RowIndices, group_rows
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_NORMALIZERS: dict[str, Callable[[str], Hashable]] = {"split": str.lower, "subject": normalize_subject}
_IDENTIFIER_HINT = "Identify each clip in a `clip` column, and each person in a `person` column."


class TableRows:
    """The R rows of one table that has a header. A `rows` argument is an array of indices into them."""

    def __init__(self, sheet: Sheet, context: ReadContext) -> None:
        self.context = context
        self.separator = sheet.separator
        coordinates = context.options.coordinates or context.options.training_settings.coordinates
        self.schema = TableSchema.from_header(sheet.header, coordinates)
        self.cells = sheet.read_cells(self.schema.roles, self.schema.value_columns)
        self.row_numbers = self.cells.row_numbers
        self.text = dict(self.cells.text)
        channel_count = len(self.schema.channels)
        shape = (len(self.row_numbers), len(self.schema.value_columns) // channel_count, channel_count)
        self.values = self.cells.numbers.reshape(shape)  # (R, joints per row, C)
        self.has_values: NDArray[np.bool_] = np.any(~np.isnan(self.values[..., 0]), 1)  # (R,)
        time_column = self.schema.roles.get("time")
        self.time_unit = None if time_column is None else parse_time_unit(sheet.header[time_column])
        if len(self.row_numbers):
            if files := self.text.pop("file", None):
                self.text.setdefault("image" if IMAGE_SUFFIX.search(files.values[-1]) else "clip", files)
            self.frames, self.times = self._parse_frames_and_times()

    def read_clips(self, table_name: str) -> ClipStream:
        """Group the rows by clip, and yield the clips."""
        if not self.has_values.any():
            yield Skipped(
                table_name, NO_PERSON_REASON if len(self.row_numbers) else "has a header but no rows"
            )
            return
        key_columns = self._select_clip_key_columns()
        codes: NDArray[np.integer] = (
            key_columns[0].codes if key_columns else np.zeros(len(self.values), np.int64)
        )
        for column in key_columns[1:]:
            codes = np.unique(codes * np.int64(len(column.values)) + column.codes, return_inverse=True)[1]
        for rows in group_rows(codes):
            clip_key = "_".join(column.get_value(rows[0]) for column in key_columns)
            yield from self._build_clips(self.context.get_clip_name(table_name, clip_key), rows)

    def _select_clip_key_columns(self) -> list[TextColumn]:
        if "clip" in self.text:
            self._require_non_empty("clip")
            return [self.text["clip"]]
        if "take" in self.text:
            return [self.text[role] for role in ("subject", "label", "take") if role in self.text]
        subjects = self.text.get("subject")
        return [subjects] if subjects and len(subjects.values) > 1 else []

    def _build_clips(self, clip_name: str, rows: RowIndices) -> ClipStream:
        intervals = self._find_label_intervals(rows)
        metadata = ClipMetadata(
            label=self._get_unique_value("label", clip_name, rows) if intervals is None else None,
            subject=self._get_unique_value("subject", clip_name, rows),
            split=parse_split_name(self._get_unique_value("split", clip_name, rows)),
        )
        # The `channels` order corrects a header that lists x first, but is never inherited from an array.
        x_column, y_column = self.schema.value_columns[:2]
        has_sorted_axes = y_column < x_column or self.context.options.training_settings.reader == "arrays"
        for item in self._build_detections(clip_name, rows).to_clips(clip_name, self.context):
            if isinstance(item, Skipped):
                yield item
                continue
            clip = replace(item, coordinates=self.schema.coordinates, has_sorted_axes=has_sorted_axes)
            clip = metadata.apply_to(clip)
            if intervals:
                clip_intervals = [interval._replace(time_unit=clip.time_unit) for interval in intervals]
                yield from cut_intervals(clip, clip_intervals, self.context)
            else:
                yield clip

    def _get_unique_value(self, role: str, clip_name: str, rows: RowIndices) -> str | None:
        """Return the only non-empty value of the `role` column in `rows`, or None if all are empty."""
        if role not in self.text:
            return None
        column = self.text[role]
        _, first_indices = np.unique(column.codes[rows], return_index=True)
        first_rows = [row for row in rows[first_indices] if column.get_value(row)]
        normalize = _NORMALIZERS.get(role, str)
        if len({normalize(column.get_value(row)) for row in first_rows}) > 1:
            examples = [f"'{column.get_value(row)}' in row {self.row_numbers[row]}" for row in first_rows[:2]]
            hint = _IDENTIFIER_HINT
            if role == "label":
                hint += f"\nIf the labels mark intervals of a recording, pass {format_option('labels', PER_FRAME)}."
            raise InputError(
                f"the clip '{clip_name}' has more than one {role}: {' and '.join(examples)}", hint
            )
        return column.get_value(first_rows[0]) if first_rows else None

    def _find_label_intervals(self, rows: RowIndices) -> list[Interval] | None:
        """Return an interval for each run of equal labels, or None if the label applies to the whole clip."""
        labels = self.text.get("label")
        if labels is None:
            return None
        has_multiple_labels = sum(bool(labels.values[code]) for code in np.unique(labels.codes[rows])) > 1
        if self.context.options.uncut and has_multiple_labels:
            return []
        if self.context.options.labels != PER_FRAME and ("clip" in self.text or not has_multiple_labels):
            return None
        timestamps = self._get_timestamps(rows)
        order = np.lexsort((labels.codes[rows], timestamps))
        rows = rows[order]
        timestamps = timestamps[order]
        boundaries = np.flatnonzero(np.diff(labels.codes[rows])) + 1
        conflicts = boundaries[timestamps[boundaries] == timestamps[boundaries - 1]]
        if len(conflicts):
            first, second = self.row_numbers[rows[conflicts[0] - 1 : conflicts[0] + 1]]
            raise InputError(f"rows {first} and {second} give one frame different labels", _IDENTIFIER_HINT)
        self.context.add_note("Labels change from frame to frame, so each run of one label becomes a clip.")
        is_time = self.frames is None and self.times is not None
        return [
            Interval(timestamps[start], timestamps[end - 1], is_time, ClipMetadata(label))
            for start, end in zip([0, *boundaries], [*boundaries, len(rows)], strict=True)
            if (label := labels.get_value(rows[start]))
        ]

    def _build_detections(self, clip_name: str, rows: RowIndices) -> Detections:
        mapping = self._joint_mapping
        timestamps = self._get_timestamps(rows)
        person_ids, person_names = self._get_person_ids(rows)
        if mapping.merges_people:
            person_ids = np.zeros(len(rows), np.int64)
            person_names = None
        # Rows with equal keys form one pose.
        pose_keys = np.unique(timestamps, return_inverse=True)[1] * (person_ids.max() + 2) + person_ids + 1
        if person_names is not None:
            pose_keys = _separate_untracked_poses(
                pose_keys, person_ids == NO_ID, mapping.joint_indices[rows, 0]
            )
        elif (
            "joint" not in self.text
            and not mapping.merges_people
            and _has_only_adjacent_duplicates(pose_keys)
        ):
            pose_keys = np.arange(len(rows))
            self.context.add_note(
                "Consecutive rows with the same frame are read as the people in that frame."
            )
        _, first_indices, pose_indices = np.unique(pose_keys, return_index=True, return_inverse=True)
        poses = self._scatter_values(clip_name, rows, pose_indices, timestamps)
        holistic.clear_unset_scores(poses, mapping.skeleton)
        times = None if self.times is None else self.times[rows[first_indices]]
        frames = None if self.frames is None and times is not None else timestamps[first_indices]
        pose_ids = None if person_names is None else person_ids[first_indices]
        return Detections(
            mapping.skeleton, poses, frames, times, pose_ids, person_names, time_unit=self.time_unit
        )

    def _scatter_values(
        self, clip_name: str, rows: RowIndices, pose_indices: RowIndices, timestamps: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """Return poses (D, V, C), with the values of each of `rows` in the pose at its `pose_indices`."""
        skeleton, joint_indices, channel_indices, _ = self._joint_mapping
        # An extra last joint receives the values whose index is OMITTED (-1).
        shape = (int(pose_indices.max()) + 1, len(skeleton.layout) + 1, len(skeleton.channels))
        require_clip_size(*shape)
        poses = np.full(shape, np.nan, np.float32)
        non_empty = np.flatnonzero(self.has_values[rows])
        values = self.values[rows[non_empty]][..., channel_indices]
        target_joints = joint_indices[rows[non_empty]]
        targets = (pose_indices[non_empty, None], target_joints)
        poses[targets] = values
        is_overwritten = ((poses[targets] != values) & ~np.isnan(values)).any(2)
        has_conflict = (is_overwritten & (target_joints != OMITTED)).any(1)
        if has_conflict.any():
            index = non_empty[has_conflict.argmax()]
            target_name = "joint in frame" if "joint" in self.text else "frame"
            raise InputError(
                f"row {self.row_numbers[rows[index]]} and another give different values for the same "
                f"{target_name} {timestamps[index]:.15g} of the clip '{clip_name}'",
                _IDENTIFIER_HINT,
            )
        return poses[:, :-1]

    @cached_property
    def _joint_mapping(self) -> JointMapping:
        if "joint" in self.text:
            self._require_non_empty("joint", self.has_values)
        return map_table_joints(self.schema, self.text, self.values, self.context)

    @cached_property
    def _person_column(self) -> TextColumn | None:
        """The `person` column with normalized ids: `1.0` becomes `1`, and a negative or missing id is empty."""
        column = self.text.get("person")
        if column is None:
            return None
        return create_text_column(column.codes, map(_normalize_person_id, column.values))

    def _get_person_ids(self, rows: RowIndices) -> tuple[RowIndices, list[str] | None]:
        """Return each row's index into the person names, or NO_ID, and those names if the table has any."""
        column = self._person_column
        if column is None or column.values == [""]:
            return np.zeros(len(rows), np.int64), None
        first_named_code = 0 if column.values[0] else 1  # the empty value sorts first
        return column.codes[rows].astype(np.int64) - first_named_code, column.values[first_named_code:]

    def _get_timestamps(self, rows: RowIndices) -> NDArray[np.float64]:
        """Return each row's frame number or time. Without either column, each person's rows are consecutive."""
        column = self.times if self.frames is None else self.frames
        if column is not None:
            return column[rows]
        self.context.add_note("There is no frame column, so the rows are read as consecutive frames.")
        timestamps = np.empty(len(rows))
        person_ids, _ = self._get_person_ids(rows)
        for indices in group_rows(person_ids):
            timestamps[indices] = self.cells.infer_frame_numbers(rows[indices], rows[0], self.context)
        return timestamps

    def _parse_frames_and_times(self) -> tuple[NDArray[np.float64] | None, NDArray[np.float64] | None]:
        """Return the frame numbers (R,) and times (R,). Image names may also set the clip and time unit."""
        role = next((role for role in ("frame", "time", "image") if role in self.text), None)
        if role is None:
            if "joint" in self.text:
                raise InputError(
                    "has no `frame` column", "A long table needs frame (or time), joint, x and y."
                )
            return None, None
        self._require_non_empty(role)
        column = self.text[role]
        is_time = role == "time"
        timestamps = _parse_timestamp_column(column, self.separator, is_integer=not is_time)
        is_invalid = np.isnan(timestamps)
        if is_invalid.all():
            videos, numbers, is_time = parse_image_names(column.values, self.context)
            if len(set(videos)) > 1 or role == "image":
                self.text.setdefault("clip", create_text_column(column.codes, videos))
            timestamps = numbers[column.codes]
            if is_time:
                self.time_unit = 1
        elif is_invalid.any():
            row = int(is_invalid.argmax())
            problem = f"row {self.row_numbers[row]}: the {role} {column.get_value(row)!r} is not a number"
            raise InputError(problem, "Correct or remove the row.")
        if is_time:
            return None, timestamps
        if "time" not in self.text:
            return timestamps, None
        times = _parse_timestamp_column(self.text["time"], self.separator, is_integer=False)
        return timestamps, None if np.isnan(times).any() else times

    def _require_non_empty(self, role: str, row_mask: NDArray[np.bool_] | bool = True) -> None:
        column = self.text[role]
        if column.values[0]:  # the empty value sorts first
            return
        is_empty = (column.codes == 0) & row_mask
        if is_empty.any():
            problem = f"row {self.row_numbers[is_empty.argmax()]} has no {role}"
            raise InputError(problem, "Fill it in, or remove the row.")


def _normalize_person_id(cell: str) -> str:
    number = parse_number(cell)
    is_valid = number is None or number >= 0  # False for NaN
    return re.sub(r"^(\d+)\.0+$", r"\1", cell) if is_valid else ""


def _has_only_adjacent_duplicates(keys: RowIndices) -> bool:
    """Return whether some keys repeat, and equal keys are always consecutive."""
    run_count = np.count_nonzero(np.diff(keys)) + 1
    return bool(run_count == len(np.unique(keys)) < len(keys))


def _separate_untracked_poses(
    keys: RowIndices, is_untracked: NDArray[np.bool_], joints: RowIndices
) -> RowIndices:
    """Return new pose keys, in which an untracked row that repeats a joint of its frame starts another pose."""
    occurrences = np.zeros(len(keys), np.int64)
    untracked = np.flatnonzero(is_untracked)
    for group in group_rows(keys[untracked] * (joints.max() + 2) + joints[untracked]):
        occurrences[untracked[group]] = np.arange(len(group))
    return keys * (occurrences.max() + 1) + occurrences


def _parse_timestamp_column(column: TextColumn, separator: str, *, is_integer: bool) -> NDArray[np.float64]:
    """Return each row's frame number or time, with NaN where it is invalid or out of range."""
    parsed = parse_timestamps(column.values, is_integer=is_integer, has_decimal_commas=separator == ";")
    numbers = np.array(parsed, np.float64)
    return np.where(np.abs(numbers) < MAX_TIMESTAMP, numbers, np.nan)[column.codes]
