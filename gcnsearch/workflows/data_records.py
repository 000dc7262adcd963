"""Recording the dataset of a run or a model, and opening that dataset again."""

import os
from pathlib import Path

from gcnsearch.data.dataset import Dataset
from gcnsearch.data.demo import generate_demo_dataset
from gcnsearch.storage.records import DataRecord
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option
from gcnsearch.workflows.import_dataset import open_dataset


def create_data_record(dataset: Dataset, directory: Path) -> DataRecord:
    """Record a relative and an absolute path, so that `directory` can move with the dataset or without it."""
    source = dataset.source
    return DataRecord(
        name=dataset.name,
        synthetic=dataset.synthetic,
        paths=[] if source is None else [os.path.relpath(source, directory.resolve()), str(source)],
        identity=dataset.identity,
        read_settings=dataset.read_settings.model_dump(),
    )


def open_recorded_data(record: DataRecord | None, directory: Path) -> Dataset:
    """Open the dataset that the run or model in `directory` records.

    Raises:
        InputError: If the dataset is missing or has changed.
    """
    hint = f"Name the data with {format_option('data')}."
    if record is None:
        raise InputError("records no data", hint, directory)
    if record.synthetic:
        return require_same_data(generate_demo_dataset(), record)
    paths = {(directory / path).resolve() for path in record.paths}
    datasets = [open_dataset(path) for path in paths if path.exists()]
    if not datasets:
        problem = f"is no longer at {record.paths[-1]}" if record.paths else "was never stored"
        raise InputError(f"its data, {record.name}, {problem}", hint, directory)
    return require_same_data(max(datasets, key=lambda dataset: dataset.identity == record.identity), record)


def require_same_data(dataset: Dataset, record: DataRecord) -> Dataset:
    """Return `dataset`, or raise `InputError` naming the first part of it that differs from `record`."""
    for part, digest in dataset.identity.items():
        if record.identity.get(part) != digest:
            raise InputError(
                f"the data has changed since it was recorded, in its {part}",
                f"Restore it, or name the data to use with {format_option('data')}.",
                dataset.source or dataset.name,
            )
    return dataset
