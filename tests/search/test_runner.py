"""The stages and the budget allocator, on a fake executor and a fake clock. No network is trained."""

import math
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data.splits import TrainingClips
from gcnsearch.search.budget.allocator import BudgetAllocator, TimeLimits
from gcnsearch.search.context import SearchContext
from gcnsearch.search.event_log import SPACE_FILE, EventLog
from gcnsearch.search.executors import Executor
from gcnsearch.search.jobs import WorkerContext
from gcnsearch.search.runner import SearchRunner
from gcnsearch.search.stages.factory import create_stages
from gcnsearch.search.trial import TrialResult
from gcnsearch.storage.records import BudgetPlan, DataRecord, RuntimeRecord, SearchRecord
from gcnsearch.storage.run_directory import RunDirectory

from support import create_small_dataset

NO_TIME_LIMITS = TimeLimits(BudgetPlan(), None, math.inf)
JOB_SECONDS = 10
BEST_WIDTH = 16


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


def get_width(architecture):
    return architecture.layers[0].width


def score_by_width(job):
    return TrialResult(loss=abs(get_width(job.architecture) - BEST_WIDTH), accuracy=0.5, seconds=JOB_SECONDS)


class FakeExecutor(Executor):
    """Finishes the newest job first, so that results arrive out of order with several workers."""

    def __init__(self, clock, score_job=score_by_width, workers=1):
        self.workers = workers
        self.finished_jobs = []
        self._clock = clock
        self._score_job = score_job
        self._running_jobs = []

    @property
    def has_capacity(self):
        return len(self._running_jobs) < self.workers

    def submit(self, job):
        self._running_jobs.append(job)

    def collect(self):
        job = self._running_jobs.pop()
        self._clock.now += JOB_SECONDS
        self.finished_jobs.append(job)
        return job, [self._score_job(job)]


class FakePlanner:
    def fit_trial_epochs(self, space, architecture, seconds, has_fixed_trial_count):
        return 7


@pytest.fixture
def clock():
    return FakeClock()


def create_run(strategy="random", max_width=32, **settings):
    """Return a run directory and its space, whose only decision is a width."""
    Path("widths.yaml").write_text(
        "block: {basis: directed, graphs: [learned], spatial: graph_conv, temporal: temporal_conv}\n"
        f"layers: [{{width: {{range: [8, {max_width}], step: 8}}}}]\n"
    )
    settings = {"trained_trials": 24, "trained_population": 4, "finalists": 0} | settings
    space = gcnsearch.load_space("widths.yaml", overrides=settings)
    record = SearchRecord(
        kind="search",
        space_name=space.name,
        strategy=strategy,
        preset=space.preset,
        seed=0,
        deadline=None,
        has_fixed_trial_count=False,
        has_control=False,
        data=DataRecord(name="data", synthetic=False, paths=[], identity={}),
        runtime=RuntimeRecord(device="cpu", precision="float32", thread_count=1, worker_count=1),
        files={SPACE_FILE: space.to_data()},
    )
    return RunDirectory.create(Path("run"), record), space


def run_stages(directory, space, executor, clock, time_limits=NO_TIME_LIMITS):
    context = SearchContext(
        worker_context=WorkerContext(TrainingClips.from_dataset(create_small_dataset()), 0.25, 0, "cpu"),
        costs=lambda architecture, cost: get_width(architecture),
        planner=FakePlanner(),
        executor=executor,
        supernet_executor=executor,
        distributed_group=None,
    )
    stages = create_stages(space, context, EventLog(directory, clock=clock), time_limits)
    return SearchRunner(stages).run(space)


def get_winner_width(state):
    return get_width(state.resolve_architecture(state.winner.point))


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("strategy", ["random", "ceim"])
def test_runner_selects_lowest_loss_and_scores_each_architecture_once(clock, strategy, workers):
    executor = FakeExecutor(clock, workers=workers)
    state = run_stages(*create_run(strategy), executor, clock)
    widths = [get_width(job.architecture) for job in executor.finished_jobs]
    assert get_winner_width(state) == BEST_WIDTH
    assert len(widths) == len(set(widths))
    assert sorted(trial.number for trial in state.stage_results[0].trials) == list(range(24))
    with pytest.raises(FrozenInstanceError):
        state.winner = None


def test_resumed_runner_submits_no_logged_job(clock):
    directory, space = create_run(finalists=2)
    first = run_stages(directory, space, FakeExecutor(clock, workers=3), clock)
    executor = FakeExecutor(clock)
    resumed = run_stages(directory, space, executor, clock)
    assert executor.finished_jobs == []
    assert (resumed.winner.name, resumed.winner.results.losses) == (first.winner.name, [0, 0])


@pytest.mark.parametrize(("loss_advantages", "expected_width"), [((0.3, -0.2), 8), ((0.3, 0.29), BEST_WIDTH)])
def test_smaller_finalist_wins_only_within_one_standard_error(clock, loss_advantages, expected_width):
    def score_job(job):
        if job.is_trial:
            return score_by_width(job)
        advantage = loss_advantages[job.fold_index - 1] if get_width(job.architecture) == BEST_WIDTH else 0
        return TrialResult(loss=1 - advantage, accuracy=0.5)

    state = run_stages(*create_run(max_width=16, finalists=2), FakeExecutor(clock, score_job), clock)
    assert state.winner_fold_indices == (1, 2)
    assert get_winner_width(state) == expected_width


def test_best_trial_wins_if_every_finalist_fails(clock):
    def score_job(job):
        return score_by_width(job) if job.is_trial else TrialResult(failure="out of memory")

    state = run_stages(*create_run(finalists=2), FakeExecutor(clock, score_job), clock)
    assert state.finalists == ()
    assert get_winner_width(state) == BEST_WIDTH


def test_cancelled_repeat_is_dropped_for_every_finalist(clock):
    def score_job(job):
        is_cancelled = job.fold_index == 2 and get_width(job.architecture) != BEST_WIDTH
        return TrialResult(failure="cancelled", cancelled=True) if is_cancelled else score_by_width(job)

    state = run_stages(*create_run(finalists=2), FakeExecutor(clock, score_job), clock)
    assert [len(finalist.results.repeats) for finalist in state.finalists] == [1, 1]
    assert state.truncations == ("the finalists completed 1 of 2 repeats",)


def test_runner_stops_after_eight_initial_failures(clock):
    directory, space = create_run()
    with pytest.raises(InputError, match="the first 8 trials all failed: broken"):
        run_stages(directory, space, FakeExecutor(clock, lambda job: TrialResult(failure="broken")), clock)
    assert len(directory.read_events("trial")) == 8


def test_deadline_sets_trial_count_and_fitted_epochs(clock):
    executor = FakeExecutor(clock)
    state = run_stages(*create_run(max_width=4096), executor, clock, TimeLimits(BudgetPlan(), 55, math.inf))
    assert clock.now == 5 * JOB_SECONDS
    assert state.space.search.trained_trials == 5
    assert {job.recipe.epochs for job in executor.finished_jobs} == {7}


def create_allocator(clock, plan):
    event_log = EventLog(create_run()[0], clock=clock)
    return BudgetAllocator(event_log, TimeLimits(plan, 100, 105), ["trained", "shared", "finalists"])


def test_allocator_gives_unused_time_to_later_stages(clock):
    allocator = create_allocator(clock, BudgetPlan())
    assert allocator.allocate("trained") == pytest.approx(45)
    clock.now = 12
    assert allocator.allocate("shared") == pytest.approx(88 * 20 / 55)
    clock.now = 50
    assert allocator.allocate("finalists") == pytest.approx(50)


def test_allocator_reserves_minimums_of_pending_stages(clock):
    allocator = create_allocator(clock, BudgetPlan(shared=30, finalists=40, margin=2))
    assert allocator.allocate("trained") == pytest.approx(100 - 2 - 30 - 40)
    assert allocator.get_cutoff() == 105 - 30 - 40


def test_damaged_event_is_reported_with_its_key():
    directory, _ = create_run()
    directory.append({"event": "plan", "value": 1, "elapsed": 0})
    with pytest.raises(InputError, match=r"log is damaged \(plan event, name: Field required"):
        EventLog(directory)
