"""A side table that assigns labels, subjects and splits to clips or intervals."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gcnsearch.data.clip import Clip, Skipped
from gcnsearch.data.labels import format_examples
from gcnsearch.data.reading import names
from gcnsearch.data.reading.annotations.intervals import Interval, cut_intervals
from gcnsearch.data.reading.annotations.metadata import ClipMetadata
from gcnsearch.data.reading.annotations.row_matching import PathKey, RowMatcher
from gcnsearch.data.reading.formats import sheets
from gcnsearch.data.reading.formats.cells import parse_timestamps
from gcnsearch.data.reading.names import add_time_units, find_columns, parse_split_name
from gcnsearch.data.reading.reader import ClipStream, ReadContext, Reader
from gcnsearch.data.reading.source import Source, find_sidecar_file
from gcnsearch.data.reading.time_units import parse_time_unit
from gcnsearch.utils.errors import InputError, error_location

_FILE_NAMES = tuple(f"labels{suffix}" for suffix in sheets.SUFFIXES)

_METADATA_COLUMNS = {
    "label": names.LABEL_COLUMNS,
    "subject": names.SUBJECT_COLUMNS,
    "split": names.SPLIT_COLUMNS,
}
_CLIP_COLUMNS = {"clip": f"{names.CLIP_COLUMNS} {names.FILE_COLUMNS} name id", "file": names.FILE_COLUMNS}
# The names of the start and end columns, by `Interval.is_time`.
_INTERVAL_COLUMNS: dict[bool | None, tuple[str, str]] = {
    False: ("startframe framestart firstframe", "endframe frameend lastframe stopframe"),
    True: (
        f"starttime timestart {add_time_units('start starttime begin onset')}",
        f"endtime timeend stoptime {add_time_units('end endtime stop offset')}",
    ),
    None: ("start begin onset from", "end stop offset to"),
}
_UNNAMED_KEY: PathKey = ()  # of the rows of a table without a clip column


def find_label_table(path: Path) -> Path | None:
    """Return `<stem>.labels.csv`, or `labels.csv` if `path` is a directory. Other table suffixes match too."""
    file = find_sidecar_file(path, *_FILE_NAMES)
    return file if file and (path.is_dir() or file.name.lower() not in _FILE_NAMES) else None


class _Schema(NamedTuple):
    columns: dict[str, int]  # the column index of each role
    is_time: bool | None = None  # as in `Interval`
    time_unit: float | None = None


class _Row(NamedTuple):
    number: int
    name: str
    annotation: ClipMetadata | Interval


class LabelTable:
    """Rows name a clip or a file by its path, case-insensitively. Intervals of a single clip need no name."""

    def __init__(self, file: Path) -> None:
        self.file = file
        if not file.is_file():
            raise InputError("no such file", "Pass a table, a labels array, or the word `frames`.", file)
        tables = sheets.find_sheets(file, _is_header)
        if not tables:
            raise InputError(
                f"has no header that names labels; it starts with: {sheets.format_first_row(file)}",
                "It needs `clip` or `file` (or `start` and `end`, or both), and `label`, `subject` or `split`.",
                file,
            )
        self.has_labels = any("label" in _parse_header(sheet.header).columns for sheet in tables)
        with error_location(file):
            self._rows = [row for sheet in tables for row in _read_rows(sheet)]
        if not self._rows:
            raise InputError("has a header but no rows", "Write it again with its data.", file)

    def apply(self, clips: ClipStream, reader: Reader, source: Source, context: ReadContext) -> ClipStream:
        """Annotate `clips` and cut them into their intervals. Unlisted clips pass through unchanged."""
        row_names = [row.name for row in self._rows]
        matcher = RowMatcher(row_names, reader.list_names(source), source.directory, reader.suffixes)
        rows_by_key = self._group_rows(matcher)
        matched_names: dict[PathKey, str] = {}
        unlisted_clips = []
        for clip in clips:
            if isinstance(clip, Skipped):
                yield clip
                continue
            key, name = _match_clip(clip, matcher, source)
            if key not in rows_by_key:
                unlisted_clips.append(f"'{clip.name}'")
                yield clip
            elif matched_names.setdefault(key, name) != name:
                description = f"its rows for '{rows_by_key[key][0].name}'" if key else "its intervals"
                raise InputError(
                    f"{description} match both '{matched_names[key]}' and '{name}'",
                    "Write each clip's full name in a `clip` column.",
                    self.file,
                )
            else:
                yield from _apply_rows(clip, rows_by_key[key], context)
        if unlisted_clips:
            if not matched_names:
                hint = f"It lists '{min(row_names)}', but a clip is named {unlisted_clips[0]}."
                raise InputError("names none of the clips", hint, self.file)
            context.add_note(
                f"{self.file.name} does not list {len(unlisted_clips)} of the clips, "
                f"such as {format_examples(unlisted_clips)}."
            )
        unused_names = [f"'{rows[0].name}'" for key, rows in rows_by_key.items() if key not in matched_names]
        if unused_names:
            context.add_note(
                f"{self.file.name} lists {len(unused_names)} clips that were not read: "
                f"{format_examples(unused_names)}."
            )

    def _group_rows(self, matcher: RowMatcher) -> dict[PathKey, list[_Row]]:
        rows_by_key = defaultdict(list)
        metadata_by_key: dict[PathKey, ClipMetadata] = {}
        for row in self._rows:
            key = matcher.compute_key(row.name)
            rows_by_key[key].append(row)
            if isinstance(row.annotation, Interval):
                continue
            if metadata_by_key.setdefault(key, row.annotation) != row.annotation:
                problem = f"row {row.number} conflicts with an earlier row for '{row.name}'"
                raise InputError(problem, "Remove one of them.", self.file)
        return rows_by_key


def _match_clip(clip: Clip, matcher: RowMatcher, source: Source) -> tuple[PathKey, str]:
    """Return the key of the clip's rows, and the name that matched: the clip's, its recording's or its file's."""
    candidate_names = [clip.name, clip.name_without_person]
    if clip.file:
        file_name = source.get_relative_name(clip.file)
        if source.path == clip.file or clip.name.startswith(f"{file_name}/"):
            candidate_names.append(file_name)
    for name in candidate_names:
        if key := matcher.find_row_key(name):
            return key, name
    return _UNNAMED_KEY, clip.name_without_person


def _apply_rows(clip: Clip, rows: Sequence[_Row], context: ReadContext) -> ClipStream:
    metadata = next(
        (row.annotation for row in rows if isinstance(row.annotation, ClipMetadata)), ClipMetadata()
    )
    clip = metadata.apply_to(clip)
    intervals = [row.annotation for row in rows if isinstance(row.annotation, Interval)]
    intervals.sort(key=lambda interval: (interval.start, interval.end))
    return cut_intervals(clip, intervals, context) if intervals else [clip]


def _read_rows(sheet: sheets.Sheet) -> Iterator[_Row]:
    columns, is_time, time_unit = _parse_header(sheet.header)
    table = sheet.read_cells(columns)
    bound_cells = [
        value for role in ("start", "end") if role in table.text for value in table.text[role].values
    ]
    has_decimal_commas = bool(is_time) and sheet.separator == ";"
    numbers = parse_timestamps(
        bound_cells, is_integer=is_time is False, has_decimal_commas=has_decimal_commas
    )
    bounds = dict(zip(bound_cells, numbers, strict=True))
    if is_time is None and any((number or 0) % 1 for number in numbers):
        is_time = True  # frame numbers are integers
    for index, row_number in enumerate(table.row_numbers.tolist()):
        cells = {role: column.get_value(index) for role, column in table.text.items()}
        metadata = ClipMetadata(
            cells.get("label") or None, cells.get("subject") or None, parse_split_name(cells.get("split"))
        )
        if PurePosixPath(cells.get("file", "")).stem == cells.get("clip"):
            cells["clip"] = cells.get("file", "")  # the path is more specific than its stem
        if cells.get("clip") == "":
            raise InputError(f"row {row_number} names no clip", "Fill it in, or remove the row.")
        if "start" not in cells:
            yield _Row(row_number, cells["clip"], metadata)
            continue
        start = bounds[cells["start"]]
        end = bounds[cells["end"]]
        if start is None or end is None or not -math.inf < start <= end < math.inf:
            problem = f"row {row_number}: '{cells['start']}' to '{cells['end']}' is not an interval"
            raise InputError(problem, "Both must be finite numbers, with start <= end.")
        yield _Row(row_number, cells.get("clip", ""), Interval(start, end, is_time, metadata, time_unit))


def _parse_header(header: Sequence[str]) -> _Schema:
    columns = find_columns(header, _CLIP_COLUMNS | _METADATA_COLUMNS)
    for is_time, (start_aliases, end_aliases) in _INTERVAL_COLUMNS.items():
        bound_columns = find_columns(header, {"start": start_aliases, "end": end_aliases})
        if len(bound_columns) < 2:
            continue
        start_name = header[bound_columns["start"]]
        end_name = header[bound_columns["end"]]
        if is_time is False or "frame" in start_name.lower():
            return _Schema(columns | bound_columns, is_time=False)
        time_unit = parse_time_unit(start_name)
        if parse_time_unit(end_name) not in (None, time_unit):
            raise InputError(f"'{start_name}' and '{end_name}' are in different units", "Use one unit.")
        return _Schema(columns | bound_columns, True if time_unit else is_time, time_unit)
    return _Schema(columns)


def _is_header(row: list[str]) -> bool:
    roles = _parse_header(list(dict.fromkeys(row))).columns.keys()
    return bool(roles & {"clip", "start"}) and bool(roles & _METADATA_COLUMNS.keys())
