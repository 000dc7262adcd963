"""The duration and movement of a dataset's actions, which distinguish an action from an idle person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import count_dimensions
from gcnsearch.data.layout import Layout
from gcnsearch.data.people import select_people
from gcnsearch.data.splits import Clips

_MOVING_JOINT_COUNT = 3  # movement is averaged over this many joints with the largest displacement

Poses = NDArray[np.float32]  # (T, V, D), NaN where missing
MovementCurve = NDArray[np.float64]  # (T - window + 1,): the result of `compute_movement`


@dataclass(frozen=True)
class ActivityProfile:
    """The clip lengths and the idle threshold of a training set. All lengths are in frames."""

    short_clip_frames: int  # the 5th percentile of the clip lengths
    median_clip_frames: int  # the median clip length
    long_clip_frames: int  # the 95th percentile of the clip lengths
    idle_threshold: float = 0.0  # the movement up to which a person is idle, in bone lengths
    leading_idle_frames: int = 0  # the median number of idle frames before a clip's action
    trailing_idle_frames: int = 0  # the median number of idle frames after it

    @property
    def window_frames(self) -> int:
        """The number of frames over which movement is measured. It is even."""
        return 2 * max(1, round(self.median_clip_frames / 10))

    def is_idle(self, clip: NDArray[np.floating], layout: Layout) -> bool:
        """Return whether every person in `clip` (T, M, V, D) stays below the idle threshold."""
        if len(clip) < self.window_frames:
            return False
        return all(
            compute_movement(poses, self.window_frames, layout).max() < self.idle_threshold
            for poses in clip.swapaxes(0, 1)
        )

    def find_action_frames(self, curve: MovementCurve) -> range:
        """Return the frames from the first to the last movement in `curve`, plus the median idle margins."""
        moving_frames = np.flatnonzero(curve > self.idle_threshold)
        if not len(moving_frames):
            return range(0)
        return range(
            max(0, moving_frames[0] - self.leading_idle_frames),
            moving_frames[-1] + self.window_frames + self.trailing_idle_frames,
        )

    def with_idle_threshold(self, threshold: float, curves: Sequence[MovementCurve]) -> "ActivityProfile":
        """Return a copy with the idle `threshold`, and the median idle margins that it gives on `curves`."""
        leading_frames = int(np.median([np.argmax(curve > threshold) for curve in curves]))
        trailing_frames = int(np.median([np.argmax(curve[::-1] > threshold) for curve in curves]))
        return replace(
            self,
            idle_threshold=threshold,
            leading_idle_frames=leading_frames,
            trailing_idle_frames=trailing_frames,
        )

    @classmethod
    def from_clips(cls, clips: Clips) -> "ActivityProfile":
        """Return a profile with the length percentiles of `clips`, and no idle threshold."""
        percentiles = np.percentile([record.frames for record in clips.records], [5, 50, 95])
        return cls(*percentiles.round().astype(int).tolist())


def compute_clip_movement(clips: Clips, row: int, window: int) -> MovementCurve:
    """Return the movement of the most prominent person in the clip at `row`."""
    keypoints, _ = clips.load_batch([row])
    clip = keypoints[0, : count_dimensions(clips.channels)].transpose(1, 3, 2, 0)  # (T, M, V, D)
    person_index = select_people(clip, 1)[0]
    return compute_movement(clip[:, person_index], window, clips.layout)


def compute_movement(poses: Poses, window: int, layout: Layout) -> MovementCurve:
    """Return the movement in each sliding window of `window` frames, in bone lengths.

    A joint's displacement is the distance between its mean positions in the two halves of the window, so
    that jitter averages out. The movement is the mean of the `_MOVING_JOINT_COUNT` largest displacements.
    """
    is_visible = np.isfinite(poses).all(-1, keepdims=True) & (poses != 0).any(-1, keepdims=True)
    half_window = window // 2
    position_sums = _compute_sliding_sums(np.where(is_visible, poses, 0), half_window)
    with np.errstate(invalid="ignore"):
        mean_poses = position_sums / _compute_sliding_sums(is_visible, half_window)
    displacements = np.linalg.norm(mean_poses[half_window:] - mean_poses[:-half_window], axis=-1)
    largest_displacements = np.sort(np.nan_to_num(displacements))[:, -_MOVING_JOINT_COUNT:]
    return largest_displacements.mean(1) / compute_bone_length(mean_poses, layout)


def _compute_sliding_sums(values: NDArray[np.generic], window: int) -> NDArray[np.float64]:
    cumulative_sums = np.concatenate([np.zeros_like(values[:1]), values]).cumsum(0, dtype=np.float64)
    return cumulative_sums[window:] - cumulative_sums[:-window]


def compute_bone_length(poses: NDArray[np.floating], layout: Layout) -> float:
    """Return the mean length of the visible bones in `poses` (T, V, D), or infinity if there are none."""
    start_joints, end_joints = np.transpose(layout.edges)
    lengths = np.linalg.norm(poses[:, start_joints] - poses[:, end_joints], axis=-1)
    lengths = lengths[lengths > 0]
    return float(lengths.mean()) if len(lengths) else np.inf
