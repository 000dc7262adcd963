"""Reading `.npy` and `.npz` files one clip at a time, so that memory use does not depend on file size."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.reading.formats.archives import ARCHIVE_ERRORS
from gcnsearch.data.reading.formats.pickles import decode_buffer, load_restricted_pickle
from gcnsearch.data.reading.limits import (
    MAX_EXTRACTED_BYTES,
    compute_extraction_limit,
    require_clip_size,
    require_file_size,
)
from gcnsearch.utils.errors import InputError, error_location

_TRUNCATION_HINT = "It may be truncated: copy or write it again."


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class StoredArray:
    """A `.npy` file, or a member of a `.npz` file. Iterating over it streams its first axis."""

    file: Path
    member: str | None = None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        with self._open_stream() as (_, header):
            return header.shape

    @property
    def is_empty(self) -> bool:
        """Whether this is a `.npy` file with no elements, which is how a recording without detections is saved."""
        with _convert_read_errors(self.file), self.file.open("rb") as stream:
            return self.member is None and 0 in _read_header(stream).shape

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        with self._open_stream() as (stream, (shape, is_fortran_order, dtype)):
            if is_fortran_order or dtype.hasobject:  # the rows are not contiguous in the file
                yield from self.read_all()
                return
            require_clip_size(*shape[1:])
            for _ in range(shape[0]):
                yield _read_values(stream, shape[1:], dtype)

    def read_all(self) -> NDArray[Any]:
        """Read the entire array into memory."""
        with self._open_stream() as (stream, (shape, is_fortran_order, dtype)):
            require_clip_size(*shape)
            if dtype.hasobject:
                values = load_restricted_pickle(stream)
                if not isinstance(values, np.ndarray) or values.shape != shape:
                    raise ValueError("the content does not match the header")
                return values
            if is_fortran_order:
                return _read_values(stream, shape[::-1], dtype).T
            return _read_values(stream, shape, dtype)

    @contextmanager
    def _open_stream(self) -> Iterator[tuple[IO[bytes], _Header]]:
        """Yield a stream that is positioned at the data, and the validated header."""
        with _convert_read_errors(self.file), ExitStack() as stack:
            size = self.file.stat().st_size
            stream: IO[bytes] = stack.enter_context(self.file.open("rb"))
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                size = min(archive.getinfo(self.member).file_size, compute_extraction_limit(self.file))
                stream = stack.enter_context(archive.open(self.member))
            header = _read_header(stream)
            shape, _, dtype = header
            if dtype.kind not in "biufSUO" or not dtype.itemsize or min(shape, default=1) < 1:
                problem = f"has an unsupported array of dtype {dtype} and shape {shape}"
                raise InputError(problem, "Save a non-empty array of numbers.")
            if not dtype.hasobject and math.prod(shape) * dtype.itemsize > size - stream.tell():
                raise InputError(f"is too small for an array of shape {shape}", _TRUNCATION_HINT)
            yield stream, header


def list_npz_arrays(file: Path) -> dict[str, StoredArray]:
    """Return the members of a `.npz` file by name, without reading their data."""
    with _convert_read_errors(file), zipfile.ZipFile(file) as archive:
        return {name.removesuffix(".npy"): StoredArray(file, name) for name in archive.namelist()}


@contextmanager
def _convert_read_errors(file: Path) -> Iterator[None]:
    """Check the size of `file`, and raise the block's read errors as an `InputError` located at `file`."""
    require_file_size(file, MAX_EXTRACTED_BYTES)
    try:
        with error_location(file):
            yield
    except (*ARCHIVE_ERRORS, OSError) as error:
        problem = f"NumPy file is truncated or corrupt ({str(error)[:200]})"
        raise InputError(problem, "Copy or write it again.", file) from None


def _read_header(stream: IO[bytes]) -> _Header:
    if np.lib.format.read_magic(stream) == (1, 0):
        read_array_header = np.lib.format.read_array_header_1_0
    else:
        read_array_header = np.lib.format.read_array_header_2_0
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns about headers from Python 2
            return _Header(*read_array_header(stream))
    except Exception as error:  # the header is parsed as a Python literal, which raises many exception types
        raise ValueError(f"invalid header: {error}") from None


def _read_values(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    return decode_buffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
