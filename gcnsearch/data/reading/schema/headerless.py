"""Tables without a header: inference of the coordinate, frame, time and joint index columns."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import NO_PERSON_REASON, Skeleton, Skipped
from gcnsearch.data.reading.formats import sheets
from gcnsearch.data.reading.formats.cells import parse_number
from gcnsearch.data.reading.formats.sheets import Sheet
from gcnsearch.data.reading.identify import infer_channels, map_joints_to_layout
from gcnsearch.data.reading.limits import MAX_TIMESTAMP, require_clip_size
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.schema.flat import identify_flat_format, is_supported_width
from gcnsearch.data.reading.timeline import MAX_FRAME_STEP
from gcnsearch.data.reading.tracking.detections import Detections
from gcnsearch.utils.errors import InputError

Values = NDArray[np.float64]  # (rows, columns)

_MIN_NUMERIC_CELLS = 4  # a frame, a joint, x and y
_MAX_EXTRA_COLUMNS = 3  # at each end of a row
_MAX_LONG_COLUMNS = 8
_MIN_JOINTS = 3
_MAX_ROWS_PER_FRAME = 4
_MIN_TIMESTAMP_ROWS = 5
_HEADER_HINT = "Add a header row, such as frame, label, x0, y0, x1, y1."


def find_headerless_sheets(file: Path) -> list[Sheet]:
    """Return the tables that start with numbers. A first row of 0, 1, 2, ... is pandas' default header."""
    tables = []
    for sheet in sheets.find_sheets(file, _is_data_row):
        numbers = [cell for cell in sheet.header if cell.isdecimal()]
        if len(numbers) > len(sheet.header) / 2 and numbers == [*map(str, range(len(numbers)))]:
            tables.append(replace(sheet, header=[""] * len(sheet.header)))
            continue
        cell_counts = [sum(map(bool, row)) for row in sheet.read_preamble()]
        # A title is short. A longer row may be an unrecognized header.
        if max(cell_counts, default=0) <= max(2, len(sheet.header) // 4):
            title_row_count = max((row for row, count in enumerate(cell_counts, 1) if count), default=0)
            tables.append(replace(sheet, start=title_row_count, has_header=False))
    return tables


def _is_data_row(row: list[str]) -> bool:
    is_number = [parse_number(cell) is not None for cell in row]
    inner = is_number[_MAX_EXTRA_COLUMNS:-_MAX_EXTRA_COLUMNS]
    return (
        any(map(str.strip, row))
        and all(inner)
        and sum(is_number) >= max(_MIN_NUMERIC_CELLS, len(row) - _MAX_EXTRA_COLUMNS)
    )


def read_headerless_sheet(sheet: Sheet, name: str, context: ReadContext) -> ClipStream:
    """Return the clips of a table from `find_headerless_sheets`."""
    text_columns = {
        str(index): index for index, cell in enumerate(sheet.header) if parse_number(cell) is None
    }
    numeric_columns = [index for index in range(len(sheet.header)) if str(index) not in text_columns]
    cells = sheet.read_cells(text_columns, numeric_columns, np.float64)
    for index, text in cells.text.items():
        if len(text.values) > 1:
            raise InputError(f"column {int(index) + 1} contains text that varies between rows", _HEADER_HINT)
        context.add_note(f"Column {int(index) + 1} contains no coordinates and is ignored.")
    values = np.where(np.abs(cells.numbers) < MAX_TIMESTAMP, cells.numbers, np.nan)
    if not np.nan_to_num(values).any():
        return [Skipped(name, NO_PERSON_REASON)]
    if (joint_column := _find_joint_column(values)) is not None:
        return _read_long_table(values, joint_column, context).to_clips(name, context)
    values = _drop_joint_indices(values, context)
    leading, trailing = _count_extra_columns(values, context)
    coordinates = values[:, leading : values.shape[1] - trailing]
    extra_columns = np.concatenate([values[:, :leading], values[:, values.shape[1] - trailing :]], 1)
    if extra_columns.size:
        context.add_note(f"The first {leading} and the last {trailing} columns contain no coordinates.")
    frames, times = _select_frames_and_times(extra_columns)
    if frames is None and times is None:
        frames = cells.infer_frame_numbers(np.arange(len(values)), 0, context)
    flat_format = identify_flat_format(coordinates, context)
    poses = flat_format.unflatten(coordinates)
    return Detections.from_array(flat_format.skeleton, poses, frames, times).to_clips(name, context)


def _find_increasing_columns(values: Values) -> NDArray[np.bool_]:
    """Return whether each column is non-decreasing, and increases too often to be a label."""
    steps = np.diff(values, axis=0)
    min_increase_count = max(1, len(steps) // _MAX_ROWS_PER_FRAME)
    return np.all(steps >= 0, 0) & (np.count_nonzero(steps > 0, 0) >= min_increase_count)


def _select_frames_and_times(values: Values) -> tuple[NDArray[np.float64] | None, NDArray[np.float64] | None]:
    """Return the frame and time columns. The last candidate is used, since pandas writes its index first."""
    frames = times = None
    for column in values.T[_find_increasing_columns(values)]:
        if (column % 1).any() or np.median(np.diff(np.unique(column))) > MAX_FRAME_STEP:
            times = column
        else:
            frames = column
    return frames, times


def _count_extra_columns(values: Values, context: ReadContext) -> tuple[int, int]:
    """Return how many columns at the start and at the end of a row are frames, times or constants."""
    is_increasing = _find_increasing_columns(values)
    is_constant = ((values == values[0]) & (values % 1 == 0)).all(0) | np.isnan(values).all(0)
    is_extra = is_increasing | is_constant
    width = values.shape[1]
    steps = np.diff(values[:, 0])
    # An evenly increasing first column is a frame or time even if the width fits with it as a coordinate,
    # unless the inner columns increase too.
    starts_with_timestamp = (
        len(values) >= _MIN_TIMESTAMP_ROWS and is_increasing[0] and steps.max() < 1.5 * steps.min()
    )
    min_leading = int(starts_with_timestamp and not is_increasing[2:-1].any())
    candidates = product(range(min_leading, _MAX_EXTRA_COLUMNS + 1), range(_MAX_EXTRA_COLUMNS + 1))
    valid_counts = [
        (leading, trailing)
        for leading, trailing in sorted(candidates, key=lambda counts: (sum(counts), counts[1]))
        if is_supported_width(width - leading - trailing, context)
    ]
    for leading, trailing in valid_counts:
        if is_extra[:leading].all() and is_extra[width - trailing :].all():
            return leading, trailing
    if valid_counts and sum(valid_counts[0]) < min(_MAX_EXTRA_COLUMNS + 1, width // 8):
        problem = (
            f"{sum(valid_counts[0])} of its {width} columns contain no coordinates, but it is unclear which"
        )
        raise InputError(problem, _HEADER_HINT)
    return min_leading, 0


def _drop_joint_indices(values: Values, context: ReadContext) -> Values:
    """Remove the evenly spaced columns that hold 0, 1, 2 or 1, 2, 3 in every row."""
    minima = np.fmin.reduce(values)
    constants = np.where(minima == np.fmax.reduce(values), minima, np.nan)
    for stride, start in product((3, 4, 5, 1), range(_MAX_EXTRA_COLUMNS + 1)):
        columns = np.arange(start, values.shape[1] - stride + 1, stride)
        if stride == 1:  # the indices in one block, before the coordinates
            columns = columns[np.cumprod(constants[columns] - constants[columns[:1]] == columns - start) > 0]
        indices = constants[columns]
        if len(indices) >= _MIN_JOINTS and indices[0] in (0, 1) and (np.diff(indices) == 1).all():
            context.add_note("Joint index columns are not read as coordinates.")
            return np.delete(values, columns, 1)
    return values


def _find_joint_column(values: Values) -> int | None:
    """Return the index of the column that cycles through joint indices, if the table is long."""
    if values.shape[1] > _MAX_LONG_COLUMNS:
        return None
    for index in range(values.shape[1] - 2):
        column = values[:, index]
        steps = np.diff(column)
        is_cyclic_index = (
            np.nanmin(column, initial=2) in (0, 1) and not (column % 1).any() and (steps < 0).any()
        )
        if is_cyclic_index and (steps == 1).mean() > 0.5:
            return index
    return None


def _read_long_table(values: Values, joint_column: int, context: ReadContext) -> Detections:
    joints = values[:, joint_column].astype(np.int64)
    is_frame_start = np.diff(joints, prepend=joints[0]) <= 0
    numbers, codes = np.unique(joints, return_inverse=True)
    layout, indices = map_joints_to_layout([*map(str, numbers)], context)
    leading = values[is_frame_start, :joint_column]
    if not (_find_increasing_columns(leading) | (leading == leading[0]).all(0)).all():
        raise InputError("a column before the joint index is neither a frame nor a time", _HEADER_HINT)
    coordinates = values[:, joint_column + 1 :]
    shape = (int(is_frame_start.sum()), len(layout), coordinates.shape[1])
    require_clip_size(*shape)
    poses = np.full(shape, np.nan)
    poses[is_frame_start.cumsum() - 1, np.array(indices)[codes]] = coordinates
    context.add_note(f"Column {joint_column + 1} is a joint index, so each row is read as one joint.")
    frames, times = _select_frames_and_times(leading)
    if frames is None and times is None:
        frames = np.arange(len(poses), dtype=np.float64)
    channels = infer_channels(poses, layout, context)
    return Detections(Skeleton(layout, channels), poses[..., : len(channels)], frames, times)
