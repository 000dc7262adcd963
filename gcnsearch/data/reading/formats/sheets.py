"""Locating and reading tables in delimited text, xlsx and Parquet files. Title rows may precede a table."""

import csv
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gcnsearch.data.reading.formats import parquet
from gcnsearch.data.reading.formats.cells import Cells, create_text_column
from gcnsearch.data.reading.formats.numeric_columns import NumberConverter
from gcnsearch.data.reading.limits import MAX_TABLE_BYTES, MAX_TEXT_BYTES, require_file_size
from gcnsearch.data.reading.names import normalize_name
from gcnsearch.data.reading.source import read_head
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError

Row = list[str]

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
MAX_TITLE_ROWS = 30
_SEPARATORS = "\t;|, "  # tried in order, starting with the least likely to occur inside a header cell
_CELLS_PER_BLOCK = 50_000
_MAX_WORKSHEET_ROWS = 1 << 20
_TOTALS_ROW_NAMES = {"total", "totals", "grandtotal", "sum", "mean", "average"}


@dataclass(frozen=True)
class Sheet:
    """One table in a file."""

    file: Path
    header: Row
    start: int  # the number of rows before the data, including the header
    separator: str = ""
    worksheet: str | None = None
    has_header: bool = True  # if False, `header` is the first data row

    def read_preamble(self) -> list[Row]:
        """Return the rows above the header."""
        if self.start <= 1:
            return []
        with self.open_rows() as rows:
            return list(islice(rows, self.start - 1))

    @contextmanager
    def open_rows(self) -> Iterator[Iterator[Row]]:
        """Open an iterator over all rows of a text file or worksheet, including those above the header."""
        if self.worksheet is not None:
            with _open_workbook(self.file) as workbook:
                yield _iterate_worksheet_rows(workbook[self.worksheet])
            return
        try:
            with self.file.open(encoding="utf-8-sig", newline="") as lines:
                yield _iterate_csv_rows(lines, self.separator)
        except UnicodeDecodeError:
            hint = "Save it as CSV UTF-8, or as a workbook."
            raise InputError("is not UTF-8 text", hint, self.file) from None
        except csv.Error as error:
            raise InputError(
                f"is not valid CSV ({error})", "Check for an unclosed quote.", self.file
            ) from None

    def read_cells(
        self, text_columns: dict[str, int], numeric_columns: Sequence[int] = (), dtype: DTypeLike = np.float32
    ) -> Cells:
        """Read the selected columns of all data rows.

        Args:
            text_columns: The index of each column to read as text, by its key in `Cells.text`.
            numeric_columns: The indices of the columns of `Cells.numbers`.
            dtype: The dtype of `Cells.numbers`.

        Raises:
            InputError: If a row has the wrong width, a numeric cell is invalid or the last row holds totals.
        """
        if _is_parquet(self.file):
            return parquet.read_cells(self.file, text_columns, numeric_columns, dtype)
        column_names = [self._get_column_name(column) for column in numeric_columns]
        converter = NumberConverter(self.file, column_names, self.separator)
        # A value that is looked up for the first time gets the next code.
        codebooks = {name: defaultdict[str, int](count().__next__) for name in text_columns}
        code_blocks = {name: [np.empty(0, np.int32)] for name in text_columns}
        row_number_blocks = [np.empty(0, np.int64)]
        value_blocks = [np.empty((0, len(numeric_columns)), dtype)]
        separator_rows: list[int] = []
        empty_lines: list[int] = []
        last_rows: list[Row] = []
        first_numeric_column = min(numeric_columns, default=len(self.header))
        with progress.track("Reading rows", None) as advance, np.errstate(over="ignore"):
            for row_numbers, rows in self._iterate_blocks(first_numeric_column, separator_rows, empty_lines):
                row_number_blocks.append(np.array(row_numbers))
                cells = [row[column] for row in rows for column in numeric_columns]
                value_blocks.append(converter.convert_block(cells, row_numbers).astype(dtype))
                for name, column in text_columns.items():
                    codebook = codebooks[name]
                    code_blocks[name].append(np.array([codebook[row[column]] for row in rows], np.int32))
                last_rows = [*last_rows, *rows[-2:]][-2:]
                advance(len(rows))
        converter.check_decimal_mark()
        if _ends_with_totals(last_rows):
            raise InputError(f"row {row_numbers[-1]} holds totals, not data", "Remove it.", self.file)
        text = {
            name: create_text_column(np.concatenate(code_blocks.pop(name)), codebooks[name])
            for name in text_columns
        }
        return Cells(
            np.concatenate(row_number_blocks), text, np.concatenate(value_blocks), separator_rows, empty_lines
        )

    def _get_column_name(self, column: int) -> str:
        name = self.header[column].strip() if self.has_header else ""
        return name or str(column + 1)

    def _iterate_blocks(
        self, first_numeric_column: int, separator_rows: list[int], empty_lines: list[int]
    ) -> Iterator[tuple[list[int], list[Row]]]:
        """Yield the row numbers and rows of each block of data rows, resized to the header's width.

        The numbers of blank rows are appended to `separator_rows` if they have cells, else to `empty_lines`.
        """
        width = len(self.header)
        with self.open_rows() as all_rows:
            numbered_rows = islice(enumerate(all_rows, 1), self.start, None)
            while chunk := list(islice(numbered_rows, _CELLS_PER_BLOCK // width + 1)):
                row_numbers = []
                rows = []
                for row_number, row in chunk:
                    if not "".join(row).strip():
                        has_cells = len(row) > 1 or self.worksheet is not None
                        (separator_rows if has_cells else empty_lines).append(row_number)
                        continue
                    if self.has_header and row == self.header:  # concatenated files repeat their header
                        continue
                    if len(row) != width:
                        row = self._resize_row(row, row_number, first_numeric_column)
                    row_numbers.append(row_number)
                    rows.append(row)
                if rows:
                    yield row_numbers, rows

    def _resize_row(self, row: Row, row_number: int, first_numeric_column: int) -> Row:
        """Pad or trim `row` to the header's width. A row that ends before its numbers is a missing frame."""
        width = len(self.header)
        named_width = max(
            (column for column, cell in enumerate(self.header, 1) if cell.strip()), default=width
        )
        has_extra_values = bool("".join(row[width:]).strip())
        is_truncated = first_numeric_column < len(row) < named_width and self.worksheet is None
        if has_extra_values or is_truncated:
            problem = f"row {row_number} has {len(row)} cells, but the header has {width}"
            if is_truncated:
                raise InputError(problem, "The file may be truncated.", self.file)
            raise InputError(problem, f"Quote any value that contains a '{self.separator}'.", self.file)
        return (row + [""] * width)[:width]


def find_sheets(file: Path, is_header: Callable[[Row], bool]) -> list[Sheet]:
    """Return the tables of `file`, at most one per worksheet.

    A table starts at the first row that satisfies `is_header`, after at most `MAX_TITLE_ROWS` other rows.
    """
    require_file_size(file, MAX_TABLE_BYTES)
    if _is_parquet(file):
        column_names = parquet.read_column_names(file)
        return [Sheet(file, column_names, 1)] if is_header(column_names) else []
    if file.suffix.lower() == ".xlsx":
        with _open_workbook(file) as workbook:
            leading_rows = {
                sheet.title: _read_leading_rows(_iterate_worksheet_rows(sheet)) for sheet in workbook
            }
        headers = {title: _find_header(rows, is_header) for title, rows in leading_rows.items()}
        return [Sheet(file, *header, worksheet=title) for title, header in headers.items() if header]
    lines = [line.decode("utf-8-sig", "replace") for line in read_head(file).splitlines(keepends=True)]
    for separator in _SEPARATORS:
        try:
            rows = _read_leading_rows(_iterate_csv_rows(iter(lines), separator))
        except csv.Error:
            continue
        if header := _find_header(rows, is_header):
            return [Sheet(file, *header, separator)]
    return []


def format_first_row(file: Path) -> str:
    """Return the first non-empty row for an error message, or raise `InputError` if it is not UTF-8."""
    sheets = find_sheets(file, any)
    if not sheets:
        return ""
    if not _is_parquet(file):
        with sheets[0].open_rows() as rows:
            next(rows)  # unlike `find_sheets`, this decodes strictly
    return ", ".join(sheets[0].header)[:100]


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() == ".parquet"


def _ends_with_totals(last_rows: list[Row]) -> bool:
    if len(last_rows) < 2:
        return False
    previous_row, last_row = last_rows
    return normalize_name(last_row[0]) in _TOTALS_ROW_NAMES and previous_row[0] != last_row[0]


def _read_leading_rows(rows: Iterator[Row]) -> list[Row]:
    return list(islice(rows, MAX_TITLE_ROWS + 1))


def _find_header(rows: list[Row], is_header: Callable[[Row], bool]) -> tuple[Row, int] | None:
    """Return the first row that satisfies `is_header`, and its row number."""
    return next(((row, row_number) for row_number, row in enumerate(rows, 1) if is_header(row)), None)


def _iterate_csv_rows(lines: Iterator[str], separator: str) -> Iterator[Row]:
    # Arrow's tokenizer cannot pad short rows, skip spaces before a quote or report each row's number.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _iterate_worksheet_rows(worksheet: Any) -> Iterator[Row]:
    worksheet.reset_dimensions()  # some programs store wrong dimensions
    for row in islice(worksheet.iter_rows(values_only=True), _MAX_WORKSHEET_ROWS):
        yield ["" if value is None else str(value) for value in row]


@contextmanager
def _open_workbook(file: Path) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
                raise InputError(f"unpacks to more than {MAX_TEXT_BYTES:,} bytes", "Save it as CSV.", file)
        # The warnings concern styles and validation rules, which are not read.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            yield workbook
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many exception types on a corrupt file
        raise InputError(f"workbook is truncated or corrupt ({error})", "Save it again.", file) from None
