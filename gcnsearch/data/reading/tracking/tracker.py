"""Tracking people across frames, and assigning the tracks to slots on a clip's person axis."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Poses = NDArray[np.floating]  # (..., V, D) coordinates, NaN where missing
RowIndices = NDArray[np.int64]  # indices of detections, in frame order

NO_ID = -1
MAX_MATCH_DISTANCE = 1.0  # between a predicted and a detected pose, in body sizes
MAX_TRACK_AGE = 30  # frames without a detection after which a track is dropped
_AGE_COST = 0.01  # per frame without a detection, so that a recently detected track is preferred
_VELOCITY_MOMENTUM = 0.5
_SAME_PERSON_DISTANCE = 0.25  # in body sizes; closer poses match at any size, since occlusion shrinks a pose
_MAX_SIZE_RATIO = 2  # between two tracks of one person
_MAX_SAMPLED_POSES = 16  # to measure the body size of a track


@dataclass
class _Track:
    id: int
    last_frame: int
    last_pose: Poses
    velocity: Poses  # (D,), per frame

    def predict_pose(self, frame: int) -> Poses:
        return self.last_pose + self.velocity * (frame - self.last_frame)

    def add_detection(self, frame: int, pose: Poses) -> None:
        displacements = pose - self.last_pose
        displacements = displacements[~np.isnan(displacements[:, 0])]
        velocity = displacements.sum(0) / (max(1, len(displacements)) * (frame - self.last_frame))
        self.velocity = _VELOCITY_MOMENTUM * self.velocity + (1 - _VELOCITY_MOMENTUM) * velocity
        self.last_frame = frame
        self.last_pose = pose


class _Slot(NamedTuple):
    """One index on the person axis."""

    row_by_frame: RowIndices  # the detection in each frame, or -1
    sample_poses: Poses  # from the first track that was assigned to the slot


def assign_track_ids(frames: NDArray[np.int64], poses: Poses, ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return a copy of `ids` in which each NO_ID is replaced with a track id.

    Args:
        frames: (N,) the frame index of each detection, in non-decreasing order.
        poses: (N, V, D) the coordinates of each detection.
        ids: (N,) the estimator's id of each detection, or NO_ID.
    """
    track_ids = ids.copy()
    first_generated_id = next_id = int(ids.max()) + 1
    tracks: dict[int, _Track] = {}
    known_ids = {NO_ID}
    for rows in group_rows(frames):
        frame = int(frames[rows[0]])
        tracks = {track.id: track for track in tracks.values() if frame - track.last_frame <= MAX_TRACK_AGE}
        # A new id may continue a track that had none, since some trackers confirm a person late.
        unmatched_rows = [row for row in rows.tolist() if ids[row] == NO_ID or ids[row] not in known_ids]
        present_ids = set(ids[rows].tolist())
        known_ids |= present_ids
        unmatched_tracks = [track for track in tracks.values() if track.id not in present_ids]
        for track, index in _match_tracks(unmatched_tracks, poses[unmatched_rows], frame):
            row = unmatched_rows[index]
            if ids[row] == NO_ID:
                track_ids[row] = track.id
            elif track.id >= first_generated_id:
                estimator_id = int(ids[row])
                track_ids[track_ids == track.id] = estimator_id
                tracks[estimator_id] = replace(tracks.pop(track.id), id=estimator_id)
        for row in rows:
            if track_ids[row] == NO_ID:
                track_ids[row] = next_id
                next_id += 1
            track_id = int(track_ids[row])
            if track_id in tracks:
                tracks[track_id].add_detection(frame, poses[row])
            else:
                tracks[track_id] = _Track(track_id, frame, poses[row], np.zeros(poses.shape[-1]))
    return track_ids


def _match_tracks(tracks: list[_Track], poses: Poses, frame: int) -> list[tuple[_Track, int]]:
    """Return the minimum-cost pairs of a track and the index of the pose that continues it."""
    from scipy.optimize import linear_sum_assignment

    if not tracks or not len(poses):
        return []
    ages = np.array([frame - track.last_frame for track in tracks])
    predicted_poses = np.array([track.predict_pose(frame) for track in tracks])
    distances = compute_pose_distances(predicted_poses, poses)
    is_allowed = distances <= MAX_MATCH_DISTANCE
    costs = np.where(is_allowed, distances + _AGE_COST * ages[:, None], 2 * MAX_MATCH_DISTANCE)
    return [
        (tracks[track_index], int(pose_index))
        for track_index, pose_index in zip(*linear_sum_assignment(costs), strict=True)
        if is_allowed[track_index, pose_index]
    ]


def compute_pose_distances(first: Poses, second: Poses) -> NDArray[np.float64]:
    """Return (A, B) mean joint distances between poses (A, V, D) and (B, V, D), in sizes of the larger pose.

    The distance is infinite for two poses that have no detected joint in common.
    """
    joint_distances = np.sqrt(np.square(first[:, None] - second).sum(-1))  # (A, B, V)
    is_shared = ~np.isnan(joint_distances)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_distances = joint_distances.sum(-1, where=is_shared) / is_shared.sum(-1)
        sizes = np.maximum(_compute_body_sizes(first)[:, None], _compute_body_sizes(second))
        return np.nan_to_num(mean_distances / sizes, nan=np.inf)


def compute_box_sides(poses: Poses) -> Poses:
    """Return the side lengths (..., D) of the bounding box of each pose (..., V, D)."""
    joints = np.ascontiguousarray(np.moveaxis(poses, -2, 0))  # NumPy reduces a leading axis much faster
    return np.fmax.reduce(joints) - np.fmin.reduce(joints)


def _compute_body_sizes(poses: Poses) -> Poses:
    """Return the diagonal of the bounding box of each pose."""
    return np.sqrt(np.square(compute_box_sides(poses)).sum(-1))


def group_rows(keys: NDArray[np.integer]) -> list[RowIndices]:
    """Return the indices of each distinct value of `keys`, in ascending order of the value."""
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    boundaries = [0, *(np.flatnonzero(sorted_keys[1:] != sorted_keys[:-1]) + 1).tolist(), len(keys)]
    return [order[start:end] for start, end in pairwise(boundaries) if end]


def assign_slots(
    tracks: list[RowIndices], frames: NDArray[np.int64], poses: Poses, max_slots: int
) -> list[RowIndices]:
    """Assign `tracks`, in priority order, to at most `max_slots` slots, and return the detections of each slot.

    A track may join a slot that is empty in all of the track's frames, so that a person who returns under a
    new id keeps one index. A track that fits no slot is dropped.
    """
    required_slot_count = min(max_slots, np.bincount(frames).max())
    slots: list[_Slot] = []
    for rows in tracks:
        track_frames = frames[rows]
        sample_poses = poses[rows[:: len(rows) // _MAX_SAMPLED_POSES + 1]]
        free_slots = [slot for slot in slots if (slot.row_by_frame[track_frames] < 0).all()]
        distances = [_compute_slot_distance(slot, rows, frames, poses) for slot in free_slots]
        # A person who left the scene may return at any position, but not at another size.
        matching_slots = [
            slot
            for distance, slot in sorted(zip(distances, free_slots, strict=True), key=lambda pair: pair[0])
            if (distance <= MAX_MATCH_DISTANCE or len(slots) >= required_slot_count)
            and (distance <= _SAME_PERSON_DISTANCE or _have_similar_size(slot.sample_poses, sample_poses))
        ]
        if matching_slots:
            matching_slots[0].row_by_frame[track_frames] = rows
        elif len(slots) < max_slots:
            slots.append(_Slot(np.full(frames[-1] + 1, -1), sample_poses))
            slots[-1].row_by_frame[track_frames] = rows
    return [slot.row_by_frame[slot.row_by_frame >= 0] for slot in slots]


def _have_similar_size(first: Poses, second: Poses) -> bool:
    smaller, larger = sorted(np.median(_compute_body_sizes(poses)) for poses in (first, second))
    return bool(larger <= _MAX_SIZE_RATIO * smaller)


def _compute_slot_distance(slot: _Slot, rows: RowIndices, frames: NDArray[np.int64], poses: Poses) -> float:
    """Return the minimum distance from a track's first or last pose to the slot's poses within MAX_TRACK_AGE."""
    distance = np.inf
    for row in (rows[0], rows[-1]):
        window = slot.row_by_frame[max(0, frames[row] - MAX_TRACK_AGE) : frames[row] + MAX_TRACK_AGE + 1]
        distance = compute_pose_distances(poses[[row]], poses[window[window >= 0]]).min(initial=distance)
    return distance
