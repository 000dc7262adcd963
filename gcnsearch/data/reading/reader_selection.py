"""Selecting the reader for a source."""

import logging

from gcnsearch.data.reading.reader import Reader
from gcnsearch.data.reading.source import Source
from gcnsearch.utils import registry
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

log = logging.getLogger(__name__)


def select_reader(source: Source, name: str | None, preferred_name: str | None = None) -> tuple[str, Reader]:
    """Return the name and an instance of the reader for `source`.

    Args:
        source: The file or directory to read.
        name: The reader that the user specified, or None to detect the format.
        preferred_name: The reader to use if several match.

    Raises:
        InputError: If `name` is unknown, or if no reader or several readers match.
    """
    if name is not None:
        return name, registry.load_plugin(Reader, name, format_option("reader"))()
    readers = _load_readers()
    matching = {name: reader for name, reader in readers.items() if reader.can_read(source)}
    if matching:
        candidates = {
            name: reader for name, reader in matching.items() if not _is_superseded(reader, matching, source)
        }
    else:
        # The generic reader for the majority of the files gives the most specific error.
        candidates = {
            name: reader
            for name, reader in readers.items()
            if reader.is_generic and 2 * len(source.list_files(*reader.suffixes)) > len(source.list_files())
        }
    if len(candidates) == 1:
        return candidates.popitem()
    if preferred_name in candidates:
        return preferred_name, candidates[preferred_name]
    if matching:
        choices = " or ".join(format_option("reader", name) for name in candidates)
        hint = f"Pass a path with only one format, or choose {choices}."
        raise InputError("contains data in several formats", hint, source.path)
    is_empty = not any(source.path.iterdir()) if source.path.is_dir() else not source.path.stat().st_size
    raise InputError(
        "is empty" if is_empty else "no reader recognises this data",
        f"The readers are {', '.join(readers)}; `gcnsearch plugins list` describes their formats.\n"
        f"If the data is in one of these formats, use {format_option('reader', 'NAME')} to see its error.",
        source.path,
    )


def _load_readers() -> dict[str, Reader]:
    readers = {}
    for entry in registry.list_entries(Reader.group):
        try:
            readers[entry.name] = registry.load_plugin(Reader, entry.name)()
        except InputError as error:
            log.warning("Ignoring a reader: %s", error.problem)
    return readers


def _is_superseded(reader: Reader, matching: dict[str, Reader], source: Source) -> bool:
    """Return whether `reader` is generic, and matches only files that belong to a more specific reader."""
    return reader.is_generic and any(
        not other.is_generic and not reader.can_read(source.exclude_suffixes(*other.suffixes))
        for other in matching.values()
    )
