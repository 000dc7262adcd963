"""Rotating 3D poses to a canonical orientation."""

import torch
from torch import Tensor

from gcnsearch.data.layout import Layout

# The joint names at the bottom and at the top of the spine. The first entry that a layout has is used.
_SPINE_JOINTS = [
    (["spine_base"], ["spine_middle"]),
    (["hip_centre"], ["spine"]),
    (["left_hip", "right_hip"], ["left_shoulder", "right_shoulder"]),
]


def create_body_weights(layout: Layout) -> Tensor:
    """Return weights (3, V) that map a pose (V, D) to its body centre, spine vector and shoulder vector.

    If `layout` has no named shoulders and spine, the body centre is `layout.centre` and both vectors are zero.
    """
    weights = torch.zeros(3, len(layout))
    for bottom_names, top_names in _SPINE_JOINTS:
        if {*bottom_names, *top_names, "left_shoulder", "right_shoulder"} <= set(layout.joints):
            bottom_joints = [layout.joints.index(name) for name in bottom_names]
            top_joints = [layout.joints.index(name) for name in top_names]
            weights[0, top_joints] = 1 / len(top_joints)
            weights[1, top_joints] = 1 / len(top_joints)
            weights[1, bottom_joints] = -1 / len(bottom_joints)
            weights[2, layout.joints.index("right_shoulder")] = 1
            weights[2, layout.joints.index("left_shoulder")] = -1
            return weights
    weights[0, layout.centre] = 1
    return weights


def compute_alignment(spine: Tensor, shoulders: Tensor) -> Tensor:
    """Return rotations (N, 3, 3) of row vectors that align `spine` (N, 3) with z, then `shoulders` with x."""
    spine_rotation = _compute_rotation_to_axis(spine, 2)
    rotated_shoulders = (shoulders[:, None] @ spine_rotation)[:, 0]
    return spine_rotation @ _compute_rotation_to_axis(rotated_shoulders, 0)


def _compute_rotation_to_axis(vectors: Tensor, axis: int) -> Tensor:
    """Return the shortest rotations (N, 3, 3) from `vectors` (N, 3) to `axis`, by Rodrigues' formula.

    A vector that is parallel or antiparallel to the axis gets the identity.
    """
    identity = torch.eye(3, dtype=vectors.dtype, device=vectors.device)
    target = identity[axis]
    direction = torch.nn.functional.normalize(vectors, dim=1)
    cosine = direction[:, axis, None, None]
    perpendicular = direction * (1 - target)
    sine = perpendicular.square().sum(1).sqrt()[:, None, None]
    skew_matrix = perpendicular[:, :, None] * target - target[:, None] * perpendicular[:, None]
    generator = skew_matrix / sine.clamp(min=1e-12)
    return identity + sine * generator + (1 - cosine) * generator @ generator
