"""The file listing of a source, cached so that all readers share one directory walk."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from gcnsearch.data.reading.limits import MAX_DIRECTORY_DEPTH, MAX_FILES
from gcnsearch.data.store import is_stored_dataset
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.sorting import compute_natural_sort_key

HEAD_BYTES = 1 << 18
_SIDE_TABLE_NAME = re.compile(r"(.+\.)?labels\.(csv|tsv|xlsx|parquet)", re.IGNORECASE)
_IGNORED_PREFIXES = (".", "~$", "__MACOSX")  # hidden files, Excel lock files, and macOS archive metadata


@dataclass(frozen=True)
class Source:
    """A file, or a directory tree.

    Attributes:
        path: The file, or the root of the tree.
        labels: The side table in use, which is excluded from the data files.
    """

    path: Path
    labels: Path | None = None

    @cached_property
    def directory(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def _tree_files(self) -> list[Path]:
        """The files below `path`, except `labels`."""
        if not self.path.is_dir() or is_stored_dataset(self.path):
            return []
        files = list(islice(self._walk_directory(self.path, 0, set()), MAX_FILES + 1))
        if len(files) > MAX_FILES:
            raise InputError(
                f"contains more than {MAX_FILES:,} files", "Pass a smaller directory.", self.path
            )
        return files

    @cached_property
    def _data_files(self) -> list[tuple[str, Path]]:
        """The lower-case name and the path of each file that is not a side table."""
        if not self.path.is_dir():
            return [(self.path.name.lower(), self.path)]
        return [
            (file.name.lower(), file)
            for file in self._tree_files
            if not _SIDE_TABLE_NAME.fullmatch(file.name)
        ]

    def list_unused_tables(self) -> list[Path]:
        """Return the files other than `labels` that are named like a side table."""
        return [file for file in self._tree_files if _SIDE_TABLE_NAME.fullmatch(file.name)]

    def list_files(self, *suffixes: str) -> list[Path]:
        """Return the data files in natural order, filtered case-insensitively by `suffixes` if there are any."""
        return [file for name, file in self._data_files if name.endswith(suffixes or "")]

    def exclude_suffixes(self, *suffixes: str) -> "Source":
        """Return a copy without the files that `list_files(*suffixes)` returns."""
        subset = replace(self)
        # Fill the cached property directly, so that the copy does not walk the tree again.
        vars(subset)["_data_files"] = [
            (name, file) for name, file in self._data_files if not name.endswith(suffixes or "")
        ]
        return subset

    def get_relative_name(self, path: Path) -> str:
        """Return `path` relative to the source, without its suffix."""
        return "/".join([*path.parts[len(self.directory.parts) : -1], path.stem])

    def _walk_directory(self, directory: Path, depth: int, visited: set[Path]) -> Iterator[Path]:
        if depth > MAX_DIRECTORY_DEPTH:
            problem = f"is nested more than {MAX_DIRECTORY_DEPTH} levels deep"
            raise InputError(problem, "Pass a subdirectory.", directory)
        visited.add(directory.resolve())  # symbolic links may form a cycle
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: compute_natural_sort_key(entry.name))
        for entry in entries:
            path = directory / entry.name
            if entry.name.startswith(_IGNORED_PREFIXES) or self._is_labels_file(path):
                continue
            if entry.is_file():
                yield path
            elif entry.is_dir() and path.resolve() not in visited and not is_stored_dataset(path):
                yield from self._walk_directory(path, depth + 1, visited)

    def _is_labels_file(self, path: Path) -> bool:
        return self.labels is not None and path.name == self.labels.name and path.samefile(self.labels)


def find_sidecar_file(path: Path, *names: str) -> Path | None:
    """Return the first existing sidecar file of the source at `path`, matching names case-insensitively.

    The candidates are `<stem>.<name>` next to `path`, then `<name>` inside a directory or next to a file.
    """
    named_path = path.resolve() if path.name in ("", "..") else path
    # The full name comes first, because a directory name may contain a dot.
    stems = (named_path.name, named_path.stem, named_path.stem.removesuffix(".tar"))
    prefixed_names = [f"{stem}.{name}" for stem in stems for name in names]
    if path.is_dir():
        candidates = [
            *resolve_letter_case(named_path.parent, prefixed_names),
            *resolve_letter_case(path, names),
        ]
    else:
        candidates = resolve_letter_case(path.parent, [*prefixed_names, *names])
    return next((file for file in candidates if file.is_file() and file != path), None)


def resolve_letter_case(directory: Path, names: Sequence[str]) -> list[Path]:
    """Return `directory / name` for each of `names`, in the letter case of the existing entry if there is one."""
    entry_names = _index_entry_names(directory.absolute(), directory.stat().st_mtime_ns)
    return [directory / entry_names.get(name.lower(), name) for name in names]


@lru_cache(maxsize=8)
def _index_entry_names(directory: Path, mtime_ns: int) -> dict[str, str]:
    """Return the entry names of `directory`, keyed by their lower-case form.

    `predict` may be passed thousands of files of one directory, so this is cached until `mtime_ns` changes.
    """
    try:
        return {name.lower(): name for name in os.listdir(directory)}  # noqa: PTH208 (Path objects are slow)
    except PermissionError:  # a directory may be traversable but not listable
        return {}


def read_head(file: Path) -> bytes:
    """Return the first HEAD_BYTES of `file`, or no bytes on an `OSError`, which parsing reports later."""
    try:
        with file.open("rb") as stream:
            return stream.read(HEAD_BYTES)
    except OSError:
        return b""


def is_blank(file: Path) -> bool:
    """Return whether `file` contains only white space, empty JSON lists or empty CSV cells."""
    return not read_head(file).translate(None, b'[]",' + b" \t\r\n")
