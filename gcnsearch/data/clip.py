"""A clip as a reader returns it, and the canonical form of its keypoints.

Shapes use T for frames, M for people, V for joints, C for channels, and D for the coordinate channels.
"""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.layout import Layout

Split = Literal["train", "validation", "test"]
# Published code calls its test split `val`, so `val` means validation only in data that also has `test`.
NamedSplit = Split | Literal["val"]
Channels = Literal["xy", "xyz", "xys", "xyzs"]  # s is the pose estimator's score
# Image or metric coordinates. MediaPipe writes both for the same joints, and a model accepts only one.
Coordinates = Literal["image", "world"]

NO_PERSON_REASON = "nobody is seen in it"
# Image coordinates may be negative this often, because an estimator may put a joint just outside the image.
_MAX_NEGATIVE_FRACTION = 0.05


def count_dimensions(channels: Channels) -> int:
    """Return the number of coordinate channels, which precede the score."""
    return len(channels.rstrip("s"))


class Skeleton(NamedTuple):
    """The meaning of the last two axes (V, C) of a keypoint array.

    Attributes:
        layout: The joints along the V axis.
        channels: The values along the C axis: `xy`, `xyz`, `xys` or `xyzs`, where `s` is a score.
    """

    layout: Layout
    channels: Channels

    @property
    def dimensions(self) -> int:
        """The number of coordinate channels: 2 or 3."""
        return count_dimensions(self.channels)

    def __str__(self) -> str:
        return f"{self.layout.name} ({len(self.layout)} joints, {self.channels})"


class Skipped(NamedTuple):
    """A file or clip that was not imported, and the reason."""

    file: str
    reason: str


@dataclass(frozen=True)
class Clip:
    """A sequence of poses whose frames are evenly spaced in time.

    Attributes:
        name: The name that reports show and that side tables refer to.
        keypoints: (T, M, V, C), with NaN for missing values.
        label: The class name, or None for an unlabelled clip.
        subject: The identifier of the performer, or None if it is unknown.
        split: The split that the source assigns, or None.
        skeleton: The layout and channels of `keypoints`. A reader must set it.
        file: The source file; the first one if each frame has its own file.
        frame_numbers: (T,), in the source's numbering. None means that frames count from 0.
        times: (T,), in seconds.
        person: The identifier of the tracked person, if each person has a separate clip.
        coordinates: The coordinate system, or None if the source does not indicate it.
        has_sorted_axes: Whether column names have already put x, y and z in order, in which case the order
            in the `channels` option is not applied.
        time_unit: The source's unit of time, in seconds.
        recording: The name of the recording that the clip was cut from.
        unmasked_digest: The digest of the keypoints before placeholders were masked, if any were. Stored
            models identify their training clips by this digest.
    """

    name: str
    keypoints: NDArray[np.floating]
    label: str | None = None
    subject: str | None = None
    split: NamedSplit | None = None
    skeleton: Skeleton | None = None
    file: Path | None = None
    frame_numbers: NDArray[np.float64] | None = None
    times: NDArray[np.float64] | None = None
    person: str | None = None
    coordinates: Coordinates | None = None
    has_sorted_axes: bool = False
    time_unit: float = 1
    recording: str | None = None
    unmasked_digest: str | None = None

    @property
    def name_without_person(self) -> str:
        """The name that the per-person clips of one recording have in common."""
        return self.name.removesuffix(f"/{self.person}") if self.person else self.name

    def slice_frames(self, frames: slice) -> "Clip":
        """Return a clip of the selected `frames`, which keep their frame numbers and times."""
        if self.frame_numbers is None:
            frame_numbers = np.arange(*frames.indices(len(self.keypoints)), dtype=np.float64)
        else:
            frame_numbers = self.frame_numbers[frames]
        times = None if self.times is None else self.times[frames]
        return replace(self, keypoints=self.keypoints[frames], frame_numbers=frame_numbers, times=times)

    def trim_missing(self, dimensions: int) -> "Clip | None":
        """Return the clip in canonical form: float32, with NaN for missing joints, and without padding.

        Args:
            dimensions: The number of coordinate channels.

        Returns:
            The canonical clip, or None if no frame contains a person.
        """
        keypoints = mark_missing(self.keypoints, dimensions)
        clip = self._remove_padding(keypoints)
        if clip is None or self.unmasked_digest:  # stored keypoints must stay as their models saw them
            return clip
        masked = mask_placeholders(keypoints, dimensions, is_image=self.coordinates == "image")
        if masked is keypoints:
            return clip
        return replace(self, unmasked_digest=compute_digest(clip.keypoints))._remove_padding(masked)

    def _remove_padding(self, keypoints: NDArray[np.float32]) -> "Clip | None":
        """Return the clip with `keypoints`, without absent people and empty leading or trailing frames."""
        if keypoints.size and not np.isnan(keypoints.min()):
            return replace(self, keypoints=keypoints).slice_frames(slice(None))
        has_pose = np.any(~np.isnan(keypoints[..., 0]), 2)  # (T, M)
        occupied_frames = np.flatnonzero(has_pose.any(1))
        if not len(occupied_frames):
            return None
        is_person_present = has_pose.any(0)
        if not is_person_present.all():
            keypoints = keypoints[:, is_person_present]
        return replace(self, keypoints=keypoints).slice_frames(
            slice(occupied_frames[0], occupied_frames[-1] + 1)
        )


def mark_missing(poses: NDArray[np.floating], dimensions: int) -> NDArray[np.float32]:
    """Return a float32 copy of `poses` (..., V, C) with NaN for missing joints.

    The copy has one bit pattern for NaN and one for zero, so that equal poses have equal bytes. A pose that
    is all zeros is missing, and so is a joint at zero with a score of zero. Other zeros are kept, because
    they are real positions in centred data.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.add(poses, 0, dtype="<f4", order="C")  # adding 0 converts -0.0 to 0.0
    is_finite = np.isfinite(values)
    if is_finite.all() and values[..., 0].all():
        return values
    values[~is_finite] = np.nan
    is_missing = np.logical_or.reduce([~is_finite[..., axis] for axis in range(dimensions)])
    is_zero = np.logical_and.reduce([values[..., axis] == 0 for axis in range(dimensions)])
    is_missing |= (is_missing | is_zero).all(-1, keepdims=True)
    if values.shape[-1] > dimensions:
        is_missing |= is_zero & (values[..., dimensions] == 0)
        values[~is_finite[..., dimensions], dimensions] = 1  # a missing score defaults to full confidence
    values[is_missing] = np.nan
    return values


def mask_placeholders(
    poses: NDArray[np.float32], dimensions: int, *, is_image: bool = False
) -> NDArray[np.float32]:
    """Return `poses` (..., V, C) with NaN for the joints that an estimator wrote as (0, 0) or (-1, -1).

    Only image coordinates are masked, because both values are real positions in centred data. A single
    joint that is zero in every pose may be the origin, so it is kept unless `is_image` is true.
    If nothing is masked, the result is `poses` itself.
    """
    x = poses[..., 0]
    if not ((x == 0) | (x == -1)).any():
        return poses
    coordinates = poses[..., :dimensions]
    is_placeholder = (coordinates == 0).all(-1) | (coordinates == -1).all(-1)
    positions = poses[~np.isnan(x) & ~is_placeholder, :2]
    if not is_placeholder.any() or np.count_nonzero(positions < 0) > _MAX_NEGATIVE_FRACTION * positions.size:
        return poses
    placeholder_joints = np.flatnonzero(is_placeholder.reshape(-1, x.shape[-1]).any(0))
    may_be_origin = (
        len(placeholder_joints) == 1
        and not is_image
        and poses.shape[-1] == dimensions
        and not np.nan_to_num(poses[..., placeholder_joints, :]).any()
    )
    if may_be_origin:
        return poses
    return np.where(is_placeholder[..., None], np.float32(np.nan), poses)


def compute_digest(keypoints: NDArray[np.floating]) -> str:
    """Return a hash of canonical `keypoints` (T, M, V, C) that does not depend on the order of people."""
    person_digests = sorted(hashlib.sha256(poses.tobytes()).digest() for poses in keypoints.swapaxes(0, 1))
    return hashlib.sha256(b"".join(person_digests)).hexdigest()[:32]
