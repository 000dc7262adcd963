"""Fitting a training's schedule to a time budget, and refitting it when the machine's speed changes."""

import logging
import time
from collections.abc import Callable

from gcnsearch.data.dataset import Dataset
from gcnsearch.runtime.budget import TOLERANCE_SECONDS, Budget, compute_closing_margin, round_epochs
from gcnsearch.storage.records import SchedulerSettings, TrainingRecord
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.training.idle_threshold import count_calibration_run_steps, count_threshold_clips
from gcnsearch.training.records import RefitEvent
from gcnsearch.training.timing import Speed, measure_speed
from gcnsearch.training.trainer import Trainer, count_calibration_clips
from gcnsearch.utils.option_names import format_option

log = logging.getLogger(__name__)

MAX_STEPS = 200_000
MIN_REFIT_INTERVAL = 0.02  # the minimum time between two refits, as a fraction of the budget
_MIN_TRAINING_RATIO = 0.25  # the minimum training time, relative to the time for calibrating and scoring
_MAX_THRESHOLD_FRACTION = 0.2  # of the budget, for scoring the idle threshold's candidates
_MIN_PLANNED_STEPS = 3  # so that the first step is followed by a refit, which may also end the training
_SHORT_BUDGET_SECONDS = 10
_IDLE_CPU_FLOPS_PER_SECOND = 30e9  # one server core on the published models, in float32
_MAX_SLOWDOWN = 5  # of a busy machine, relative to that rate


def fit_schedule(
    probe: Trainer, dataset: Dataset, speedup: float, budget: Budget, clip_flops: int
) -> tuple[float, SchedulerSettings]:
    """Return the initial epoch count for `budget`, and the settings for refitting it.

    Args:
        probe: A temporary trainer, which is timed for a few steps.
        dataset: The dataset, whose test clips are scored within the budget.
        speedup: The throughput of the real training relative to `probe`.
        budget: The time budget, with its clock started.
        clip_flops: The FLOPs of one clip's forward pass.

    Raises:
        InputError: If the budget does not cover scoring the model and a minimal training.
    """
    speed = measure_speed(probe, min(3, 0.02 * budget.seconds), may_extrapolate=True)
    test_count = len(dataset.get_indices("test"))
    min_epochs = max(
        1 / speed.steps_per_epoch,
        _MIN_TRAINING_RATIO * speed.estimate_seconds(0, test_count) / speed.epoch_seconds,
    )
    # A training step costs three forward passes, and calibrating after it costs a fourth.
    min_flops = clip_flops * (4 * len(probe.clips) / speed.steps_per_epoch + test_count)
    _require_minimal_training(budget, speed.estimate_seconds(min_epochs, test_count), min_flops)

    threshold_count = count_threshold_clips(len(probe.clips))
    fits_threshold = threshold_count * speed.forward_seconds <= _MAX_THRESHOLD_FRACTION * budget.seconds
    scored_count = test_count + (threshold_count if fits_threshold else 0)
    remaining_seconds = budget.seconds - compute_closing_margin(budget.seconds) - budget.get_elapsed_seconds()
    epochs = speed.fit_epochs(remaining_seconds, scored_count) * speedup
    if fits_threshold:
        epochs -= count_calibration_run_steps(epochs * speed.steps_per_epoch) / speed.steps_per_epoch
    # Round to whole steps, because a fractional step costs as much as a whole one.
    step_count = round(max(epochs, min_epochs) * speed.steps_per_epoch)
    step_count = min(MAX_STEPS, max(_MIN_PLANNED_STEPS, step_count))
    scheduler_settings = SchedulerSettings(
        fits_idle_threshold=fits_threshold,
        min_steps=max(1, round(min_epochs * speed.steps_per_epoch)),
        closing_steps=_count_closing_steps(speed, step_count, scored_count, fits_threshold) * speedup,
    )
    return round_epochs(step_count / speed.steps_per_epoch), scheduler_settings


def _require_minimal_training(budget: Budget, seconds: float, flops: float) -> None:
    """Raise InputError if the shortest training, which costs `seconds` and `flops`, would overrun `budget`.

    A budget of a few seconds that suffices on an idle CPU only causes a warning, so that a short command does
    not fail under a transient load.
    """
    idle_seconds = flops / _IDLE_CPU_FLOPS_PER_SECOND
    total_seconds = budget.get_elapsed_seconds() + seconds
    suffices_when_idle = idle_seconds <= budget.seconds <= _SHORT_BUDGET_SECONDS
    if (
        suffices_when_idle
        and budget.seconds + TOLERANCE_SECONDS < total_seconds <= _MAX_SLOWDOWN * idle_seconds
    ):
        log.warning("This machine is slow or busy: the shortest training may take %.0f s.", total_seconds)
    else:
        budget.require_seconds(seconds, TOLERANCE_SECONDS, "this training")


def _count_closing_steps(speed: Speed, step_count: int, scored_count: int, fits_threshold: bool) -> float:
    """Return the duration of the work after the last step, in steps, so that it scales with the machine's speed."""
    forward_count = scored_count + count_calibration_clips(speed.clips, step_count / speed.steps_per_epoch)
    threshold_steps = count_calibration_run_steps(step_count) if fits_threshold else 0
    return forward_count * speed.forward_seconds / speed.step_seconds + threshold_steps


def warn_about_partial_epoch(trainer: Trainer) -> None:
    if trainer.step < trainer.steps_per_epoch:
        log.warning(
            "The budget allowed %d of the %d steps of one epoch, so the model has not seen every clip. "
            "Give a larger %s for a useful model.",
            trainer.step,
            trainer.steps_per_epoch,
            format_option("budget"),
        )


class TimeBudgetScheduler:
    """Refits a trainer's total step count to the remaining budget and the speed since the previous refit.

    Each refit is logged. The constructor applies the logged ones, so a resumed training repeats them.

    Args:
        trainer: The trainer whose schedule is refitted.
        directory: The training's run directory. If its record has no budget, no refit is ever due.
        start_time: The value of `clock` at which the run's elapsed time is 0.
        clock: Returns a monotonic time in seconds. By default, `time.monotonic`.
    """

    def __init__(
        self,
        trainer: Trainer,
        directory: RunDirectory,
        start_time: float,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self._trainer = trainer
        self._directory = directory
        self._start_time = start_time
        self._clock = clock or time.monotonic
        record = directory.require_record(TrainingRecord)
        self.budget_seconds = record.budget_seconds
        # Release 0.1.0 recorded no settings. The work after its last step takes about one epoch.
        self._settings = record.scheduler_settings or SchedulerSettings(
            fits_idle_threshold=True, min_steps=1, closing_steps=trainer.steps_per_epoch
        )
        self.fits_idle_threshold = self._settings.fits_idle_threshold
        logged_refits = [RefitEvent.model_validate(event).refit for event in directory.read_events("refit")]
        trainer.set_refits([*trainer.model.recipe.refits, *logged_refits])
        self._start_interval(self.get_elapsed_seconds())

    def get_elapsed_seconds(self) -> float:
        return self._clock() - self._start_time

    def refit_if_due(self) -> None:
        """Refit once a quarter of the remaining time or a third of the remaining steps has passed."""
        trainer = self._trainer
        budget_seconds = self.budget_seconds
        if budget_seconds is None or trainer.step >= trainer.total_steps:
            return
        elapsed_seconds = self.get_elapsed_seconds()
        if self._interval_includes_pretraining:  # pretraining steps do not predict the speed of regular steps
            self._start_interval(elapsed_seconds)
            return

        interval_seconds = elapsed_seconds - self._interval_start_seconds
        interval_steps = trainer.step - self._interval_start_step
        is_due_by_time = interval_seconds >= (budget_seconds - self._interval_start_seconds) / 4
        # A schedule that is far too short would end before a refit is due by time.
        is_due_by_steps = interval_steps >= (trainer.total_steps - self._interval_start_step) / 3
        if not (is_due_by_time or is_due_by_steps) or interval_seconds < MIN_REFIT_INTERVAL * budget_seconds:
            return

        remaining_seconds = budget_seconds - compute_closing_margin(budget_seconds) - elapsed_seconds
        remaining_steps = remaining_seconds * interval_steps / interval_seconds - self._settings.closing_steps
        total_steps = max(self._settings.min_steps, trainer.step + max(0, round(remaining_steps)))
        refit = (trainer.step, min(MAX_STEPS, total_steps))
        self._directory.append(RefitEvent(event="refit", refit=refit).to_json_data())
        trainer.set_refits([*trainer.model.recipe.refits, refit])
        self._start_interval(elapsed_seconds)

    def _start_interval(self, elapsed_seconds: float) -> None:
        """Start the interval over which the next refit measures the speed."""
        self._interval_start_step = self._trainer.step
        self._interval_start_seconds = elapsed_seconds
        self._interval_includes_pretraining = self._trainer.is_pretraining
