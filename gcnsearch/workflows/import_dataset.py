"""Importing and opening datasets from any supported source."""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from gcnsearch.data import store
from gcnsearch.data.dataset import Dataset
from gcnsearch.data.demo import DEMO_NAME, generate_demo_dataset
from gcnsearch.data.reading.pipeline import read_source
from gcnsearch.data.reading.reader import ReadOptions
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath, require_unused_path
from gcnsearch.utils.option_names import format_option

log = logging.getLogger(__name__)

DataSource = Dataset | StrPath


def import_dataset(source: StrPath, out: StrPath, **options: Any) -> Dataset:
    """Read recordings and store them as a dataset. A failed import leaves no partial output.

    Args:
        source: A file, a directory, or a zip or tar archive. Its format is detected from the content, and
            it is never modified.
        out: The output directory, which must be new or empty.
        **options: Any of the following, for what the content does not determine.

            - layout: A `Layout`, the name of a built-in layout, or the path of a layout file.
            - labels: A side table of labels, subjects and splits; a `.npy` file of labels for one array;
              or "frames" to cut clips by a table's per-frame label column.
            - pattern: A template that extracts metadata from paths, such as "{label}/{subject}/*.csv".
            - split: The test split, such as "subjects=s1,s2" or the name of a split in the source.
            - channels: The meaning of unnamed values, or the channels to keep: "xy", "xyz", "xys" or
              "xyzs", where s is a score.
            - coordinates: "image" or "world": the system to select, or the one that the source uses.
            - axes: The axis order of a plain array, such as "NCTVM".
            - people: The maximum number of people per clip.
            - each_person: Whether to create a separate clip for each tracked person.
            - fps: The frame rate, to convert intervals between seconds and frames.
            - reader: The name of the reader, for a directory that contains several formats.

    Returns:
        The stored dataset, with memory-mapped keypoints.

    Raises:
        InputError: If `source` is unreadable or ambiguous, an option is invalid, or `out` is in use.
    """
    output_directory = Path(out)
    require_unused_path(output_directory)
    recordings = read_source(source, ReadOptions(**options))
    with _create_directory_atomically(output_directory.resolve()) as staging_directory:
        store.write_dataset(recordings, staging_directory)
    return store.read_dataset(output_directory)


def open_dataset(data: DataSource | None = None, **options: Any) -> Dataset:
    """Open a stored dataset, or read a source without storing it.

    Args:
        data: The directory of a stored dataset, or any source that `import_dataset` accepts. None or "demo"
            selects the synthetic demo. A `Dataset` is returned unchanged.
        **options: The options of `import_dataset`. They apply only to a source that is not yet imported.

    Returns:
        The dataset. A source is imported into a temporary directory, which is deleted with the dataset.

    Raises:
        InputError: If `data` is unreadable or ambiguous, or an option is invalid.
    """
    if isinstance(data, Dataset):
        return data
    if data is None or (str(data) == DEMO_NAME and not Path(data).exists()):
        return generate_demo_dataset()
    path = Path(data)
    if store.is_stored_dataset(path):
        return store.read_dataset(path)
    dataset = _import_temporary_dataset(path, ReadOptions(**options))
    if dataset.skipped:
        log.warning(
            "Skipped %d of the clips; `gcnsearch inspect %s` lists the reasons.", len(dataset.skipped), path
        )
    return dataset


@contextmanager
def _create_directory_atomically(output_directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory, and rename it to `output_directory` if the block succeeds."""
    from filelock import FileLock, Timeout

    scratch_directory = output_directory.with_name(f".{output_directory.name}.partial")
    scratch_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(scratch_directory / "lock").acquire(blocking=False)
    except Timeout:
        hint = f"Choose another path for {format_option('out')}."
        raise InputError("is being written by another import", hint, output_directory) from None
    try:
        with lock:
            staging_directory = scratch_directory / "dataset"
            shutil.rmtree(staging_directory, ignore_errors=True)  # a killed import may have left one
            staging_directory.mkdir()
            yield staging_directory
            staging_directory.replace(output_directory)
    finally:
        shutil.rmtree(scratch_directory, ignore_errors=True)


def _import_temporary_dataset(source: Path, options: ReadOptions) -> Dataset:
    """Import `source` into a directory that is deleted when the dataset is garbage-collected."""
    recordings = read_source(source, options)
    directory = Path(tempfile.mkdtemp(prefix="gcnsearch-"))
    try:
        store.write_dataset(recordings, directory)
        dataset = replace(store.read_dataset(directory), source=source.resolve())
    except BaseException:
        shutil.rmtree(directory)
        raise
    weakref.finalize(dataset, shutil.rmtree, directory, ignore_errors=True)
    return dataset
