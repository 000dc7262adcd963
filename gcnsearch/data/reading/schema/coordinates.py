"""Detecting a mix of image and world coordinates. Both have the same joints, so no other check would."""

from dataclasses import replace

import numpy as np

from gcnsearch.data.clip import Clip, Coordinates
from gcnsearch.data.layout import IMAGE_LAYOUTS
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option

_MAX_SAMPLED_POSES = 16
_MAX_HIP_OFFSET = 0.1  # from the origin, as a fraction of the pose size
_MAX_HAND_METRES = 0.25
_MAX_NEGATIVE_FRACTION = 0.02


class CoordinateChecker:
    """Sets each clip's coordinate system, and rejects one that differs from the first clip's or the model's."""

    def __init__(self, context: ReadContext) -> None:
        self._options = context.options
        self._first_clip: tuple[str, Coordinates] | None = None  # its name and its coordinate system

    def check_clip(self, clip: Clip) -> Clip:
        """Return `clip` with `coordinates` set, if the system can be determined."""
        requested = self._options.coordinates
        detected = clip.coordinates or infer_coordinates(clip)
        location = clip.file or clip.name
        if detected:
            self._require_same_system(clip.name, detected, location)
        actual = clip.coordinates or requested or detected
        if actual is None:
            return clip
        clip = replace(clip, coordinates=actual)
        if requested and actual != requested:
            problem = f"has only {actual} coordinates, not {requested}"
            raise InputError(problem, "Remove this recording.", location)
        expected = self._get_model_coordinates(clip)
        if expected not in (None, actual):
            raise InputError(
                f"has {actual} coordinates, but the model takes {expected} coordinates",
                f"Use the estimator's {expected} landmarks, or train a model on {actual} coordinates.",
                location,
            )
        return clip

    def _require_same_system(self, clip_name: str, coordinates: Coordinates, location: object) -> None:
        if self._first_clip is None:
            self._first_clip = (clip_name, coordinates)
        first_name, first_coordinates = self._first_clip
        if coordinates == first_coordinates:
            return
        hint = "Import one coordinate system at a time."
        if not self._options.coordinates:
            hint += f" If every file has both, select one with {format_option('coordinates')}."
        problem = f"has {coordinates} coordinates, but '{first_name}' has {first_coordinates} coordinates"
        raise InputError(problem, hint, location)

    def _get_model_coordinates(self, clip: Clip) -> Coordinates | None:
        expected = self._options.expected
        if self._options.training_settings.coordinates or not (expected and clip.skeleton):
            return self._options.training_settings.coordinates
        # A 2D model with another layout was trained on the output of an image-based estimator.
        return "image" if expected.dimensions == 2 and expected.layout != clip.skeleton.layout else None


def infer_coordinates(clip: Clip) -> Coordinates | None:
    """Infer MediaPipe's coordinate system from the values: the world origin is at the hips, or inside the hand."""
    if clip.skeleton is None or clip.skeleton.layout.name not in IMAGE_LAYOUTS:
        return None
    joints = clip.skeleton.layout.joints
    poses = clip.keypoints[..., :2].reshape(-1, len(joints), 2)
    poses = poses[:: len(poses) // _MAX_SAMPLED_POSES + 1].astype(np.float64)
    poses = np.ma.masked_invalid(poses[np.nan_to_num(poses).any((1, 2))])
    if not poses.count():
        return None
    if (poses < 0).mean() <= _MAX_NEGATIVE_FRACTION:
        return "image"
    hip_indices = [index for index, joint in enumerate(joints) if joint in ("left_hip", "right_hip")]
    if not hip_indices:
        return "world" if np.abs(poses).max() < _MAX_HAND_METRES else None
    pose_sizes = (poses.max(1) - poses.min(1)).max(1)
    hip_offsets = np.abs(poses[:, hip_indices].mean(1)).max(1) / pose_sizes
    return "world" if hip_offsets.count() and np.ma.median(hip_offsets) < _MAX_HIP_OFFSET else None
