"""Resolving the architectures, the data and the preset that the arguments of a workflow refer to."""

from collections.abc import Sequence
from pathlib import Path

from gcnsearch.data.dataset import Dataset
from gcnsearch.models.model import load_model
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.preprocessing import PreprocessingConfig
from gcnsearch.space.settings import Recipe
from gcnsearch.storage.run_directory import RunDirectory, find_enclosing_run
from gcnsearch.utils.files import StrPath, is_model_path
from gcnsearch.workflows.data_records import open_recorded_data
from gcnsearch.workflows.import_dataset import DataSource, open_dataset


def open_references(
    references: Sequence[Architecture | StrPath], data: DataSource | None
) -> tuple[list[Architecture | StrPath], DataSource | None, RunDirectory | None]:
    """Replace each model file among `references` by its architecture and preprocessing.

    Returns:
        The references; `data`, or the first model's recorded data if there is neither `data` nor a run; and
        the first run that contains one of the references.
    """
    resolved = list(references)
    paths = {
        index: reference
        for index, reference in enumerate(references)
        if not isinstance(reference, Architecture)
    }
    run = next(filter(None, map(find_enclosing_run, paths.values())), None)
    for index, path in paths.items():
        if not is_model_path(Path(path)):
            continue
        model = load_model(path)
        if data is None and run is None:
            data = open_recorded_data(model.provenance.data, Path(path).parent)
        preprocessing = {key: getattr(model.recipe, key) for key in PreprocessingConfig.model_fields}
        resolved[index] = model.network.architecture.model_copy(update={"recipe": Recipe(**preprocessing)})
    return resolved, data, run


def resolve_data_and_preset(
    data: DataSource | None, preset: str | None, run: RunDirectory | None
) -> tuple[Dataset, str]:
    """Open `data` and choose the preset. Each defaults to that of `run`, or else to the demo and its preset."""
    if run and data is None:
        return open_recorded_data(run.record.data, run.path), preset or run.record.preset
    dataset = open_dataset(data)
    if run and dataset.identity == run.record.data.identity:
        return dataset, preset or run.record.preset
    return dataset, preset or ("quick" if dataset.synthetic else "standard")
