"""Resuming a run of any kind."""

from dataclasses import replace

from gcnsearch.search.executors import Resources
from gcnsearch.search.results import SearchResult
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.training import distributed
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.workflows.compare import ComparisonResult, ComparisonRun
from gcnsearch.workflows.data_records import open_recorded_data, require_same_data
from gcnsearch.workflows.import_dataset import DataSource, open_dataset
from gcnsearch.workflows.retrain import TrainingResult, resume_training
from gcnsearch.workflows.search import resume_search


def resume(
    run: StrPath,
    *,
    trials: int | None = None,
    budget: str | float | None = None,
    data: DataSource | None = None,
    device: str | None = None,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
    gpus_per_trial: float | None = None,
) -> SearchResult | TrainingResult | ComparisonResult:
    """Finish an interrupted search, training or comparison, or extend a search.

    Args:
        run: The run directory.
        trials: Extend a search to this total number of trials.
        budget: Extend a search by this wall time, such as `"10m"` or a number of seconds.
        data: The run's dataset, if it has moved. Its content must be unchanged.
        device: `cpu`, `cuda` or `cuda:N`. By default, CUDA when it is available.
        workers: The number of worker processes. By default, the run's own.
        executor: Where trials run: `local`, `ray` or `inline`.
        address: The address of a Ray cluster, or `auto`.
        gpus_per_trial: The GPUs of one trial on Ray. It may be a fraction.

    Returns:
        What `run`, `retrain` or `compare` returns, according to the kind of run.

    Raises:
        InputError: If the run's settings or data have changed, another process holds the run, or the
            extension is invalid.
    """
    resources = Resources(
        distributed.resolve_rank_zero_device(device), workers, executor, address, gpus_per_trial
    )
    directory = RunDirectory(run)
    record = directory.record
    if data is None:
        dataset = open_recorded_data(record.data, directory.path)
    else:
        dataset = require_same_data(open_dataset(data), record.data)
    if record.data.read_settings is None:  # release 0.1.0 sized a run's weights for the most crowded clip
        dataset = replace(dataset, keeps_all_people=True)
    if record.kind == "search":
        return resume_search(directory, dataset, resources, trials, budget)
    if trials is not None or budget is not None:
        raise InputError(
            f"only a search can be extended, and this is a {record.kind}",
            "A training's schedule is fixed when it starts.",
            run,
        )
    if record.kind == "comparison":
        return ComparisonRun(directory, dataset, resources).complete()
    return resume_training(directory, dataset, resources.device, workers)
