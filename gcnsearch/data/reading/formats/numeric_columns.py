"""Conversion of a table's text cells to numbers, with one decimal mark for the whole table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.reading.formats.cells import MISSING_VALUE_MARKERS, parse_number
from gcnsearch.utils.errors import InputError

_AMBIGUOUS_COMMA = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")  # `1,250` is either 1.25 or 1250
_NONZERO_INTEGER = re.compile(r"\s*-?[1-9]\d*\s*")
# Arrow matches these case-sensitively. Other spellings are left to `parse_number`.
_NULL_VALUES = [case(marker) for marker in MISSING_VALUE_MARKERS for case in (str, str.upper, str.title)]


class NumberConverter:
    """Converts the numeric cells of one table, block by block.

    Every comma is provisionally read as a decimal mark. `check_decimal_mark` validates that reading after
    the last block, so the result does not depend on block boundaries and the file is read only once.
    """

    def __init__(self, file: Path, column_names: Sequence[str], separator: str) -> None:
        self._file = file
        self._column_names = column_names
        self._separator = separator
        self._has_point = False
        self._has_unambiguous_comma = False
        self._has_integer = False
        self._first_comma_error: InputError | None = None

    def convert_block(self, cells: list[str], row_numbers: Sequence[int]) -> NDArray[np.float64]:
        """Return `cells`, which are in row-major order, as (rows, columns), with NaN for missing values."""
        if not cells:
            return np.empty((len(row_numbers), 0))
        lines = "\n".join(cells) + "\n"
        values = _convert_with_arrow(lines, decimal_mark="," if "," in lines else ".")
        if values is None or len(values) != len(cells):  # the lengths differ if a cell has a line break
            values = self._convert_cell_by_cell(cells, row_numbers)
        self._record_decimal_marks(cells, lines, row_numbers)
        return values.reshape(len(row_numbers), len(self._column_names))

    def check_decimal_mark(self) -> None:
        """Raise `InputError` at the table's first comma if its commas may be thousands separators.

        They may be if any number has a point. If three digits follow every comma, they also may be in a
        comma-separated file, or in a table that has integers.
        """
        is_ambiguous = not self._has_unambiguous_comma and (self._separator == "," or self._has_integer)
        if self._first_comma_error and (self._has_point or is_ambiguous):
            raise self._first_comma_error

    def _record_decimal_marks(self, cells: list[str], lines: str, row_numbers: Sequence[int]) -> None:
        has_comma = "," in lines
        if has_comma and self._first_comma_error is None:
            index = next(index for index, cell in enumerate(cells) if "," in cell)
            self._first_comma_error = self._create_cell_error(cells, index, row_numbers)
        self._has_point = self._has_point or "." in lines
        if self._has_point or self._has_unambiguous_comma:
            return
        if has_comma:
            self._has_unambiguous_comma = not all(
                _AMBIGUOUS_COMMA.fullmatch(cell) for cell in cells if "," in cell
            )
        self._has_integer = self._has_integer or any(map(_NONZERO_INTEGER.fullmatch, cells))

    def _convert_cell_by_cell(self, cells: list[str], row_numbers: Sequence[int]) -> NDArray[np.float64]:
        """Convert a block that Arrow rejects, as for a Unicode minus sign, or locate its invalid cell."""
        values = [parse_number(cell) for cell in cells]
        if None in values:
            raise self._create_cell_error(cells, values.index(None), row_numbers)
        return np.array(values, np.float64)

    def _create_cell_error(self, cells: list[str], index: int, row_numbers: Sequence[int]) -> InputError:
        row_index, column_index = divmod(index, len(self._column_names))
        return InputError(
            f"row {row_numbers[row_index]}, column {self._column_names[column_index]}: "
            f"{cells[index][:40]!r} is not a number",
            "Use one decimal mark throughout and no thousands separator. Leave missing values empty.",
            self._file,
        )


def _convert_with_arrow(lines: str, decimal_mark: str) -> NDArray[np.float64] | None:
    """Parse one number per line, or return None if Arrow rejects a line."""
    import pyarrow as pa
    from pyarrow import csv

    try:
        table = csv.read_csv(
            pa.BufferReader(lines.encode(errors="replace")),
            # Files are read in forked processes, which already use all cores.
            csv.ReadOptions(column_names=["value"], use_threads=False),
            csv.ParseOptions(delimiter="|", quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={"value": pa.float64()}, null_values=_NULL_VALUES, decimal_point=decimal_mark
            ),
        )
    except pa.ArrowInvalid:
        return None
    # `to_numpy` would import pandas where it is installed, which takes longer than reading most tables.
    column = pa.concat_arrays(table["value"].chunks)
    validity_buffer, value_buffer = column.buffers()
    values = np.frombuffer(value_buffer, np.float64, len(column))
    if not column.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity_buffer, np.uint8), count=len(column), bitorder="little")
    return np.where(is_valid, values, np.nan)
