"""The synthetic demo dataset: generated people who swing their limbs. No accuracy claim is based on it.

Every limb moves in every class. A class determines which two limbs are synchronized, and whether they are in
phase or in antiphase; those two also tend to have a larger amplitude. A network must therefore relate
distant joints.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Clip
from gcnsearch.data.dataset import Dataset
from gcnsearch.data.layout import Layout, load_layout
from gcnsearch.data.store import Recordings, create_in_memory_dataset

DEMO_NAME = "demo"

_SUBJECT_COUNT = 12
_TEST_SUBJECT_COUNT = 3
_REPETITION_COUNT = 10  # per subject and class
# Each limb has four consecutive joints.
_FIRST_LIMB_JOINTS = {"left arm": 4, "right arm": 8, "left leg": 12, "right leg": 16}
_LIMB_PAIRS = [
    ("left arm", "right arm"),
    ("left leg", "right leg"),
    ("left arm", "right leg"),
    ("right arm", "left leg"),
]
_PHASE_OFFSETS = {"with": 0.0, "against": np.pi}


def generate_demo_dataset() -> Dataset:
    """Return 960 synthetic clips of 8 classes and 12 subjects. The result is deterministic."""
    rng = np.random.default_rng(0)
    layout = load_layout("ucla-20")
    clips: list[Clip] = []
    for subject in range(1, _SUBJECT_COUNT + 1):
        bone_scales = rng.uniform(0.85, 1.15) * rng.uniform(0.92, 1.08, (len(layout), 1))
        for limb_pair, relation, _ in product(_LIMB_PAIRS, _PHASE_OFFSETS, range(_REPETITION_COUNT)):
            poses = _generate_poses(layout, limb_pair, _PHASE_OFFSETS[relation], bone_scales, rng)
            clip = Clip(
                name=f"synthetic_{len(clips):03}",
                keypoints=poses[:, None],
                label=f"{limb_pair[0]} {relation} {limb_pair[1]}",
                subject=str(subject),
                split="test" if subject > _SUBJECT_COUNT - _TEST_SUBJECT_COUNT else "train",
            )
            clips.append(clip)
    dataset = create_in_memory_dataset(Recordings("synthetic demo", layout, "xyz", clips))
    return replace(dataset, synthetic=True)


def _generate_poses(
    layout: Layout,
    limb_pair: tuple[str, str],
    phase_offset: float,
    bone_scales: NDArray[np.float64],
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    """Return the joint positions (T, V, 3) of a clip in which `limb_pair` swings `phase_offset` apart."""
    time = np.linspace(0, 1, rng.integers(24, 65))
    phases = {limb: 2 * np.pi * (rng.uniform(0.8, 1.6) * time + rng.random()) for limb in _FIRST_LIMB_JOINTS}
    phases[limb_pair[1]] = phases[limb_pair[0]] + phase_offset + rng.normal(0, 0.25)

    bones = np.tile(_create_rest_bones() * bone_scales, (len(time), 1, 1))
    for limb, first_joint in _FIRST_LIMB_JOINTS.items():
        amplitude = rng.uniform(0.5, 0.9) if limb in limb_pair else rng.uniform(0.1, 0.6)
        swing_angle = amplitude * np.sin(phases[limb]) + rng.normal(0, 0.15)
        bend_angle = rng.uniform(0, 0.6) * np.abs(swing_angle)
        _rotate_in_place(bones[:, first_joint + 1 : first_joint + 4], swing_angle[:, None], (1, 2))
        _rotate_in_place(bones[:, first_joint + 2 : first_joint + 4], bend_angle[:, None], (1, 2))

    positions = bones.copy()
    for joint in np.argsort(layout.depths)[1:]:
        positions[:, joint] += positions[:, layout.parents[joint]]
    _rotate_in_place(positions, rng.uniform(-0.6, 0.6), (0, 2))
    translation = time[:, None, None] * rng.normal(0, 0.1, 3) + rng.normal(0, 0.5, 3)
    return positions + translation + rng.normal(0, 0.015, positions.shape)


def _create_rest_bones() -> NDArray[np.float64]:
    """Return each ucla-20 joint's offset (V, 3) from its parent, in metres, standing with the arms down."""
    trunk = [(0, -0.25, 0), (0, -0.25, 0), (0, 1.4, 0), (0, 0.2, 0)]
    arm = np.array([(0.18, -0.05, 0), (0.03, -0.28, 0), (0, -0.25, 0), (0, -0.08, 0)])
    leg = np.array([(0.1, -0.05, 0), (0, -0.42, 0), (0, -0.4, 0), (0, -0.03, 0.12)])
    mirror = (-1, 1, 1)
    return np.concatenate([trunk, arm, arm * mirror, leg, leg * mirror])


def _rotate_in_place(
    vectors: NDArray[np.float64], angle: NDArray[np.float64] | float, axes: tuple[int, int]
) -> None:
    """Rotate `vectors` (..., 3) by `angle` radians in the plane of `axes`."""
    rotated = (vectors[..., axes[0]] + 1j * vectors[..., axes[1]]) * np.exp(1j * angle)
    vectors[..., axes[0]] = rotated.real
    vectors[..., axes[1]] = rotated.imag
