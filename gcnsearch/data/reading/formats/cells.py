"""The cells of a table, independent of its file format, and the parsing of single cells."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.reading.names import normalize_text
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.sorting import sort_naturally

MISSING_VALUE_MARKERS = {"", "-", "na", "n/a", "#n/a", "<na>", "none", "null"}


class TextColumn(NamedTuple):
    """A dictionary-encoded column of text."""

    codes: NDArray[np.int32]  # (R,): each row's index into `values`
    values: list[str]  # distinct, in natural order

    def get_value(self, row_index: int) -> str:
        return self.values[self.codes[row_index]]


@dataclass(frozen=True)
class Cells:
    """The R non-empty rows of a table. Row numbers count from 1, as in a spreadsheet."""

    row_numbers: NDArray[np.int64]  # (R,)
    text: dict[str, TextColumn]
    numbers: NDArray[np.floating]  # (R, columns), NaN where missing
    separator_rows: Sequence[int] = ()  # row numbers of rows whose cells are all empty
    empty_lines: Sequence[int] = ()  # row numbers of lines without even a separator

    def infer_frame_numbers(
        self, row_indices: NDArray[np.int64], clip_start: int, context: ReadContext
    ) -> NDArray[np.float64]:
        """Return the frame numbers of `row_indices`, which are one person's frames in order.

        A row of separators counts as a missing frame, which is how pandas writes one. `clip_start` is the
        index of the clip's first row.
        """
        row_numbers = self.row_numbers[row_indices]
        missing_counts = np.searchsorted(self.separator_rows, row_numbers)
        if clip_start:  # separator rows before a later clip only delimit it
            missing_counts -= np.searchsorted(self.separator_rows, self.row_numbers[clip_start])
        if missing_counts[-1]:
            context.add_note("Rows are frames, so a row of empty cells is a missing frame.")
        first, last = np.searchsorted(self.empty_lines, row_numbers[[0, -1]])
        if 0 < last - first < len(row_numbers) - 1:
            context.add_note("Empty lines are not counted as frames. Add a `frame` column if they are.")
        return np.arange(len(row_numbers), dtype=np.float64) + missing_counts


def create_text_column(codes: NDArray[np.int32], raw_values: Iterable[str]) -> TextColumn:
    """Normalize, deduplicate and sort `raw_values`, and remap `codes`, which index into them."""
    normalized = [normalize_text(value) for value in raw_values]
    values = sort_naturally(set(normalized))
    code_by_value = {value: code for code, value in enumerate(values)}
    new_codes = np.array([code_by_value[value] for value in normalized], np.int32)
    return TextColumn(new_codes[codes], values)


def parse_number(cell: str) -> float | None:
    """Parse a cell with either decimal mark. Return NaN for a missing value, and None for other text."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan if cell.strip().lower() in MISSING_VALUE_MARKERS else None


def parse_timestamps(
    cells: Sequence[str], *, is_integer: bool, has_decimal_commas: bool = False
) -> list[float | None]:
    """Parse a column of frame numbers or times, which may have thousands separators.

    Args:
        cells: The column's distinct values.
        is_integer: Whether the column counts frames, so that `1,100` and `1.100` cannot be fractions.
        has_decimal_commas: Whether the table's field separator implies that a single comma marks decimals.

    Raises:
        InputError: If a comma or point could mark either decimals or thousands.
    """
    for mark, other_mark in ((",", "."), (".", ",")):
        marked_cells = [cell for cell in cells if mark in cell]
        grouped_number = re.compile(rf"-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other_mark}]\d+)?")
        if not marked_cells or not all(map(grouped_number.fullmatch, marked_cells)):
            continue
        marks_thousands = any(cell.count(mark) > 1 or other_mark in cell for cell in cells)
        if is_integer and not marks_thousands:
            marks_thousands = mark == "," or any(not cell.endswith(".000") for cell in marked_cells)
        if marks_thousands:
            return [parse_number(cell.replace(mark, "")) for cell in cells]
        has_three_digit_value = any(re.fullmatch(r"\d{3}", cell) for cell in cells)
        if (mark == "," and not has_decimal_commas) or (has_three_digit_value and not is_integer):
            example = marked_cells[0]
            raise InputError(
                f"the number '{example}' is ambiguous: its '{mark}' could mark decimals or thousands",
                f"Write it as {example.replace(mark, '')} or as {example.replace(mark, '.')}0.",
            )
    return [parse_number(cell) for cell in cells]
