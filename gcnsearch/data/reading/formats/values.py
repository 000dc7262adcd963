"""Converting untyped values from an array, a pickle or a JSON document to numbers and text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.reading.names import normalize_text
from gcnsearch.utils.errors import InputError


def to_float_array(values: object, description: str = "the keypoints") -> NDArray[np.floating]:
    """Return a non-empty numeric array as floats. Lists are rejected, since a file can nest them without bound."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf" or not values.size:
        raise InputError(
            f"{description} are not an array of numbers", "Save them as a NumPy array of floats."
        )
    return np.asarray(values, None if values.dtype.kind == "f" else np.float64)


def to_text(value: object, field_name: str) -> str | None:
    """Return a label, subject or name as text, or None if it is missing. Both 3 and 3.0 become `"3"`."""
    if isinstance(value, np.generic | np.ndarray) and value.size == 1:
        value = value.item()
    if value is None:
        return None
    if isinstance(value, float):
        return None if np.isnan(value) else f"{value:.15g}"
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) or (isinstance(value, int) and value.bit_length() <= 64):
        return normalize_text(str(value).encode(errors="replace").decode()) or None
    raise InputError(
        f"a {field_name} must be a number or text, got {type(value).__name__}",
        f"Give each clip one {field_name}.",
    )


def to_text_column(values: Any, field_name: str, clip_count: int) -> list[str | None]:
    """Return one text per clip. A numeric matrix is decoded as one-hot rows."""
    if isinstance(values, np.ndarray) and values.size == clip_count:
        values = values.ravel()
    elif isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "biuf":
        if (np.count_nonzero(values, 1) > 1).any():
            raise InputError(f"a clip has more than one {field_name}", f"Give each clip one {field_name}.")
        values = np.where(values.any(1), values.argmax(1), np.nan)
    value_count = len(values) if isinstance(values, Sequence) or np.ndim(values) else 1
    if value_count != clip_count or isinstance(values, str):
        problem = f"there are {value_count} {field_name}s for {clip_count} clips"
        raise InputError(problem, "Check that they belong to the same dataset.")
    return [to_text(value, field_name) for value in values]
