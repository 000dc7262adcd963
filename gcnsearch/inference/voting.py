"""Splitting a continuous period of movement into actions by the votes of sliding windows."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.activity import ActivityProfile
from gcnsearch.inference.prediction import compute_probabilities
from gcnsearch.models.predictor import Predictor

_HOPS_PER_WINDOW = 8


class ActionSpan(NamedTuple):
    start: int
    end: int  # exclusive
    probabilities: NDArray[np.float32]  # (classes,)


def split_into_actions(
    predictor: Predictor, profile: ActivityProfile, poses: NDArray[np.float32]
) -> Iterator[ActionSpan]:
    """Yield consecutive spans that cover `poses` (T, 1, V, C). About one training clip's length is one span."""
    if len(poses) <= 1.25 * profile.long_clip_frames + profile.window_frames:
        yield ActionSpan(0, len(poses), compute_probabilities(predictor, [poses])[0])
        return
    votes = _compute_frame_votes(predictor, poses, window_length=profile.median_clip_frames)
    labels = _merge_short_runs(votes.argmax(1), min_length=profile.short_clip_frames / 2)
    start = 0
    for length in _compute_run_lengths(labels):
        yield ActionSpan(start, start + length, votes[start : start + length].mean(0))
        start += length


def _compute_frame_votes(
    predictor: Predictor, poses: NDArray[np.float32], window_length: int
) -> NDArray[np.float32]:
    """Return (T, classes): each frame's weighted mean of the probabilities of the windows that cover it.

    A window's weight is its squared confidence times a Hann taper.
    """
    window_count = _HOPS_PER_WINDOW * len(poses) // window_length
    starts = np.unique(np.linspace(0, len(poses) - window_length, window_count).astype(int))
    windows = [poses[start : start + window_length] for start in starts]
    taper = np.hanning(window_length + 2)[1:-1, None]
    votes = np.zeros((len(poses), len(predictor.classes)), np.float32)
    for start, probabilities in zip(starts, compute_probabilities(predictor, windows), strict=True):
        votes[start : start + window_length] += taper * probabilities * probabilities.max() ** 2
    return votes / votes.sum(1, keepdims=True)


def _merge_short_runs(labels: NDArray[np.intp], min_length: float) -> NDArray[np.intp]:
    """Give each frame of a run shorter than `min_length` the label of the nearest frame of a longer run."""
    run_lengths = _compute_run_lengths(labels)
    min_length = min(max(run_lengths), min_length)  # so that at least one run remains
    kept_frames = np.flatnonzero(np.repeat(run_lengths, run_lengths) >= min_length)
    distances = np.abs(np.arange(len(labels))[:, None] - kept_frames)
    return labels[kept_frames[distances.argmin(1)]]


def _compute_run_lengths(labels: NDArray[np.intp]) -> list[int]:
    return [len(list(run)) for _, run in groupby(labels)]
