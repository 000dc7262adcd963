"""Ranking the people of a clip by prominence, and choosing the person count of a model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.grouping import group_indices

Poses = NDArray[np.floating]  # (T, V, D), NaN where missing

DEFAULT_MAX_PERSON_COUNT = 2  # the number of people that are kept from an estimator's output by default
MAX_BRIEF_FRAMES = 11
_MAX_BRIEF_FRACTION = 0.5  # of the main person's frame count
_FULL_WEIGHT_MOVEMENT = 0.05  # relative to the body size: a person who moves this much is not a bystander
_MOTIONLESS_WEIGHT = 0.05
_MOVEMENT_QUANTILE = 0.85
_COMPARABLE_PROMINENCE_RATIO = 0.5
_PERSON_COUNT_QUANTILE = 0.75


def is_brief(frame_count: int, main_frame_count: int) -> bool:
    """Return whether a person who appears in `frame_count` frames is a passer-by or a false detection."""
    return frame_count <= min(MAX_BRIEF_FRAMES, _MAX_BRIEF_FRACTION * main_frame_count)


def compute_extent(poses: Poses) -> float:
    """Return a score that increases with frame count, body size and travel. Every pose must have a joint."""
    coordinates = poses.reshape(-1, poses.shape[-1]).T.copy()  # (D, T × V)
    deviations = np.nanstd(coordinates, 1) if np.isnan(coordinates[0]).any() else coordinates.std(1)
    return len(poses) * float(deviations.sum())


def compute_prominence(poses: Poses) -> float:
    """Return `compute_extent` of the non-empty `poses`, down-weighted for a motionless person."""
    poses = poses[~np.isnan(poses[..., 0]).all(1)].astype(np.float64)
    extent = compute_extent(poses) if len(poses) else 0
    if not extent:
        return len(poses) * float(np.finfo(np.float32).tiny)
    relative_movement = _estimate_movement(poses) / (extent / len(poses))
    return extent * float(np.clip((relative_movement / _FULL_WEIGHT_MOVEMENT) ** 2, _MOTIONLESS_WEIGHT, 1))


def _estimate_movement(poses: Poses) -> float:
    """Estimate the root-mean-square distance of the joints from their median positions, without jitter."""
    observed_joints = poses[:, ~np.isnan(poses[..., 0]).all(0)]
    offsets = observed_joints - np.nanmedian(observed_joints, 0)
    # The estimator's jitter is independent between frames, so it does not add to their covariance.
    products = np.nansum(offsets[1:] * offsets[:-1], (1, 2)) / observed_joints.shape[1]
    # Quantiles over frames ignore brief outliers, and symmetric jitter cancels in their sum.
    quantiles = np.quantile(products if len(products) else 0, [1 - _MOVEMENT_QUANTILE, _MOVEMENT_QUANTILE])
    return np.sqrt(max(0.0, float(quantiles.sum())))


def select_people(clip: NDArray[np.floating], count: int) -> list[int]:
    """Return the indices of the `count` most prominent people in `clip` (T, M, V, D), in ascending order."""
    indices = range(clip.shape[1])
    if len(indices) <= count:
        return list(indices)
    brief_flags = _flag_brief_people(clip)
    ranking = sorted(indices, key=lambda index: (brief_flags[index], -compute_prominence(clip[:, index])))
    return sorted(ranking[:count])


def omits_prominent_person(clip: NDArray[np.floating], selected: Sequence[int]) -> bool:
    """Return whether a person who is neither `selected` nor brief is nearly as prominent as a selected one."""
    omitted = [
        index for index, brief in enumerate(_flag_brief_people(clip)) if not brief and index not in selected
    ]
    return any(
        compute_prominence(clip[:, omitted_index])
        > _COMPARABLE_PROMINENCE_RATIO * compute_prominence(clip[:, selected_index])
        for omitted_index in omitted
        for selected_index in selected
    )


def count_persistent_people(clip: NDArray[np.floating]) -> int:
    """Count the people in `clip` (T, M, V, C) for whom `is_brief` is false."""
    return _flag_brief_people(clip).count(False)


def _flag_brief_people(clip: NDArray[np.floating]) -> list[bool]:
    frame_counts = np.any(~np.isnan(clip[..., 0]), 2).sum(0).tolist()
    return [is_brief(frame_count, max(frame_counts)) for frame_count in frame_counts]


def choose_person_count(person_counts: Sequence[int], labels: Sequence[str | None]) -> int:
    """Return the largest per-class upper quartile of `person_counts`, so that one crowded clip is ignored."""
    counts = np.array(person_counts)
    return max(
        int(np.quantile(counts[rows], _PERSON_COUNT_QUANTILE, method="lower"))
        for rows in group_indices(labels)
    )
