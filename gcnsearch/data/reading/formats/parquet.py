"""Parquet files, read column by column into `Cells`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gcnsearch.data.reading.formats.cells import Cells, TextColumn, create_text_column
from gcnsearch.data.reading.limits import MAX_TABLE_CELLS
from gcnsearch.utils.errors import InputError


def read_column_names(file: Path) -> list[str]:
    """Return the names of a Parquet file's columns."""
    with _open_parquet(file) as parquet_file:
        return list(parquet_file.schema_arrow.names)


def read_cells(
    file: Path, text_columns: dict[str, int], numeric_columns: Sequence[int], dtype: DTypeLike
) -> Cells:
    """Read the selected columns. The arguments are those of `Sheet.read_cells`."""
    import pyarrow as pa

    with _open_parquet(file) as parquet_file:
        names = parquet_file.schema_arrow.names
        row_count = parquet_file.metadata.num_rows
        if row_count * len(names) > MAX_TABLE_CELLS:
            raise InputError(
                f"has {row_count * len(names):,} cells, over the limit of {MAX_TABLE_CELLS:,}",
                "Split it into several files.",
                file,
            )
        # Files are read in forked processes, which do not inherit Arrow's threads.
        table = parquet_file.read(
            [names[index] for index in {*text_columns.values(), *numeric_columns}], use_threads=False
        )
        values = np.empty((row_count, len(numeric_columns)), dtype)
        for target, index in zip(values.T, numeric_columns, strict=True):
            target[:] = table[names[index]].cast(pa.float64()).to_numpy()
        columns = {name: _convert_to_text_column(table[names[index]]) for name, index in text_columns.items()}
    return Cells(np.arange(1, row_count + 1), columns, values)


def _convert_to_text_column(column: Any) -> TextColumn:
    import pyarrow as pa

    encoded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return create_text_column(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())


@contextmanager
def _open_parquet(file: Path) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(file, pre_buffer=False) as parquet_file:
            yield parquet_file
    except (pa.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
        problem = f"is not a Parquet table of numbers and text ({str(error)[:200]})"
        raise InputError(problem, "It may be truncated: copy or write it again.", file) from None
