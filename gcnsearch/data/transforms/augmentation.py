"""Random augmentation of training clips. The defaults preserve labels: no mirroring, and no large rotation."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_SPEED_KNOT_COUNT = 4  # the number of random speeds along a clip, which are interpolated linearly
_BODY_OFFSET_SCALE = 2.5  # the offset of the whole body, relative to that of one joint
_TIME_WARP_PROBABILITY = 2 / 3  # the other clips keep their timing, so that fast detail is still learned


class Perturbation(NamedTuple):
    """The random augmentation parameters of each clip in a batch, which `Preprocessor` applies.

    Attributes:
        start: (N, 1), from 0 to 1: the fraction of the cropped frames that precede the crop.
        span: (N, 1): the crop length as a fraction of the clip length. Above 1, the end poses are repeated.
        jitter: (N, frames): the sampling time of each frame, where 0 to 1 is the frame's own interval.
        matrices: (N, D, D): a linear map of the centred coordinates.
        bone_growth: (N, V): the relative change in length of the bone that ends at each joint.
        mirrored: (N,): whether left and right joints are swapped.
        drift: (N, frames, 3, 2): an affine map of x and y for each frame.
        noise: (N, frames, V, D): an offset for each joint, in bone lengths.
    """

    start: Tensor
    span: Tensor
    jitter: Tensor
    matrices: Tensor
    bone_growth: Tensor | None = None
    mirrored: Tensor | None = None
    drift: Tensor | None = None
    noise: Tensor | None = None

    def to(self, reference: Tensor) -> "Perturbation":
        """Return a copy with the device and dtype of `reference`."""
        return Perturbation._make(
            None if tensor is None else tensor.to(reference, non_blocking=True) for tensor in self
        )


def draw_perturbation(
    rng: np.random.Generator,
    clip_count: int,
    frame_count: int,
    joint_count: int,
    dimensions: int,
    *,
    crop: float,
    rotation: float | tuple[float, float, float],
    stretch: float,
    proportions: float = 0,
    noise: float = 0,
    hold: float = 0,
    tempo: float = 0,
    mirror: bool = False,
    drift: bool = False,
) -> Perturbation:
    """Sample the augmentation of a batch. The keyword arguments are the `Recipe` fields of the same names."""
    # Seeded results depend on the order of these draws.
    matrices = np.eye(dimensions) * rng.uniform(1 - stretch, 1 + stretch, (clip_count, 1, dimensions))
    mirrored = None
    if mirror:
        mirrored = rng.random(clip_count) < 0.5
        matrices[mirrored, 0] *= -1
    _apply_random_rotations(rng, matrices, rotation)

    is_warped = rng.random((clip_count, 1)) < _TIME_WARP_PROBABILITY
    jitter = rng.random((clip_count, frame_count))
    jitter += is_warped * _draw_time_warp(rng, clip_count, frame_count, tempo)
    start = rng.random((clip_count, 1))
    span = rng.uniform(crop, 1 + is_warped * hold)

    bone_growth = rng.uniform(-proportions, proportions, (clip_count, joint_count)) if proportions else None
    camera_drift = _draw_camera_drift(rng, clip_count, frame_count) if drift else None
    joint_noise = None
    if noise:
        joint_noise = noise * _draw_joint_noise(rng, clip_count, frame_count, joint_count, dimensions)
    arrays = (start, span, jitter, matrices, bone_growth, mirrored, camera_drift, joint_noise)
    return Perturbation._make(None if array is None else torch.from_numpy(array) for array in arrays)


def _apply_random_rotations(
    rng: np.random.Generator, matrices: np.ndarray, max_angles: float | tuple[float, float, float]
) -> None:
    """Rotate `matrices` (N, D, D) in place in each coordinate plane, by up to `max_angles` about x, y and z."""
    clip_count, dimensions, _ = matrices.shape
    for first_axis, second_axis in zip(*np.triu_indices(dimensions, 1), strict=True):
        rotation_axis = 3 - first_axis - second_axis
        angle = np.broadcast_to(max_angles, 3)[rotation_axis] * rng.uniform(-1, 1, (clip_count, 1))
        rotated = (matrices[..., first_axis] + 1j * matrices[..., second_axis]) * np.exp(1j * angle)
        matrices[..., first_axis] = rotated.real
        matrices[..., second_axis] = rotated.imag


def _draw_time_warp(rng: np.random.Generator, clip_count: int, frame_count: int, tempo: float) -> np.ndarray:
    """Return the frame offsets (N, frames) of a smoothly varying speed. The first and last offsets are zero."""
    knot_positions = np.linspace(0, _SPEED_KNOT_COUNT - 1, frame_count - 1)
    knot_weights = (1 - np.abs(knot_positions - np.arange(_SPEED_KNOT_COUNT)[:, None])).clip(min=0)
    speeds = np.exp(rng.normal(0, tempo, (clip_count, _SPEED_KNOT_COUNT)) @ knot_weights)
    times = np.pad(speeds.cumsum(1), ((0, 0), (1, 0)))
    return (frame_count - 1) * times / times[:, -1:] - np.arange(frame_count)


def _draw_joint_noise(
    rng: np.random.Generator, clip_count: int, frame_count: int, joint_count: int, dimensions: int
) -> np.ndarray:
    """Return unscaled noise (N, frames, V, D): joint offsets, a body offset and per-frame jitter.

    A joint's offset is constant over the clip, like the difference between two bodies, so that bone lengths
    do not identify the subject.
    """
    joint_offsets = rng.standard_normal((clip_count, 1, joint_count, dimensions), np.float32)
    body_offsets = rng.standard_normal((clip_count, 1, 1, dimensions), np.float32)
    jitter = rng.standard_normal((clip_count, frame_count, joint_count, dimensions), np.float32)
    return joint_offsets + _BODY_OFFSET_SCALE * body_offsets + jitter / 2


def _draw_camera_drift(rng: np.random.Generator, clip_count: int, frame_count: int) -> np.ndarray:
    """Return the affine maps (N, frames, 3, 2) of ST-GCN's moving camera.

    The scale, angle and shift are each interpolated linearly between two random values.
    """

    def draw_ramps(choices: np.ndarray | list[float]) -> np.ndarray:
        start, end = rng.choice(choices, (2, clip_count))
        return np.linspace(start, end, frame_count, axis=1)

    scale = draw_ramps([0.9, 1, 1.1])
    angle = draw_ramps(np.radians([-10, -5, 0, 5, 10]))
    shift_choices = [-0.2, -0.1, 0, 0.1, 0.2]
    shift = draw_ramps(shift_choices) + 1j * draw_ramps(shift_choices)
    scaled_rotation = scale * np.exp(1j * angle)
    rows = np.stack([scaled_rotation, 1j * scaled_rotation, shift], -1)
    return np.stack([rows.real, rows.imag], -1)
