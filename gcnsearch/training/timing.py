"""Measuring how fast a network trains and scores, and converting between seconds and epochs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from gcnsearch.data.splits import TrainingClips
from gcnsearch.evaluation import scoring
from gcnsearch.space.architecture import Architecture
from gcnsearch.storage.run_directory import STEPS_BETWEEN_CHECKPOINTS
from gcnsearch.training.trainer import Trainer, count_calibration_clips

_SMALL_BATCH_SIZE = 8
_MAX_PROBE_OVERRUN_SECONDS = 1.0
_MIN_PROBE_STEPS = 3
_MIN_SUPERNET_PROBE_STEPS = 4  # its paths differ in cost
_MAX_BISECTIONS = 40


@dataclass(frozen=True)
class Speed:
    """The measured costs of training one network on `clips`."""

    clips: TrainingClips
    steps_per_epoch: int
    epoch_seconds: float
    forward_seconds: float  # for one clip, without gradients
    setup_seconds: float = 0.0  # for building the network and its kernels

    @property
    def step_seconds(self) -> float:
        return self.epoch_seconds / self.steps_per_epoch

    def estimate_seconds(self, epochs: float, scored_clip_count: float) -> float:
        """Return the time to build the network, train it for `epochs`, calibrate it and score it."""
        forward_count = count_calibration_clips(self.clips, epochs) + scored_clip_count
        return self.setup_seconds + epochs * self.epoch_seconds + forward_count * self.forward_seconds

    def fit_epochs(self, seconds: float, scored_clip_count: float) -> float:
        """Invert `estimate_seconds`. The result is 0 if no training fits."""
        low = 0.0
        high = max(0.0, seconds / self.epoch_seconds)
        for _ in range(_MAX_BISECTIONS):
            middle = (low + high) / 2
            if self.estimate_seconds(middle, scored_clip_count) <= seconds:
                low = middle
            else:
                high = middle
        return low


def measure_speed(
    trainer: Trainer, seconds: float, paths: Sequence[Architecture] = (), *, may_extrapolate: bool = False
) -> Speed:
    """Measure the speed of a temporary trainer for about `seconds`.

    Args:
        trainer: The trainer to time. It cannot be used for a real training afterwards.
        seconds: The duration to train for. A minimum of a few steps runs even if it takes longer.
        paths: For a supernet, the paths to time.
        may_extrapolate: Whether to time small batches only, if a few full ones would far exceed `seconds`.
            That overestimates an epoch.
    """
    batch_size = trainer.model.recipe.batch_size
    steps_per_epoch = trainer.steps_per_epoch
    sample_size = scoring.BATCH_SIZE // 2  # `recalibrate_batch_norm` makes two passes over the sample
    epoch_seconds = None
    if may_extrapolate and batch_size > _SMALL_BATCH_SIZE:
        trainer.set_batch_size(_SMALL_BATCH_SIZE)
        extrapolated_seconds = trainer.measure_epoch_seconds(0, min_step_count=2)
        trainer.set_batch_size(batch_size)
        if _MIN_PROBE_STEPS * extrapolated_seconds / steps_per_epoch > seconds + _MAX_PROBE_OVERRUN_SECONDS:
            epoch_seconds = extrapolated_seconds
            sample_size = _SMALL_BATCH_SIZE
    if epoch_seconds is None:
        min_step_count = _MIN_SUPERNET_PROBE_STEPS if paths else _MIN_PROBE_STEPS
        epoch_seconds = trainer.measure_epoch_seconds(seconds, paths, min_step_count)
    clip_step_seconds = epoch_seconds / len(trainer.clips)
    if paths:  # the selected path may be one that fails, so a forward pass is estimated as half a step
        forward_seconds = clip_step_seconds / 2
    else:
        # The timed pass also builds kernels. Without that, it is rarely slower than a training step.
        forward_seconds = min(_measure_forward_seconds(trainer, sample_size), clip_step_seconds)
    return Speed(trainer.clips, steps_per_epoch, epoch_seconds, forward_seconds)


def _measure_forward_seconds(trainer: Trainer, sample_size: int) -> float:
    """Return the forward time per clip, from a batch-norm recalibration on up to `sample_size` clips."""
    sample = trainer.clips.select_rows(range(min(sample_size, len(trainer.clips))))
    start_time = time.perf_counter()
    scoring.recalibrate_batch_norm(trainer.model, sample)
    trainer.runtime.synchronize()
    return (time.perf_counter() - start_time) / scoring.count_calibration_clips(sample)


class StepTimer:
    """Chooses the step count between two clock readings, from the speed of the previous chunk of steps."""

    def __init__(self) -> None:
        self._step_seconds: float | None = None

    def record_steps(self, step_count: int, seconds: float) -> None:
        self._step_seconds = seconds / step_count

    def count_steps_within(self, seconds: float) -> int:
        """Return the step count that fits in `seconds`, clamped to [1, STEPS_BETWEEN_CHECKPOINTS]."""
        if not self._step_seconds:
            return 1
        return int(max(1, min(STEPS_BETWEEN_CHECKPOINTS, seconds / self._step_seconds)))
