"""Training the model of a run directory: restoring its state, logging and checkpointing, and saving the model."""

import logging
import math

from safetensors.torch import load_file

from gcnsearch.data.activity import ActivityProfile
from gcnsearch.data.dataset import Dataset
from gcnsearch.data.splits import TrainingClips
from gcnsearch.evaluation.scoring import recalibrate_batch_norm
from gcnsearch.models.model import MODEL_FILE, TRAINED_ON_KEY, Model, Provenance, truncate_digest
from gcnsearch.runtime.budget import round_epochs
from gcnsearch.runtime.device import Runtime
from gcnsearch.space.loading import ARCHITECTURE_FILE, parse_space, resolve_architecture
from gcnsearch.storage.records import TrainingRecord
from gcnsearch.storage.run_directory import PLAN_FILE, STEPS_BETWEEN_CHECKPOINTS, RunDirectory
from gcnsearch.training.distributed import DistributedGroup
from gcnsearch.training.idle_threshold import fit_activity_profile, warn_about_missing_threshold
from gcnsearch.training.records import ProgressEvent
from gcnsearch.training.time_budget import MIN_REFIT_INTERVAL, TimeBudgetScheduler, warn_about_partial_epoch
from gcnsearch.training.timing import StepTimer
from gcnsearch.training.trainer import StepCallback, Trainer, create_trainer
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import write_text
from gcnsearch.utils.option_names import format_override

log = logging.getLogger(__name__)

INITIAL_WEIGHTS_FILE = "init.safetensors"


def read_last_progress(directory: RunDirectory) -> ProgressEvent | None:
    """Return the latest progress event of a training, or None if it has logged none."""
    events = directory.read_events("progress")
    return ProgressEvent.model_validate(events[-1]) if events else None


def train_model(
    directory: RunDirectory,
    dataset: Dataset,
    runtime: Runtime,
    distributed_group: DistributedGroup,
    start_time: float,
) -> None:
    """Train the run's architecture from its checkpoint, if any, and write its plan and its model file.

    Args:
        directory: A training's run directory, which the caller has locked.
        dataset: The dataset that the run records.
        runtime: The device and precision of this process.
        distributed_group: The processes that compute each step.
        start_time: The `time.monotonic` value at which the run's elapsed time is 0.

    Raises:
        InputError: If the loss becomes NaN or infinite.
    """
    record = directory.require_record(TrainingRecord)
    space = parse_space(record.files[ARCHITECTURE_FILE], directory.path / ARCHITECTURE_FILE)
    architecture = resolve_architecture(space)
    clips = TrainingClips.from_dataset(dataset)
    trainer = create_trainer(architecture, architecture.recipe, clips, record.seed, runtime)
    digests = frozenset(truncate_digest(clip.digest) for clip in clips.records)
    if record.transferred_parts:
        # A test clip that the initial model trained on is a leak too.
        digests |= _load_initial_weights(trainer.model, directory)
    if checkpoint := directory.load_checkpoint():
        trainer.load_state_dict(checkpoint)
    log.info(
        "Training on %s: %d clips, %s%g epochs, in %s",
        dataset.name,
        len(clips),
        "about " if record.budget_seconds else "",
        architecture.recipe.epochs,
        directory.path,
    )

    distributed_group.broadcast_trainer(trainer, directory.scratch)
    budget_scheduler = TimeBudgetScheduler(trainer, directory, start_time)
    _TrainingLoop(trainer, distributed_group, directory, budget_scheduler).run()
    write_text(directory.path / PLAN_FILE, architecture.with_recipe(**dict(trainer.model.recipe)).to_yaml())
    if record.budget_seconds:
        warn_about_partial_epoch(trainer)

    if budget_scheduler.fits_idle_threshold:
        activity_profile = fit_activity_profile(trainer, record.runtime.worker_count)
    else:
        warn_about_missing_threshold("the budget left no time to fit one")
        activity_profile = ActivityProfile.from_clips(clips)
    _save_model(trainer, Provenance(record.data, digests, activity_profile), directory)


def _load_initial_weights(model: Model, directory: RunDirectory) -> frozenset[int]:
    """Load the weights transferred from the initial model, and return the digests of its training clips."""
    weights = load_file(directory.path / INITIAL_WEIGHTS_FILE)
    digests = frozenset(weights.pop(TRAINED_ON_KEY).tolist())
    model.network.load_state_dict(weights, strict=False)
    return digests


def _save_model(trainer: Trainer, provenance: Provenance, directory: RunDirectory) -> None:
    model = trainer.model
    if model.recipe.refits:  # the model file records the epochs that ran, and the plan keeps the refits
        model.recipe = model.recipe.with_epochs(round_epochs(trainer.step / trainer.steps_per_epoch))
    recalibrate_batch_norm(model, trainer.select_calibration_clips())
    model.provenance = provenance
    model.save(directory.path / MODEL_FILE)


class _TrainingLoop:
    """Runs a trainer to the end of its schedule in chunks of steps. After each, it logs, refits and checkpoints."""

    def __init__(
        self,
        trainer: Trainer,
        distributed_group: DistributedGroup,
        directory: RunDirectory,
        budget_scheduler: TimeBudgetScheduler,
    ) -> None:
        self._trainer = trainer
        self._distributed_group = distributed_group
        self._directory = directory
        self._budget_scheduler = budget_scheduler
        self._budget_seconds = budget_scheduler.budget_seconds
        self._timer = StepTimer()

    def run(self) -> None:
        trainer = self._trainer
        last_progress = read_last_progress(self._directory)
        last_logged_step = last_progress.step if last_progress else 0
        # The progress bar counts seconds with a budget, and steps without one.
        total = self._budget_seconds or trainer.total_steps
        completed = (
            int(self._budget_scheduler.get_elapsed_seconds()) if self._budget_seconds else trainer.step
        )
        with progress.track("Training", total, completed) as advance:
            while trainer.step < trainer.total_steps:
                loss = self._train_chunk(advance)
                # A checkpoint may be older than the log. The steps in between replay their logged refits.
                if trainer.step > last_logged_step:
                    self._log_progress(loss)
                    self._budget_scheduler.refit_if_due()
                self._directory.save_checkpoint(trainer.state_dict)

    def _train_chunk(self, advance: StepCallback) -> float:
        """Train one chunk of steps, which ends with the epoch at the latest, and return its mean loss."""
        trainer = self._trainer
        epoch = trainer.step // trainer.steps_per_epoch + 1
        epoch_end_step = epoch * trainer.steps_per_epoch
        if self._budget_seconds:
            step_count = self._timer.count_steps_within(MIN_REFIT_INTERVAL * self._budget_seconds)
            loss, seconds = self._run_timed_steps(min(epoch_end_step, trainer.step + step_count))
            advance(seconds)
        else:
            end_step = min(epoch_end_step, trainer.step + STEPS_BETWEEN_CHECKPOINTS)
            loss = self._distributed_group.run(trainer, end_step, advance)
        if not math.isfinite(loss):
            raise InputError(
                f"loss is NaN or infinite in epoch {epoch}, so no model was saved",
                f"Lower the learning rate with {format_override('learning_rate')}, or check any custom module.",
                self._directory.path,
            )
        return loss

    def _run_timed_steps(self, end_step: int) -> tuple[float, float]:
        """Train up to `end_step`, and return the mean loss and the duration in seconds."""
        start_step = self._trainer.step
        start_seconds = self._budget_scheduler.get_elapsed_seconds()
        loss = self._distributed_group.run(self._trainer, end_step, lambda step_count: None)
        seconds = self._budget_scheduler.get_elapsed_seconds() - start_seconds
        self._timer.record_steps(self._trainer.step - start_step, seconds)
        return loss, seconds

    def _log_progress(self, loss: float) -> None:
        event = ProgressEvent(
            event="progress",
            step=self._trainer.step,
            epoch=self._trainer.step / self._trainer.steps_per_epoch,
            loss=loss,
            elapsed_seconds=self._budget_scheduler.get_elapsed_seconds(),
        )
        self._directory.append(event.to_json_data())
