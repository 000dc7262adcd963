"""Reading one numeric array from a MATLAB 5 file. SciPy's reader crashes the process on some corrupt files."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.reading.limits import MAX_TEXT_BYTES, require_file_size
from gcnsearch.utils.errors import InputError

_HEADER_BYTES = 128
_MATRIX_TYPE = 14
_COMPRESSED_TYPE = 15
_DTYPE_BY_TYPE = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8"}


class _Element(NamedTuple):
    type_code: int
    payload: bytes


def read_matrix(file: Path, variable_name: str) -> NDArray[Any]:
    """Return the real numeric array called `variable_name`, or raise `InputError`."""
    require_file_size(file, MAX_TEXT_BYTES)
    try:
        for element in _iterate_elements(file.read_bytes()[_HEADER_BYTES:]):
            if element.type_code == _COMPRESSED_TYPE:
                decompressed = zlib.decompressobj().decompress(element.payload, MAX_TEXT_BYTES)
                element = next(_iterate_elements(decompressed))
            if element.type_code != _MATRIX_TYPE:
                continue
            match list(_iterate_elements(element.payload)):
                case [_flags, shape, name, data] if name.payload == variable_name.encode():
                    values = np.frombuffer(data.payload, _DTYPE_BY_TYPE[data.type_code])
                    return values.reshape(np.frombuffer(shape.payload, "<i4"), order="F")
    except (KeyError, StopIteration, ValueError, struct.error, zlib.error):
        pass
    problem = f"is not a valid MATLAB 5 file with the variable `{variable_name}`"
    raise InputError(problem, "It may be truncated: copy it again.", file)


def _iterate_elements(data: bytes) -> Iterator[_Element]:
    """Yield each data element: an 8-byte tag of type and size, then the payload, padded to 8 bytes.

    A payload of up to 4 bytes is stored inside its tag, and a compressed payload has no padding.
    """
    offset = 0
    while offset < len(data):
        type_code, size = struct.unpack_from("<II", data, offset)
        if inline_size := type_code >> 16:
            yield _Element(type_code & 0xFFFF, data[offset + 4 : offset + 4 + inline_size])
            offset += 8
        else:
            yield _Element(type_code, data[offset + 8 : offset + 8 + size])
            padding = 0 if type_code == _COMPRESSED_TYPE else -size % 8
            offset += 8 + size + padding
