"""Atomic file writes, JSON files and checks of paths."""

import io
import json
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gcnsearch.utils.errors import InputError

StrPath = str | os.PathLike[str]

# A safetensors file starts with the length of its JSON header, followed by the header.
_HEADER_LENGTH_BYTES = 8
_MODEL_HEADER_PREFIX = b'{"__metadata__":{"gcnsearch"'


@contextmanager
def attach_error_path(path: Path) -> Iterator[None]:
    """Set `path` as the filename of an OSError from a failed write, which the system leaves without one."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = str(path)
        raise


def find_error_path(error: OSError) -> str | None:
    """Return the error's filename, or else that of the innermost file open for writing in its traceback.

    The fallback covers every writer that does not use `attach_error_path`, such as a library or a plugin.
    """
    if error.filename is not None:
        return str(error.filename)
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        for value in frame.f_locals.values():
            if _is_writable_file(value):
                name = getattr(value, "name", None)
                if isinstance(name, str | os.PathLike):
                    return str(name)
    return None


def _is_writable_file(value: object) -> bool:
    # The mode is used because `writable()` raises once the file is closed.
    return isinstance(value, io.IOBase) and any(flag in str(getattr(value, "mode", "")) for flag in "wax+")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, then sync that file to disk and rename it to `path`.

    After a crash, `path` has either its old or its new content, never a partial write.
    """
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with attach_error_path(path):
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, data: object) -> None:
    """Write `data` to `path` atomically. NaN and infinity raise ValueError."""
    write_text(path, json.dumps(data, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Return the parsed content of `path`, or raise InputError if it is not valid JSON."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"not valid JSON ({error})", "The file may be cut off: copy or write it again.", path
        ) from None


def require_unused_path(path: Path) -> None:
    """Raise InputError if the output `path` is a file or a non-empty directory."""
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise InputError("already exists, and is never overwritten", "Choose another output path.", path)


def is_model_path(path: Path) -> bool:
    """Return whether the suffix or header of `path` identifies a model file, without importing torch."""
    if path.suffix == ".safetensors":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(64).startswith(_MODEL_HEADER_PREFIX, _HEADER_LENGTH_BYTES)
