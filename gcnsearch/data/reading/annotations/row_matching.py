"""Matching of the names in a side table's rows to clips."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from gcnsearch.data.reading.names import normalize_text

PathKey = tuple[str, ...]  # a path's components, in lower case and without the file's extension

_EXTENSIONS = (
    "mp4|avi|mov|mkv|webm|m4v|mpe?g|wmv|flv|m2?ts|3gp|ogv|mxf|h26[45]|gif|bag|svo|oni|xef|jpe?g|png|"
    "c3d|bvh|fbx|csv|tsv|txt|xlsx|json|npy|npz|pkl|pickle|mat|skeleton|parquet|trc|h5"
)
_MEDIA_DIRECTORY = re.compile("video|movie|media|footage|rgb|raw")


class RowMatcher:
    """Finds the row that names a clip. Either may omit leading directories, but the others must be equal.

    A row that equals a recording's whole path belongs to that recording alone. If no row's directories match
    the source, the table was written for another directory tree, and a clip matches the only row that ends in
    its name.
    """

    def __init__(
        self, row_names: Collection[str], recording_names: Sequence[str], root: Path, suffixes: Sequence[str]
    ) -> None:
        extensions = "|".join([_EXTENSIONS, *(re.escape(suffix[1:]) for suffix in suffixes)])
        # DeepLabCut appends its network's name to the video's.
        self._suffix_regex = re.compile(rf"(?<=[^/])(dlc_[^/]*|(\.({extensions}))+)$")
        self._root = self.compute_key(f"{root.absolute().as_posix()}/")
        self._row_keys = {self.compute_key(name) for name in row_names if name}
        self._recording_keys = {self.compute_key(name) for name in recording_names}
        siblings = [directory.name.casefold() for directory in root.absolute().parent.glob("*/")]
        self._directories = {part for name in self._recording_keys for part in name[:-1]}
        self._sibling_directories = {name for name in siblings if not _MEDIA_DIRECTORY.search(name)}
        self._rows_by_file: dict[str, list[PathKey]] = defaultdict(list)
        if not any(len(self._find_row_in_source(name) or ()) > 1 for name in self._recording_keys):
            for row in self._row_keys:
                self._rows_by_file["".join(row[-1:])].append(row)

    def compute_key(self, name: str) -> PathKey:
        """Return the normalized components of a POSIX or Windows path."""
        path = self._suffix_regex.sub("", normalize_text(name).casefold().replace("\\", "/"))
        return tuple(part for part in path.split("/") if part not in ("", ".", ".."))

    def find_row_key(self, clip_name: str) -> PathKey | None:
        """Return the key of the row that names the clip, or None."""
        name = self.compute_key(clip_name)
        if not name:
            return None
        if row := self._find_row_in_source(name):
            return row
        rows = [row for row in self._rows_by_file.get(name[-1], ()) if self._matches_other_tree(row, name)]
        return rows[0] if len(rows) == 1 else None

    def _find_row_in_source(self, name: PathKey) -> PathKey | None:
        path = (*self._root, *name)
        # Try the name itself, then each suffix of its absolute path from the longest to the shortest.
        for length in (len(name), *range(len(path), 0, -1)):
            row = path[len(path) - length :]
            if row in self._row_keys and (length >= len(name) or row not in self._recording_keys):
                return row
        return None

    def _matches_other_tree(self, row: PathKey, name: PathKey) -> bool:
        """Return whether `row` ends in `name`, or in a suffix of it that follows a media directory."""
        suffix_length = 0
        while (
            suffix_length < min(len(row), len(name)) and row[-suffix_length - 1] == name[-suffix_length - 1]
        ):
            suffix_length += 1
        if suffix_length == len(row):
            return False  # a shorter row that is reserved for another recording
        directory = row[-suffix_length - 1]
        if directory in self._directories or directory in self._sibling_directories:
            return False
        return suffix_length == len(name) or bool(_MEDIA_DIRECTORY.search(directory))
