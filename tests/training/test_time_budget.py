"""`Budget` and `TimeBudgetScheduler`, on a fake clock."""

from pathlib import Path

import pytest

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data.splits import TrainingClips
from gcnsearch.runtime.budget import Budget
from gcnsearch.runtime.device import Runtime
from gcnsearch.storage.records import SchedulerSettings, TrainingRecord
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.training.time_budget import TimeBudgetScheduler
from gcnsearch.training.trainer import create_trainer
from gcnsearch.workflows.data_records import create_data_record
from gcnsearch.workflows.lifecycle import create_runtime_record

from support import create_small_dataset, write_space


class FakeClock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    return FakeClock()


@pytest.mark.parametrize(("duration", "expected"), [("90s", 90), ("1h 30min", 5400), (2.5, 2.5)])
def test_budget_parses_duration(duration, expected):
    assert Budget(duration).seconds == expected


@pytest.mark.parametrize("duration", ["10", "0s", "soon", -1])
def test_budget_rejects_invalid_duration(duration):
    with pytest.raises(InputError, match=f"budget must be a positive duration, got {duration!r}"):
        Budget(duration)


@pytest.mark.parametrize(("seconds", "expected"), [(4, 0), (13, 2), (100, 6)])
def test_budget_counts_import_time_up_to_a_limit(clock, seconds, expected):
    budget = Budget(seconds, clock)
    clock.advance(500)  # the time before `start_clock` never counts
    budget.start_clock(lambda: clock.advance(6))
    assert budget.get_elapsed_seconds() == expected


def test_budget_refuses_work_beyond_the_allowed_overrun_and_suggests_a_sufficient_one(clock):
    budget = Budget("20s", clock)
    clock.advance(8)
    budget.require_seconds(15, 3, "this work")
    with pytest.raises(
        InputError, match=r"at least 30s for this work on this machine, got 20s\n.*budget='30s'"
    ):
        budget.require_seconds(16, 3, "this work")

    suggested_budget = Budget("30s", clock)
    clock.advance(8)
    suggested_budget.require_seconds(16, 3, "this work")


def create_run_directory(budget_seconds):
    path = Path("run")
    record = TrainingRecord(
        kind="training",
        preset="standard",
        seed=0,
        data=create_data_record(create_small_dataset(), path),
        runtime=create_runtime_record(Runtime.choose("cpu"), 1),
        files={},
        transferred_parts=None,
        budget_seconds=budget_seconds,
        scheduler_settings=SchedulerSettings(fits_idle_threshold=True, min_steps=20, closing_steps=4),
    )
    return RunDirectory.create(path, record)


def create_scheduled_trainer(directory, clock):
    """Return a trainer of 90 steps, and its scheduler."""
    architecture = gcnsearch.load_architecture(write_space(Path()))
    recipe = architecture.resolve_recipe("standard").with_epochs(30)
    clips = TrainingClips.from_dataset(create_small_dataset())
    trainer = create_trainer(architecture, recipe, clips, 0, Runtime.choose("cpu"))
    return trainer, TimeBudgetScheduler(trainer, directory, clock(), clock)


# A budget of 100 s has a closing margin of 3 s, and the work after the last step takes 4 steps.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("step_count", "seconds", "expected_total_steps"),
    [
        pytest.param(10, 25, 10 + 29 - 4, id="slower than planned"),  # 72 s at 0.4 steps/s
        pytest.param(30, 10, 30 + 261 - 4, id="faster than planned"),  # 87 s at 3 steps/s
        pytest.param(25, 99, 25, id="no time left"),
        pytest.param(2, 99, 20, id="fewer than min_steps"),
    ],
)
def test_scheduler_refits_total_steps_to_measured_speed(clock, step_count, seconds, expected_total_steps):
    directory = create_run_directory(100)
    trainer, scheduler = create_scheduled_trainer(directory, clock)
    trainer.step = step_count
    clock.advance(seconds)
    scheduler.refit_if_due()
    assert trainer.total_steps == expected_total_steps
    assert directory.read_events("refit") == [{"event": "refit", "refit": [step_count, expected_total_steps]}]

    resumed_trainer, _ = create_scheduled_trainer(directory, clock)
    assert resumed_trainer.total_steps == expected_total_steps


@pytest.mark.parametrize(
    ("budget_seconds", "step_count", "seconds"),
    [
        pytest.param(100, 29, 24, id="too few steps and seconds"),
        pytest.param(100, 60, 1, id="within the minimum interval"),
        pytest.param(100, 90, 50, id="schedule finished"),
        pytest.param(None, 60, 50, id="no budget"),
    ],
)
def test_scheduler_does_not_refit_unless_due(clock, budget_seconds, step_count, seconds):
    directory = create_run_directory(budget_seconds)
    trainer, scheduler = create_scheduled_trainer(directory, clock)
    trainer.step = step_count
    clock.advance(seconds)
    scheduler.refit_if_due()
    assert trainer.total_steps == 90
    assert not directory.read_events("refit")
