"""Fitting the movement threshold below which a person counts as idle.

A temporary model is trained briefly without a validation fold. The threshold is the highest candidate at which
that model still classifies the fold's clips after their idle frames are masked.
"""

import logging
import math

import numpy as np
import torch

from gcnsearch.data.activity import ActivityProfile, MovementCurve, compute_clip_movement
from gcnsearch.data.splits import Clips, Folds, TrainingClips
from gcnsearch.evaluation import scoring
from gcnsearch.runtime.device import derive_seed
from gcnsearch.space.settings import SearchSettings
from gcnsearch.training.trainer import Trainer, create_trainer
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError

log = logging.getLogger(__name__)

_CALIBRATION_STEP_FRACTION = 0.05  # of the main training's steps, and in addition to them
_MAX_CALIBRATION_STEPS = 200
_MAX_SAMPLE_SIZE = 128
_MAX_PROBABILITY_DROP = 0.05  # the relative drop in true-class probability that a threshold may cause
_REFERENCE_QUANTILE = 0.05  # of the clips' peak movements
_CANDIDATE_FACTORS = (0.85, 0.7, 0.6, 0.5)  # multiples of the movement at that quantile, in descending order
_SAFETY_FACTOR = 0.4  # allows for subjects who move less than those in the validation fold


def count_calibration_run_steps(training_steps: float) -> int:
    """Return the step count of the temporary model, after a main training of `training_steps`."""
    return min(_MAX_CALIBRATION_STEPS, math.ceil(_CALIBRATION_STEP_FRACTION * training_steps))


def count_threshold_clips(training_clip_count: int) -> int:
    """Estimate the clips that `fit_activity_profile` scores: its sample unmasked, and for half of the candidates."""
    sample_size = min(_MAX_SAMPLE_SIZE, SearchSettings().validation_share * training_clip_count)
    return math.ceil(sample_size * (1 + (1 + len(_CANDIDATE_FACTORS)) / 2))


def fit_activity_profile(trainer: Trainer, worker_count: int) -> ActivityProfile:
    """Return the activity profile of `trainer.clips`. If fitting its idle threshold fails, warn and omit that.

    Args:
        trainer: The main training. It is not modified.
        worker_count: The number of processes that the main training divided each batch among.
    """
    profile = ActivityProfile.from_clips(trainer.clips)
    try:
        return _fit_idle_threshold(profile, trainer, worker_count)
    except (
        Exception
    ) as error:  # the threshold is optional, so its failure must not discard a finished training
        warn_about_missing_threshold(error.problem if isinstance(error, InputError) else repr(error))
        return profile


def warn_about_missing_threshold(cause: str) -> None:
    log.warning("This model has no idle threshold, so it cannot detect idle frames: %s.", cause)


def _fit_idle_threshold(profile: ActivityProfile, trainer: Trainer, worker_count: int) -> ActivityProfile:
    fold_seed = derive_seed(trainer.seed, "folds")
    folds = Folds.from_clips(trainer.clips, SearchSettings().validation_share, fold_seed)
    sample, curves = _sample_movement_curves(folds.validation, profile.window_frames)
    # The validation fold may lack the class with the least movement, so the training fold is measured too.
    _, training_curves = _sample_movement_curves(folds.train, profile.window_frames)
    reference_movement = min(
        _compute_reference_movement(curves), _compute_reference_movement(training_curves)
    )

    calibration_run = _train_calibration_run(trainer, folds.train, worker_count)
    all_frames = [range(record.frames) for record in sample.records]
    unmasked_probability = _compute_true_class_probability(calibration_run, sample, all_frames)
    min_probability = (1 - _MAX_PROBABILITY_DROP) * unmasked_probability
    for factor in _CANDIDATE_FACTORS:  # the last one is used if none passes
        candidate = profile.with_idle_threshold(factor * reference_movement, curves)
        action_frames = [candidate.find_action_frames(curve) for curve in curves]
        if _compute_true_class_probability(calibration_run, sample, action_frames) >= min_probability:
            break
    return profile.with_idle_threshold(_SAFETY_FACTOR * factor * reference_movement, curves)


def _sample_movement_curves(clips: Clips, window: int) -> tuple[Clips, list[MovementCurve]]:
    """Return a sample of the clips that have at least `window` frames, and the movement curve of each."""
    eligible_rows = [row for row, record in enumerate(clips.records) if record.frames >= window]
    if not eligible_rows:
        raise InputError(f"no clip has the {window} frames that measuring movement requires")
    sample = scoring.sample_clips(clips.select_rows(eligible_rows), _MAX_SAMPLE_SIZE)
    return sample, [compute_clip_movement(sample, row, window) for row in range(len(sample))]


def _compute_reference_movement(curves: list[MovementCurve]) -> float:
    return float(np.quantile([curve.max() for curve in curves], _REFERENCE_QUANTILE))


def _train_calibration_run(trainer: Trainer, clips: TrainingClips, worker_count: int) -> Trainer:
    """Train a temporary model on `clips`, on one device and at one worker's batch size.

    It starts from random weights, because an initial model may have been trained on the validation fold.
    """
    recipe = trainer.model.recipe
    step_count = count_calibration_run_steps(recipe.epochs * trainer.steps_per_epoch)
    recipe = recipe.model_copy(update={"batch_size": math.ceil(recipe.batch_size / worker_count)})
    recipe = recipe.with_epochs(step_count / recipe.count_steps_per_epoch(len(clips)))
    calibration_run = create_trainer(trainer.source, recipe, clips, trainer.seed, trainer.runtime)
    with progress.track("Fitting the idle threshold", calibration_run.total_steps) as advance:
        calibration_run.run(calibration_run.total_steps, advance)
    return calibration_run


def _compute_true_class_probability(trainer: Trainer, clips: Clips, frame_ranges: list[range]) -> float:
    """Return the mean probability of the true class, with each clip masked outside its frame range.

    A clip with an empty range contributes 0.
    """
    model = trainer.model
    device = trainer.runtime.device
    remaining_ranges = iter(frame_ranges)
    batches = []
    for keypoints, lengths in scoring.iterate_batches(clips):
        for clip, frame_range in zip(keypoints, remaining_ranges, strict=False):
            if frame_range:
                clip[:, : frame_range.start] = torch.nan
                clip[:, frame_range.stop :] = torch.nan
        batches.append(model.preprocess(keypoints.to(device), lengths.to(device)))
    with scoring.use_batch_statistics(model.network, trainer.runtime):
        logits = torch.cat([model.network(x).float().cpu() for x in batches])
    probabilities = logits.softmax(1)[range(len(clips)), clips.labels].numpy()
    has_frames = np.array([bool(frame_range) for frame_range in frame_ranges])
    return float(np.mean(probabilities * has_frames))
