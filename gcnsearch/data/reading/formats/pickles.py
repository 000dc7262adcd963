"""A restricted unpickler for plain data and arrays, which never imports or calls a global that a pickle names.

NumPy's own reconstruction functions trust their arguments, and crash on a corrupt pickle. The replacements
here validate their arguments first.
"""

import math
import pickle
import pickletools
import re
import sys
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np

from gcnsearch.data.reading.limits import MAX_PICKLE_BYTES, require_file_size
from gcnsearch.utils.errors import InputError, error_location

# The weight of a tuple is twice that of its items, which bounds both its depth and the cost of hashing it.
_MAX_TUPLE_WEIGHT = 10**8


class _SafeDtype:
    """Replaces `numpy.dtype`, and records only a type code and a byte order."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufSUO]\d{1,6}", code):
            raise ValueError(f"an array has dtype {code[:20]!r}, expected numbers or text")
        self.code = "O" if code.startswith("O") else code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        byte_order = {"<": "<", ">": ">"}.get(state[1], "")
        self.code = byte_order + self.code


class _SafeArray(np.ndarray):
    """Replaces `numpy.ndarray`, and checks that the shape, the dtype and the data are consistent."""

    def __setstate__(self, state: Any) -> None:
        _, shape, safe_dtype, is_fortran_order, data = state
        dtype = np.dtype(safe_dtype.code)
        content = (
            list(data) if dtype.hasobject and type(data) is list else decode_buffer(data, dtype).tobytes()
        )
        element_count = math.prod(map(int.__index__, shape[:64]))  # NumPy allows at most 64 axes
        expected_length = element_count * (1 if dtype.hasobject else dtype.itemsize)
        if self.size or expected_length != len(content) or dtype.hasobject != (type(content) is list):
            raise ValueError("an array's shape does not match its data")
        super().__setstate__((1, shape, dtype, bool(is_fortran_order), content))  # type: ignore[arg-type]


def _to_bytes(data: object = b"", *_: object) -> bytes:
    """Return `data` as bytes. Python 2 and protocol 2 both pickle bytes as Latin-1 text."""
    if not isinstance(data, str | bytes | bytearray):
        raise TypeError("an array's data is not bytes")
    return data.encode("latin-1") if isinstance(data, str) else bytes(data)


def decode_buffer(data: object, dtype: np.dtype[Any]) -> np.ndarray:
    """Return `data` as a flat array of `dtype`. Unlike `np.frombuffer`, reject invalid Unicode code points."""
    values = np.frombuffer(_to_bytes(data), dtype)
    if dtype.kind == "U" and values.view(f"{dtype.byteorder}u4").max(initial=0) > sys.maxunicode:
        raise ValueError("an array's text is not valid Unicode")
    return values


def _load_array(data: object, dtype: _SafeDtype, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    values = decode_buffer(data, np.dtype(dtype.code))
    return values.reshape(shape).transpose(axes) if order == "K" else values.reshape(shape, order=order)


def _load_scalar(dtype: _SafeDtype, data: object) -> Any:
    return decode_buffer(data, np.dtype(dtype.code)).item()


# The globals that a pickle may name, and the object that replaces each.
_ALLOWED_GLOBALS: dict[str, object] = {
    "numpy.ndarray": None,
    "numpy.dtype": _SafeDtype,
    "numpy._core.multiarray._reconstruct": lambda *_: _SafeArray(0),
    "numpy._core.multiarray.scalar": _load_scalar,
    "numpy._core.numeric._frombuffer": _load_array,
    "_codecs.encode": _to_bytes,
    "__builtin__.bytes": _to_bytes,
    "collections.OrderedDict": lambda *items: OrderedDict(*items),
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{module}.{name}"
        key = qualified_name.replace("numpy.core.", "numpy._core.")
        if key not in _ALLOWED_GLOBALS:
            raise InputError(
                f"the pickle references {qualified_name[:100]!r}, so it was rejected and nothing in it was run",
                "Only numbers, text, lists, dictionaries and NumPy arrays are read. Save it again with only those.",
            )
        return _ALLOWED_GLOBALS[key]


def read_pickle(file: Path) -> Any:
    """Return the content of a pickle file, or raise `InputError` if it is corrupt or is not plain data."""
    require_file_size(file, MAX_PICKLE_BYTES)
    with error_location(file), file.open("rb") as stream:
        return load_restricted_pickle(stream)


def load_restricted_pickle(stream: IO[bytes]) -> Any:
    """Load a pickle from the current position of a seekable `stream`."""
    start = stream.tell()
    try:
        _require_bounded_cost(stream)
        stream.seek(start)
        return _RestrictedUnpickler(stream, encoding="latin-1").load()
    except InputError:
        raise
    except Exception as error:  # a corrupt pickle can raise almost any exception type
        problem = f"pickle is truncated or corrupt ({str(error)[:200] or type(error).__name__})"
        raise InputError(problem, "Copy or write it again.") from None


def _require_bounded_cost(stream: IO[bytes]) -> None:
    """Simulate the pickle's stack, to reject a small input that would take excessive memory or time to load."""
    weights: list[int] = []  # one for each object on the stack
    marks: list[int] = []
    memo: dict[int, int] = {}
    for opcode_index, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        name = opcode.name
        if name == "MARK":
            marks.append(len(weights))
        elif name == "MEMOIZE" or name.endswith("PUT"):
            memo_index = len(memo) if argument is None else argument
            if memo_index > opcode_index:
                raise ValueError("a memo index is out of range")
            memo[memo_index] = weights[-1]
        elif name.endswith("GET"):
            weights.append(memo[argument])  # type: ignore[index]
        else:
            operands = opcode.stack_before
            pops_mark = pickletools.markobject in operands
            if pops_mark:
                first_operand = marks.pop() - operands.index(pickletools.markobject)
            else:
                first_operand = len(weights) - len(operands)
            if "TUPLE" in name:
                weight = 2 * sum(weights[first_operand:]) + 1
            elif operands and not pops_mark:
                weight = weights[first_operand]
            else:
                weight = 1
            if weight > _MAX_TUPLE_WEIGHT:
                raise InputError("its tuples are nested too deeply", "Check that this is the right file.")
            weights[first_operand:] = [weight] * len(opcode.stack_after)
