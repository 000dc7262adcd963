"""Reading JSON files, validated against a reader's pydantic schema."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError

from gcnsearch.data.reading.limits import MAX_TEXT_BYTES, MAX_TIMESTAMP, require_file_size
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.yaml_file import format_key_path

OptionalFloat = float | None  # null marks a missing value
Timestamp = Annotated[float, Field(gt=-MAX_TIMESTAMP, lt=MAX_TIMESTAMP)]  # a frame number or a time


def read_text(file: Path) -> str:
    """Return the content of a UTF-8 file, without a byte order mark."""
    require_file_size(file, MAX_TEXT_BYTES)
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text", "Save it as UTF-8.", file) from None


def read_document(file: Path, schema: Any) -> Any:
    """Parse a JSON file as `schema`, which is any type that pydantic can validate."""
    try:
        return _get_adapter(schema).validate_json(read_text(file))
    except ValidationError as error:
        raise _convert_validation_error(error, "", file) from None


def validate_value(value: Any, schema: Any, path_prefix: str) -> Any:
    """Validate part of a parsed document as `schema`. `path_prefix` precedes the key path in an error."""
    try:
        return _get_adapter(schema).validate_python(value)
    except ValidationError as error:
        raise _convert_validation_error(error, path_prefix, None) from None


def _convert_validation_error(error: ValidationError, path_prefix: str, file: Path | None) -> InputError:
    # A union reports an error for each member. The deepest one belongs to the intended member.
    deepest = max(error.errors(include_input=False), key=lambda details: len(details["loc"]))
    if deepest["type"] == "json_invalid":
        problem = deepest["msg"].replace("Invalid JSON", "not valid JSON")
        return InputError(problem, "The file may be truncated: copy or write it again.", file)
    # The location also has the type names of union members, which are not keys of the document.
    keys = [key for key in deepest["loc"] if isinstance(key, int) or re.fullmatch(r"[a-z][a-z_\d]*", key)]
    key_path = path_prefix + format_key_path(keys) or "the top level"
    problem = deepest["msg"].replace("Input", "it").replace("Field required", "it is missing")
    return InputError(f"{key_path}: {problem}", "Correct the value, or write the file again.", file)


@cache
def _get_adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def convert_nested_lists(lists: Sequence[Any], description: str, ndim: int) -> NDArray[np.float64]:
    """Return nested lists of numbers as a non-empty array with `ndim` axes. None becomes NaN."""
    try:
        values = np.array(lists, np.float64)
    except ValueError:
        problem = f"the lists of {description} differ in length"
        raise InputError(problem, "Every pose must have the same joints.") from None
    if values.ndim != ndim or not values.size:
        raise InputError(f"{description} is empty", "Write the file again.")
    return values
