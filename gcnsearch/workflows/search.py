"""Starting and resuming a search."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gcnsearch.data.dataset import Dataset
from gcnsearch.data.splits import TrainingClips
from gcnsearch.evaluation.symmetry import find_mirrored_class_pair
from gcnsearch.models.model import Signature
from gcnsearch.nn.slots import check_modules
from gcnsearch.runtime.budget import Budget
from gcnsearch.runtime.device import Runtime, import_lazy_modules
from gcnsearch.search.budget.allocator import read_time_limits
from gcnsearch.search.budget.planner import Planner
from gcnsearch.search.budget.profiler import Profiler
from gcnsearch.search.budget.validation import plan_extension, plan_new_search
from gcnsearch.search.constraints import Constraints, CostCache
from gcnsearch.search.context import SearchContext
from gcnsearch.search.control import Control
from gcnsearch.search.event_log import SPACE_FILE, EventLog, load_recorded_space
from gcnsearch.search.executors import InlineExecutor, Resources, open_executor
from gcnsearch.search.initial_points import locate_initial_point
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.partition import distribute_trials, get_trial_count, partition_decisions
from gcnsearch.search.reservation import exclude_rows, select_reserved_rows
from gcnsearch.search.results import SearchResult, write_results
from gcnsearch.search.runner import SearchRunner
from gcnsearch.search.stages.factory import create_stages
from gcnsearch.search.strategy import Strategy, create_strategy
from gcnsearch.search.summary import SearchSummary
from gcnsearch.space.loading import Overrides, load_space
from gcnsearch.space.parser import is_choice
from gcnsearch.space.space import Space
from gcnsearch.storage.records import BudgetPlan, SearchRecord
from gcnsearch.storage.run_directory import RESULT_FILE, RunDirectory, choose_output_path
from gcnsearch.training import distributed
from gcnsearch.utils import registry
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option
from gcnsearch.utils.yaml_file import Node
from gcnsearch.workflows.data_records import create_data_record
from gcnsearch.workflows.import_dataset import DataSource
from gcnsearch.workflows.lifecycle import Run, create_runtime_record
from gcnsearch.workflows.references import resolve_data_and_preset

log = logging.getLogger(__name__)


def run(
    space: StrPath = "nas_gcn.yaml",
    strategy: str = "ceim",
    *,
    data: DataSource | None = None,
    out: StrPath | None = None,
    seed: int = 0,
    preset: str | None = None,
    budget: str | float | None = None,
    trials: int | None = None,
    evaluator: str | None = None,
    limit: Mapping[str, str | float] | None = None,
    minimise: Sequence[str] | str = (),
    start_from: Sequence[str] | str = (),
    control: bool = False,
    overrides: Overrides | None = None,
    device: str | None = None,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
    gpus_per_trial: float | None = None,
) -> SearchResult:
    """Search a space for the best architecture. The search never sees the test split of `data`.

    Args:
        space: A space file, or the name of a bundled one.
        strategy: The name of a strategy plugin: `ceim`, `tpe`, `nsga2`, `evolution`, `random` or your own.
        data: A dataset, or a path that imports without options. By default, the synthetic demo.
        out: A new directory for the run. By default, a new one under results/runs.
        seed: Without `budget`, the same seed gives the same result.
        preset: `quick`, `standard` or `paper`. By default, `quick` for the demo and `standard` otherwise.
        budget: A wall time to which the search is fitted, such as `"10m"` or a number of seconds.
        trials: The total number of trials. With `budget`, only the epochs are then fitted.
        evaluator: `staged`, `shared` or `trained`. By default, the space's own.
        limit: The maximum of each cost, such as `{"flops": "50M", "latency": "5ms"}`.
        minimise: The costs to minimise besides the loss, which gives a Pareto front.
        start_from: Architectures to start from, as files or published names.
        control: Whether to run random search on the same plan, and compare both winners on reserved clips.
        overrides: Values that replace those of the space, by dotted key, such as `{"recipe.frames": 32}`.
        device: `cpu`, `cuda` or `cuda:N`. By default, CUDA when it is available.
        workers: The number of worker processes, spread over the GPUs or the cores.
        executor: Where trials run: `local`, `ray`, or `inline` for debugging.
        address: The address of a Ray cluster, or `auto`.
        gpus_per_trial: The GPUs of one trial on Ray. It may be a fraction.

    Returns:
        The finished search. Pass its `best` or its `run` to `retrain`.

    Raises:
        InputError: If an argument, the space or the data is invalid, or the budget is too small.
        WorkerError: If worker processes fail to start, or are repeatedly lost.
    """
    time_budget = None if budget is None else Budget(budget)
    resources = Resources(
        distributed.resolve_rank_zero_device(device), workers, executor, address, gpus_per_trial
    )
    dataset, preset = resolve_data_and_preset(data, preset, None)
    search_options = _create_search_overrides(
        evaluator=evaluator, limit=limit, minimise=_split_names(minimise), start_from=_split_names(start_from)
    )
    overrides = {**search_options, **(overrides or {})}
    search_space = load_space(space, preset, overrides)
    check_modules(search_space)

    started = _start_clock(time_budget)
    clips = TrainingClips.from_dataset(dataset)
    reserved_rows = select_reserved_rows(clips, search_space.search.validation_share, seed) if control else []
    search_clips = exclude_rows(clips, reserved_rows)
    if _should_disable_mirroring(search_space, search_clips):
        search_space = load_space(space, preset, {**overrides, "recipe.mirror": False})
    search_space = _locate_start_points(distribute_trials(search_space, trials), space)
    strategy_plugin = create_strategy(strategy, search_space, 0)
    path = choose_output_path(out, f"{search_space.name}-{strategy}")
    runtime = _choose_runtime(search_space, resources)
    if workers is None and executor == "local" and not control and _can_parallelize(strategy_plugin):
        workers = runtime.small_network_worker_count
    setup = _create_setup(search_space, search_clips, seed, resources, runtime, workers)
    constraints = Constraints(search_space, setup.costs)
    deadline = None
    budget_plan = None
    if time_budget:
        deadline, budget_plan = plan_new_search(
            setup.planner, constraints, time_budget, trials is not None, control
        )

    data_record = create_data_record(dataset, path)
    record = SearchRecord(
        kind="search",
        space_name=search_space.name,
        strategy=strategy,
        preset=preset,
        seed=seed,
        deadline=deadline,
        budget_plan=budget_plan,
        has_fixed_trial_count=trials is not None,
        has_control=bool(control),
        data=data_record.replace(reserved_rows=reserved_rows) if control else data_record,
        runtime=create_runtime_record(runtime, setup.planner.worker_count),
        files={SPACE_FILE: search_space.to_data()},
    )
    return _SearchRun(RunDirectory.create(path, record), clips, setup, started).complete()


def resume_search(
    directory: RunDirectory,
    dataset: Dataset,
    resources: Resources,
    trials: int | None,
    budget: str | float | None,
) -> SearchResult:
    """Finish a search, after extending it to `trials` in total or by `budget`. See `resume`."""
    record = directory.require_record(SearchRecord)
    space = load_recorded_space(directory)
    check_modules(space)
    if trials is not None and budget is not None:
        raise InputError(
            "a search is extended by a number of trials or by a time",
            f"Give either {format_option('trials')} or {format_option('budget')}.",
        )
    planned_count = sum(get_trial_count(space, stage_name) for stage_name in partition_decisions(space))
    if trials is not None and trials < planned_count and record.deadline is None:
        problem = f"trials must be >= the planned trial count ({planned_count}), got {trials}"
        raise InputError(problem, "Omit it to finish the search as planned.", format_option("trials"))

    time_budget = None if budget is None else Budget(budget)
    started = _start_clock(time_budget)
    clips = TrainingClips.from_dataset(dataset)
    search_clips = exclude_rows(clips, record.data.reserved_rows or ())
    workers = resources.workers or record.runtime.worker_count
    setup = _create_setup(
        space, search_clips, record.seed, resources, _choose_runtime(space, resources), workers
    )
    time_extension = None
    if time_budget:
        constraints = Constraints(space, setup.costs)
        time_extension = plan_extension(setup.planner, constraints, time_budget, EventLog(directory, started))
    return _SearchRun(directory, clips, setup, started, trials, time_extension).complete()


@dataclass(frozen=True)
class _Setup:
    """The part of a `SearchContext` that needs no process, and exists before the run directory does."""

    resources: Resources
    runtime: Runtime
    worker_context: WorkerContext
    costs: CostCache
    planner: Planner


class _SearchRun(Run[SearchResult]):
    """`clips` is the whole training split. `time_extension` is a result of `plan_extension`."""

    def __init__(
        self,
        directory: RunDirectory,
        clips: TrainingClips,
        setup: _Setup,
        started: float,
        total_trial_count: int | None = None,
        time_extension: tuple[float, BudgetPlan] | None = None,
    ) -> None:
        super().__init__(directory)
        self._clips = clips
        self._setup = setup
        self._started = started
        self._total_trial_count = total_trial_count
        self._time_extension = time_extension

    def prepare(self) -> None:
        self._event_log = EventLog(self.directory, self._started)
        if self._time_extension:
            self._event_log.extend_by_seconds(*self._time_extension)
        elif self._total_trial_count is not None:
            self._event_log.extend_to_trial_count(self._total_trial_count)
        else:
            return
        (self.directory.path / RESULT_FILE).unlink(missing_ok=True)

    def execute(self) -> SearchSummary:
        event_log = self._event_log
        record = self.directory.require_record(SearchRecord)
        space = load_recorded_space(self.directory)
        log.info(
            "Searching %s on %s with %s, in %s",
            space.name,
            record.data.name,
            record.strategy,
            self.directory.path,
        )
        with self._open_context(space) as context:
            stages = create_stages(space, context, event_log, read_time_limits(event_log))
            state = SearchRunner(stages).run(space)
            summary = write_results(state, context, event_log)
            control = Control(state, context, event_log).run(self._clips) if record.has_control else None
            return summary.replace(control=control, total_seconds=round(event_log.get_elapsed_seconds(), 1))

    def load_result(self, stored: dict[str, Any]) -> SearchResult:
        return SearchResult(self.directory.path, stored)

    @contextmanager
    def _open_context(self, space: Space) -> Iterator[SearchContext]:
        setup = self._setup
        resources = setup.resources
        placements = setup.runtime.assign_workers(
            resources.workers or self.directory.record.runtime.worker_count
        )
        replica_count = 1
        if "shared" in partition_decisions(space):
            replica_count = space.search.replicas or len({placement.device for placement in placements})
        with (
            distributed.open_distributed_group(
                setup.runtime.assign_workers(replica_count)
            ) as distributed_group,
            open_executor(
                resources, placements, setup.worker_context, self.directory.scratch, space.search.timeout
            ) as executor,
        ):
            setup.planner.worker_count = executor.workers  # a Ray cluster may have more than this machine
            has_one_local_worker = resources.executor == "local" and executor.workers == 1
            yield SearchContext(
                worker_context=setup.worker_context,
                costs=setup.costs,
                planner=setup.planner,
                executor=executor,
                supernet_executor=InlineExecutor(setup.worker_context) if has_one_local_worker else executor,
                distributed_group=distributed_group,
            )


def _create_search_overrides(**options: Any) -> dict[str, Node]:
    """Return the non-empty `options` as overrides under `search.`, located at their argument for error messages."""
    return {
        f"search.{name}": Node.wrap(value, format_option(name)) for name, value in options.items() if value
    }


def _split_names(value: Sequence[str] | str) -> list[str]:
    items = [value] if isinstance(value, str) else value
    return [name.strip() for item in items for name in item.split(",")]


def _start_clock(budget: Budget | None) -> float:
    """Return the time from which a run counts. Call it when the data is ready."""
    return budget.start_clock(import_lazy_modules) if budget else time.monotonic()


def _should_disable_mirroring(space: Space, clips: TrainingClips) -> bool:
    """Return whether the space could choose to mirror clips although that would merge two classes.

    Among many classes, the validation loss might not show that two have merged.
    """
    mirror = space.document.find_nearest(["recipe"]).value.get("mirror")
    if not (mirror and is_choice(mirror)):
        return False
    class_pair = find_mirrored_class_pair(clips)
    if class_pair:
        log.info("'%s' and '%s' look like mirror images, so no clip will be mirrored.", *class_pair)
    return bool(class_pair)


def _locate_start_points(space: Space, space_reference: StrPath) -> Space:
    settings = space.search
    start_points = {
        name: settings.start_points.get(name)
        or locate_initial_point(name, space, load_space(space_reference, "paper"))
        for name in settings.start_from
    }
    return space.with_search(start_points=start_points)


def _can_parallelize(strategy: Strategy) -> bool:
    """Return whether several workers would speed up the search without changing its result.

    Only a strategy that proposes whole populations is independent of the order in which trials finish.
    """
    has_trained_stage = "trained" in partition_decisions(strategy.space)
    return strategy.steers_training and has_trained_stage and not registry.list_local_plugins()


def _choose_runtime(space: Space, resources: Resources) -> Runtime:
    return Runtime.choose(resources.device, space.resolve({}).resolve_recipe(space.preset).precision)


def _create_setup(
    space: Space, clips: TrainingClips, seed: int, resources: Resources, runtime: Runtime, workers: int | None
) -> _Setup:
    worker_context = WorkerContext(clips, space.search.validation_share, seed, str(runtime.device))
    costs = CostCache(
        Signature.from_clips(worker_context.get_folds().train), space.preset, worker_context.device
    )
    placements = runtime.assign_workers(workers)
    profiler = Profiler(worker_context, space.preset, placements[0].threads)
    startup_seconds = resources.estimate_startup_seconds(len(placements))
    planner = Planner(worker_context, space.preset, profiler, len(placements), startup_seconds)
    return _Setup(resources, runtime, worker_context, costs, planner)
