"""Running a model over clips in batches, and controlling its batch-norm statistics."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gcnsearch.data.splits import Clips, TrainingClips
from gcnsearch.models.model import Model
from gcnsearch.models.predictor import Predictor
from gcnsearch.nn.backends.torch_internals import BatchNorm, is_batch_norm
from gcnsearch.runtime.device import Runtime

BATCH_SIZE = 64
MAX_CALIBRATION_CLIPS = 512
_MAX_CALIBRATION_PASSES = 2  # over a dataset with fewer than CALIBRATION_CLIPS clips


class Score(NamedTuple):
    loss: float
    accuracy: float


def compute_scores(logits: Tensor, labels: np.ndarray) -> Score:
    """Return the cross-entropy and accuracy of `logits` (N, classes) against `labels` (N,).

    A label of -1 is excluded from the loss and counts as incorrect.
    """
    targets = torch.from_numpy(labels).to(logits.device)
    loss = nn.functional.cross_entropy(logits.float(), targets, ignore_index=-1)
    correct_count = int((logits.argmax(1) == targets).sum())
    return Score(loss.item(), correct_count / len(labels))


def iterate_batches(clips: Clips, batch_size: int = BATCH_SIZE) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield raw keypoints (N, C, T, V, M) and lengths (N,) in order, in batches of nearly equal size."""
    for rows in np.array_split(np.arange(len(clips)), math.ceil(len(clips) / batch_size)):
        keypoints, lengths = clips.load_batch(rows)
        yield torch.from_numpy(keypoints), torch.from_numpy(lengths)


def iterate_preprocessed_batches(
    model: Model, clips: Clips, batch_size: int = BATCH_SIZE
) -> Iterator[Tensor]:
    """Yield the input of `model.network`, (N, C, frames, V, M), without augmentation."""
    for keypoints, lengths in iterate_batches(clips, batch_size):
        yield model.preprocess(keypoints.to(model.device, model.dtype), lengths.to(model.device))


def compute_logits(predictor: Predictor, clips: Clips, on_batch: Callable[[], None] = lambda: None) -> Tensor:
    """Return logits (len(clips), classes) on the CPU, calling `on_batch` after each batch.

    As in deployment, `predictor` runs in evaluation mode and without mixed precision.
    """
    predictor.eval()
    device = predictor.device
    logits = []
    for keypoints, lengths in iterate_batches(clips):
        logits.append(predictor.compute_logits(keypoints.to(device), lengths.to(device)))
        on_batch()
    return torch.cat(logits).cpu()


def sample_clips(clips: Clips, max_count: int) -> Clips:
    """Return up to `max_count` clips, shuffled with a fixed seed so that each batch is representative."""
    return clips.select_rows(np.random.default_rng(0).permutation(len(clips))[:max_count])


def _find_batch_norms(network: nn.Module) -> list[BatchNorm]:
    """Return the batch-norm layers that track running statistics."""
    return [module for module in network.modules() if is_batch_norm(module) and module.track_running_stats]


@contextmanager
def use_batch_statistics(network: nn.Module, runtime: Runtime) -> Iterator[None]:
    """Evaluate in the training precision, normalising by batch statistics and updating no running ones."""
    network.eval()
    norms = _find_batch_norms(network)
    for norm in norms:
        norm.training = True
        norm.track_running_stats = False
    try:
        with torch.no_grad(), runtime.autocast():
            yield
    finally:
        for norm in norms:
            norm.training = False
            norm.track_running_stats = True


def count_calibration_clips(clips: TrainingClips) -> int:
    """Return the number of clips that `recalibrate_batch_norm` processes, counting repeats."""
    return min(MAX_CALIBRATION_CLIPS, _MAX_CALIBRATION_PASSES * len(clips))


@torch.no_grad()
def recalibrate_batch_norm(model: Model, clips: TrainingClips) -> None:
    """Recompute the running statistics with the final weights and the last epoch's augmentation."""
    model.eval()
    momenta = {norm: norm.momentum for norm in _find_batch_norms(model)}
    for norm in momenta:
        norm.reset_running_stats()
        norm.training = True
        norm.momentum = None  # a cumulative average
    rng = np.random.default_rng(0)
    rows = np.resize(rng.permutation(len(clips)), count_calibration_clips(clips))
    for batch_rows in np.array_split(rows, math.ceil(len(rows) / BATCH_SIZE)):
        model.network(model.augment_batch(clips, batch_rows, rng))
    for norm, momentum in momenta.items():
        norm.training = False
        norm.momentum = momentum
