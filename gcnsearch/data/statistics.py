"""Dataset statistics for `gcnsearch inspect`: class balance, duplicates, leaks and missing joints."""

from collections import Counter
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Channels, Split, count_dimensions
from gcnsearch.data.dataset import Dataset
from gcnsearch.data.grouping import group_indices
from gcnsearch.data.summary import DatasetStatistics
from gcnsearch.utils.sorting import sort_naturally

_POSES_PER_CHUNK = 20_000


def compute_statistics(dataset: Dataset) -> dict[str, Any]:
    """Return the `DatasetStatistics` of `dataset` as JSON-compatible data."""
    records = dataset.records
    class_counts = Counter((record.label, record.split) for record in records)
    subject_counts = Counter(record.subject for record in records if record.subject is not None)
    duplicate_sets = [
        [records[index] for index in indices]
        for indices in group_indices(record.digest for record in records)
        if len(indices) > 1
    ]
    missing_pose_fraction, missing_joint_fractions = _compute_missing_fractions(dataset)
    return DatasetStatistics(
        **dataset.summary(),
        clips_by_class={
            label: {split: class_counts[label, split] for split in get_args(Split)}
            for label in dataset.classes
        },
        clips_by_subject={subject: subject_counts[subject] for subject in sort_naturally(subject_counts)},
        duplicates=[[record.name for record in copies] for copies in duplicate_sets],
        conflicting_duplicate_count=sum(
            len({record.label for record in copies}) > 1 for copies in duplicate_sets
        ),
        leaked_clip_names=[records[index].name for index in sorted(dataset.leaked_test_indices)],
        missing_pose_fraction=missing_pose_fraction,
        missing_joint_fractions=missing_joint_fractions,
    ).model_dump()


def _compute_missing_fractions(dataset: Dataset) -> tuple[float, dict[str, float]]:
    """Return the fraction of poses that are empty, and the fraction of the others that lack each joint."""
    pose_count = len(dataset.poses)
    empty_pose_count = 0
    missing_counts = np.zeros(len(dataset.layout), np.int64)
    for start in range(0, pose_count, _POSES_PER_CHUNK):
        is_missing = find_missing_joints(dataset.poses[start : start + _POSES_PER_CHUNK], dataset.channels)
        is_empty = np.all(is_missing, 1)
        empty_pose_count += int(is_empty.sum())
        missing_counts += is_missing[~is_empty].sum(0)
    fractions = (missing_counts / max(1, pose_count - empty_pose_count)).tolist()
    joint_fractions = {
        joint: fraction for joint, fraction in zip(dataset.layout.joints, fractions, strict=True) if fraction
    }
    return empty_pose_count / pose_count, joint_fractions


def find_missing_joints(poses: NDArray[np.floating], channels: Channels) -> NDArray[np.bool_]:
    """Return a mask (P, V) of the joints in `poses` (P, V, C) that are NaN, at zero, or have a score <= 0.

    A joint at zero is not missing if its pose has both signs on every axis, because that pose was centred.
    """
    coordinates = poses[..., : count_dimensions(channels)]
    is_zero = np.logical_and.reduce([values == 0 for values in np.moveaxis(coordinates, -1, 0)])
    rows = np.flatnonzero(is_zero.any(1))
    has_both_signs = (np.fmin.reduce(coordinates[rows], 1) < 0) & (np.fmax.reduce(coordinates[rows], 1) > 0)
    is_zero[rows[has_both_signs.all(1)]] = False
    is_missing = is_zero | np.isnan(poses[..., 0])
    if "s" in channels:
        is_missing |= poses[..., -1] <= 0
    return is_missing
