"""The output of Ultralytics' YOLO pose models: `save_txt`, `to_json` and `to_csv`."""

import codecs
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, product
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Json

from gcnsearch.data.clip import Channels
from gcnsearch.data.reading.filewise import Recording
from gcnsearch.data.reading.formats import sheets
from gcnsearch.data.reading.formats.documents import (
    OptionalFloat,
    Timestamp,
    convert_nested_lists,
    read_document,
    read_text,
    validate_value,
)
from gcnsearch.data.reading.names import CLIP_COLUMNS, FRAME_COLUMNS, find_columns, normalize_name
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.skipped_files import try_parse
from gcnsearch.data.reading.source import is_blank, read_head
from gcnsearch.data.reading.tracking.pose_detections import FrameFileReader, PoseDetection
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_BOX_VALUE_COUNT = 5  # before the keypoints: the class, then the centre and the size of the box
_DEFAULT_JOINT_COUNTS = (17, 21)
_MIN_SEQUENCE_LINES = 5  # to decide that a file's lines are consecutive frames
_MAX_FRAME_DISPLACEMENT = 0.15  # the median joint motion between frames, as a fraction of the pose size
_SAMPLE_SIZE = 32  # files, and lines per file, from which the line format is inferred
_MAX_VARIANCE_RATIO = 0.5
_EMPTY_KEYPOINTS_JSON = '{"x": [], "y": []}'
_CSV_COLUMN_NAMES = {
    "keypoints": "keypoints",
    "track_id": "trackid",
    "frame": FRAME_COLUMNS,
    "clip": CLIP_COLUMNS,
    "label": "label action",
}


class _LineFormat(NamedTuple):
    """The values of a `save_txt` line after the box: keypoints, then optionally a box confidence and a track id."""

    joint_count: int
    channels: Channels
    has_confidence: bool = False

    @property
    def keypoint_value_count(self) -> int:
        return self.joint_count * len(self.channels)

    def matches_line(self, values: Sequence[float]) -> bool:
        match values[self.keypoint_value_count :]:
            case [confidence_or_id]:
                return 0 <= confidence_or_id <= 1 or confidence_or_id.is_integer()
            case [confidence, track_id]:
                return 0 <= confidence <= 1 and track_id.is_integer()
        return len(values) == self.keypoint_value_count


class _LinePerPersonReader(FrameFileReader):
    """A format with one line per person, which users also write with one line per frame of a single person."""

    default_layouts = ("coco-17",)

    def create_clips(
        self, recording: Recording, detections: list[PoseDetection], context: ReadContext
    ) -> ClipStream:
        file_by_frame = {self.parse_frame_number(file): file for file in recording.files}
        if any(detection.frame not in file_by_frame for detection in detections):
            raise InputError(
                "mixes single-frame files with multi-frame files", "Put each kind in a separate directory."
            )
        lines_by_file = {
            file_by_frame[int(frame)]: list(lines)
            for frame, lines in groupby(detections, attrgetter("frame"))
        }
        has_repeated_frames = len(file_by_frame) < len(recording.files)
        if has_repeated_frames or not _are_lines_frames(list(lines_by_file.values())):
            if len(lines_by_file) == 1 and len(detections) > 1:
                context.add_note(
                    "The poses in one file are far apart, so they are read as the people of one frame."
                )
            yield from super().create_clips(recording, detections, context)
            return
        context.add_note("The lines of one file follow one person, so they are read as frames.")
        for file in recording.files:
            if file in lines_by_file or is_blank(file):  # any other file was skipped as invalid
                lines = lines_by_file.get(file, [])
                frames = self.list_line_frames(file, len(lines), context)
                file_detections = [
                    line._replace(frame=frame, track_id=None)
                    for frame, line in zip(frames, lines, strict=True)
                ]
                yield from self.create_file_clips(recording, file, file_detections, context)

    def list_line_frames(self, file: Path, line_count: int, context: ReadContext) -> Sequence[int]:
        """Return the frame number of each non-empty line of a file whose lines are frames."""
        return range(line_count)


class YoloText(_LinePerPersonReader):
    """Ultralytics `save_txt` output: one text file per frame, or one file with a line per frame."""

    suffixes = (".txt",)

    def matches(self, file: Path, head: bytes) -> bool:
        tokens = head.lstrip().partition(b"\n")[0].partition(b"\r")[0].split()
        if len(tokens) <= _BOX_VALUE_COUNT + 3:
            return False
        try:
            box = [float(token) for token in tokens[1:_BOX_VALUE_COUNT]]
        except ValueError:
            return False
        has_integer_class = tokens[0][-1:].isdigit() and b"." not in tokens[0]
        return has_integer_class and max(box) <= 1

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        sample_lines = []
        for file in recording.files[:: len(recording.files) // _SAMPLE_SIZE + 1]:
            lines = try_parse(partial(_read_lines, file), file)
            if not isinstance(lines, InputError):
                sample_lines += [values for _, values in lines[:_SAMPLE_SIZE]]
        line_format = _infer_line_format(sample_lines, context) if sample_lines else None
        return self.parse_frames(recording, partial(self.read_detections, line_format=line_format), context)

    def list_line_frames(self, file: Path, line_count: int, context: ReadContext) -> Sequence[int]:
        line_indices = [line_number - 1 for line_number, _ in _read_lines(file)]
        if len(set(np.diff(line_indices))) <= 1:  # evenly spaced, as when an empty line follows every line
            return range(line_count)
        context.add_note("In a file whose lines are frames, an empty line is a missing frame.")
        return line_indices

    def read_detections(
        self, file: Path, frame: int, context: ReadContext, line_format: _LineFormat | None = None
    ) -> list[PoseDetection]:
        detections = []
        for line_number, values in _read_lines(file):
            line_format = line_format or _infer_line_format([values], context)
            value_count = line_format.keypoint_value_count
            if not line_format.matches_line(values):
                min_length = _BOX_VALUE_COUNT + value_count
                problem = (
                    f"line {line_number} has {_BOX_VALUE_COUNT + len(values)} values, expected "
                    f"{min_length} to {min_length + 2} for {line_format.joint_count} joints"
                )
                raise InputError(problem, "The file may be truncated.")
            trailing_values = values[value_count + int(line_format.has_confidence) :]
            has_track_id = bool(trailing_values) and trailing_values[-1].is_integer()
            track_id = trailing_values[-1] if has_track_id else None
            detections.append(PoseDetection(frame, values[:value_count], line_format.channels, track_id))
        return detections


def _read_lines(file: Path) -> Iterator[tuple[int, list[float]]]:
    """Yield the 1-based number of each non-empty line, and its values after the box."""
    if not file.stat().st_size:
        return
    for line_number, line in enumerate(read_text(file).splitlines(), 1):
        try:
            values = [float(token) for token in line.split()]
        except ValueError as error:
            problem = f"line {line_number}: {str(error)[:100]}"
            raise InputError(problem, "A line must contain only numbers.") from None
        if values:
            yield line_number, values[_BOX_VALUE_COUNT:]


def _infer_line_format(lines: list[list[float]], context: ReadContext) -> _LineFormat:
    """Return the first combination of joint count and channels that matches at least half of `lines`."""
    candidate_counts = [len(layout) for layout in context.candidate_layouts]
    joint_counts = candidate_counts if context.layout else [*candidate_counts, *_DEFAULT_JOINT_COUNTS]
    requested = context.options.sorted_channels
    channel_choices: list[Channels] = [requested] if requested in ("xyz", "xys") else ["xys", "xy"]
    for joint_count, channels in product(joint_counts, channel_choices):
        line_format = _LineFormat(joint_count, channels)
        matching_lines = [values for values in lines if line_format.matches_line(values)]
        if 2 * len(matching_lines) < len(lines):
            continue
        if joint_count in candidate_counts or not _fits_other_channel_count(matching_lines, line_format):
            tails = [values[line_format.keypoint_value_count :] for values in matching_lines]
            has_confidence = any(len(tail) == 2 or (tail and tail[0] % 1) for tail in tails)
            return line_format._replace(has_confidence=has_confidence)

    value_count = max(map(len, lines))
    shapes = " or ".join(f"{value_count // channel_count} × {channel_count}" for channel_count in (3, 2))
    problem = (
        f"a line has {_BOX_VALUE_COUNT + value_count} values, "
        f"so after the box, joints × channels could be {shapes}"
    )
    if context.layout:
        raise InputError(problem, f"The layout {context.layout.name} has {len(context.layout)} joints.")
    hint = f"Set {format_option('layout')} to a layout with these joints, unless the file is truncated."
    raise InputError(problem, hint)


def _fits_other_channel_count(lines: list[list[float]], line_format: _LineFormat) -> bool:
    """Return whether the poses are much more compact with 2 channels instead of 3, or the reverse.

    A wrong channel count mixes x, y and scores, which inflates the variance across joints.
    """
    rows = np.nan_to_num([values[: line_format.keypoint_value_count] for values in lines]).clip(-1e9, 1e9)

    def compute_variance(channel_count: int) -> float:
        width = line_format.keypoint_value_count // channel_count * channel_count
        points = rows[:, :width].reshape(len(rows), -1, channel_count)[..., :2]
        return float(np.ma.masked_equal(points, 0).var(1).sum(-1).filled(0).mean())

    channel_count = len(line_format.channels)
    other_channel_count = 2 if channel_count == 3 else 3
    return compute_variance(other_channel_count) < _MAX_VARIANCE_RATIO * compute_variance(channel_count)


def _are_lines_frames(files: list[list[PoseDetection]]) -> bool:
    """Return whether each file's lines are frames. Long files decide for short ones, if they hold most lines."""
    long_files = [lines for lines in files if len(lines) >= _MIN_SEQUENCE_LINES]
    hold_most_lines = 2 * sum(map(len, long_files)) > sum(map(len, files))
    return hold_most_lines and all(map(_is_single_person_sequence, long_files))


def _is_single_person_sequence(lines: list[PoseDetection]) -> bool:
    """Return whether consecutive poses nearly coincide, which different people in one frame do not."""
    rows = convert_nested_lists([line.values for line in lines], "the keypoints", ndim=2)
    poses = np.nan_to_num(rows.reshape(len(rows), -1, len(lines[0].channels))[..., :2]).clip(0, 1e9)
    is_detected = poses.max(-1, keepdims=True) > 0
    sizes = (poses.max(1) - poses.min(1, where=is_detected, initial=poses.max())).max(-1)
    displacements = np.abs(np.diff(poses, axis=0) * is_detected[1:] * is_detected[:-1]).max(-1).mean(-1)
    return bool(np.median(displacements) < _MAX_FRAME_DISPLACEMENT * np.median(sizes))


class _Keypoints(BaseModel):
    x: list[OptionalFloat]
    y: list[OptionalFloat]
    visible: list[OptionalFloat] | None = None


class _Person(BaseModel):
    keypoints: _Keypoints
    track_id: int | None = None

    def to_detection(self, frame: float) -> PoseDetection:
        points = self.keypoints
        columns = [points.x, points.y] if points.visible is None else [points.x, points.y, points.visible]
        values = convert_nested_lists(columns, "`keypoints`", ndim=2).T.ravel().tolist() if points.x else []
        return PoseDetection(frame, values, "xy" if points.visible is None else "xys", self.track_id)


class YoloJson(FrameFileReader):
    """Ultralytics `to_json` output: one file per frame, or one file that lists the frames."""

    suffixes = (".json",)
    default_layouts = ("coco-17",)

    def matches(self, file: Path, head: bytes) -> bool:
        return all(key in head for key in (b'"keypoints"', b'"box"', b'"x1"')) and b'"image_id"' not in head

    def holds_recording(self, file: Path, head: bytes) -> bool:
        return b"".join(head[:1000].split()).lstrip(codecs.BOM_UTF8).startswith(b"[[")

    def read_detections(self, file: Path, frame: int, context: ReadContext) -> list[PoseDetection]:
        if not self.holds_recording(file, read_head(file)):
            return [person.to_detection(frame) for person in read_document(file, list[_Person])]
        frames = read_document(file, list[list[_Person]])
        return [person.to_detection(index) for index, people in enumerate(frames) for person in people]


class _CsvRow(BaseModel):
    keypoints: Json[_Keypoints]
    track_id: int | None = None
    frame: Timestamp | None = None


class YoloCsv(_LinePerPersonReader):
    """Ultralytics `to_csv` output: one file per frame, or the per-frame tables concatenated in one file."""

    suffixes = (".csv",)

    def matches(self, file: Path, head: bytes) -> bool:
        return b"keypoints" in head.lower() and (b"{'x':" in head or b'{""x"":' in head or b",box," in head)

    def holds_recording(self, file: Path, head: bytes) -> bool:
        return len({frame for frame, _ in _read_csv(file)}) > 1

    def read_detections(self, file: Path, frame: int, context: ReadContext) -> list[PoseDetection]:
        rows = [] if is_blank(file) else list(_read_csv(file))
        row_frames = {row_frame for row_frame, _ in rows}
        if len(row_frames) <= 1:
            return [person.to_detection(frame) for _, person in rows]
        if max(row_frames) - min(row_frames) >= len(row_frames):
            context.add_note(
                "In a concatenated file, an empty line or a skipped frame number is a frame without detections."
            )
        return [person.to_detection(row_frame) for row_frame, person in rows]


def _is_csv_header(row: list[str]) -> bool:
    # The length test avoids normalizing the long cells of data rows.
    return len(row) > 1 and "keypoints" in (normalize_name(cell) for cell in row if len(cell) < 20)


def _read_csv(file: Path) -> Iterator[tuple[float, _Person]]:
    """Yield the frame number and the person of each data row.

    Without a `frame` column, a new frame starts at each header, and wherever the pandas index returns to 0.
    """
    tables = sheets.find_sheets(file, _is_csv_header)
    if not tables:
        raise InputError("has no `keypoints` column", "Check that Ultralytics' `to_csv` wrote it.", file)
    with tables[0].open_rows() as row_iterator:
        rows = list(row_iterator)
    is_concatenated = sum(map(_is_csv_header, rows)) > 1
    columns: dict[str, int] = {}
    first_row_cells: dict[str, str | None] = {}
    frame = -1
    is_after_header = False
    for row_number, row in enumerate(rows, 1):
        if _is_csv_header(row):
            columns = find_columns(row, _CSV_COLUMN_NAMES)
            if not row[0].strip():
                columns["index"] = 0
            frame += 1
            is_after_header = True
        elif not "".join(row).strip():
            if is_concatenated and len(row) < 2:  # the output of `to_csv` for a frame without detections
                frame += 1
        elif columns:
            cells = {role: row[index].strip() or None for role, index in columns.items() if index < len(row)}
            if cells.get("index") == "0" and not is_after_header:
                frame += 1
            is_after_header = False
            for role in ("clip", "label"):
                if first_row_cells.setdefault(role, cells.get(role)) != cells.get(role):
                    hint = "Write one file per clip, and supply labels by directory names or a side table."
                    raise InputError(f"row {row_number} has another {role} than the first row", hint, file)
            parsed_row = _parse_csv_row(cells, row_number)
            person = _Person(keypoints=parsed_row.keypoints, track_id=parsed_row.track_id)
            yield frame if parsed_row.frame is None else parsed_row.frame, person


def _parse_csv_row(cells: dict[str, str | None], row_number: int) -> _CsvRow:
    # The cell is the repr of a dict of float lists, which differs from JSON only in its quotes and its NaN.
    keypoints_json = (
        (cells.get("keypoints") or _EMPTY_KEYPOINTS_JSON).replace("'", '"').replace("nan", "null")
    )
    row: _CsvRow = validate_value(cells | {"keypoints": keypoints_json}, _CsvRow, f"row {row_number}: ")
    return row
