"""The batched module that converts raw keypoints to network input, in both training and prediction.

Internally, keypoints are (N, T, M, V, C), and D is the number of coordinate channels. `is_visible` is a boolean
mask (N, T, M, V) of the raw frames, and `mask` is a float mask (N, frames, M, V, 1) of the sampled frames.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gcnsearch.data.clip import Channels, count_dimensions
from gcnsearch.data.layout import Layout
from gcnsearch.data.people import select_people
from gcnsearch.data.splits import TrainingClips
from gcnsearch.data.transforms.alignment import compute_alignment, create_body_weights
from gcnsearch.data.transforms.augmentation import Perturbation
from gcnsearch.data.transforms.sampling import compute_sample_times, find_visible_range, interpolate_keypoints
from gcnsearch.data.transforms.streams import Streams
from gcnsearch.space.preprocessing import PreprocessingConfig

_ORIGIN_SAMPLE_CLIP_COUNT = 64
_MIN_CENTRED_FRACTION = 0.9
_CLIP_AXES = (1, 2, 3)  # frames, people and joints


class Preprocessor(nn.Module):
    """Fills gaps, samples frames, centres, scales, and derives the input streams.

    A joint is missing if it is NaN, has a score of 0, or is exactly zero, which is how pose estimators write
    an undetected joint. A joint or person that is missing in every frame is zero in the output.

    Args:
        layout: The joints of the V axis.
        channels: The values of the C axis.
        person_count: The size of the output's M axis. The most prominent people are kept.
        config: The preprocessing settings.
        inputs: The names of the streams to concatenate; see `Streams`.
        origin: The index of a joint that the data is already centred on, whose zeros are real positions.
    """

    edges: Tensor  # (2, edge count)
    body_weights: Tensor  # (3, V); see `create_body_weights`
    ancestors: Tensor  # (V, V); see `_create_ancestor_matrix`
    is_origin: Tensor  # (V,)
    opposite: Tensor  # (V,): the index of each joint's mirror image

    def __init__(
        self,
        layout: Layout,
        channels: Channels,
        person_count: int,
        config: PreprocessingConfig,
        inputs: Sequence[str] = ("joint",),
        origin: int | None = None,
    ) -> None:
        super().__init__()
        self.person_count = person_count
        self.config = config
        self.dimensions = count_dimensions(channels)
        self.out_channels = (self.dimensions + int(config.confidence)) * len(inputs)
        self.streams = Streams(layout, inputs, self.dimensions)
        mirror_joints = dict(layout.pairs) | {right: left for left, right in layout.pairs}
        buffers = {
            "edges": torch.tensor(sorted(map(sorted, layout.edges))).T.contiguous(),
            "body_weights": create_body_weights(layout),
            "ancestors": _create_ancestor_matrix(layout),
            "is_origin": torch.tensor([joint == origin for joint in range(len(layout))]),
            "opposite": torch.tensor([mirror_joints.get(joint, joint) for joint in range(len(layout))]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def forward(
        self, keypoints: Tensor, lengths: Tensor | None = None, perturbation: Perturbation | None = None
    ) -> Tensor:
        """Map raw `keypoints` (N, C, T, V, M) with `lengths` (N,) to (N, out_channels, frames, V, person_count)."""
        raw = keypoints.permute(0, 2, 4, 3, 1)  # (N, T, M, V, C)
        if raw.shape[2] > self.person_count:
            raw = self._select_people(raw, lengths)
        if perturbation is not None:
            perturbation = perturbation.to(raw)
        is_visible = self._find_visible_joints(raw, lengths)
        samples, mask, first_pose = self._sample_frames(raw, is_visible, perturbation)
        x = samples[..., : self.dimensions]
        scores = samples[..., self.dimensions :]

        transform = self._compute_transform(x, first_pose, perturbation)
        if self.config.scale == "box":
            all_frames = _apply_transform(raw[..., : self.dimensions], transform)
            x = _scale_to_box(_apply_transform(x, transform), all_frames, is_visible) * mask
        else:
            x = (x - self._compute_centre(x, mask, first_pose)) * mask
            x = _apply_transform(x / self._compute_scale(x, mask), transform)
        if self.config.confidence:
            x = torch.cat([x, scores if scores.shape[-1] else mask], -1)
        if perturbation is not None:
            x, mask = self._augment_joints(x, mask, perturbation)

        x = self.streams(x.permute(0, 4, 1, 3, 2), mask.permute(0, 4, 1, 3, 2))
        absent_person_count = self.person_count - x.shape[-1]
        return nn.functional.pad(x, (0, absent_person_count)) if absent_person_count else x

    def _select_people(self, raw: Tensor, lengths: Tensor | None) -> Tensor:
        """Keep the `person_count` most prominent people of each clip."""
        is_visible = self._find_visible_joints(raw, lengths)
        coordinates = torch.where(is_visible[..., None], raw[..., : self.dimensions], torch.nan)
        clips = coordinates.detach().cpu().double().numpy()
        indices = [select_people(clip, self.person_count) for clip in clips]
        return raw.take_along_dim(torch.tensor(indices, device=raw.device)[:, None, :, None, None], 2)

    def _find_visible_joints(self, raw: Tensor, lengths: Tensor | None) -> Tensor:
        """Return a mask (N, T, M, V) of the joints that have a position."""
        l1_norm = raw[..., 0].abs()
        for axis in range(1, self.dimensions):
            l1_norm = l1_norm + raw[..., axis].abs()
        is_visible = (l1_norm > 0) & (l1_norm < torch.inf)
        is_visible = is_visible | (self.is_origin & (l1_norm == 0) & is_visible.any(-1, keepdim=True))
        if raw.shape[-1] > self.dimensions:
            is_visible = is_visible & ~(raw[..., self.dimensions] <= 0)  # a NaN score does not hide a joint
        if lengths is not None:
            is_within_length = torch.arange(raw.shape[1], device=raw.device) < lengths[:, None]
            is_visible = is_visible & is_within_length[..., None, None]
        return is_visible

    def _sample_frames(
        self, raw: Tensor, is_visible: Tensor, perturbation: Perturbation | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the samples (N, frames, M, V, C), their mask, and the first person's first pose (N, V, D)."""
        config = self.config
        first_frame, frame_count = find_visible_range(is_visible)
        times = compute_sample_times(config.sampling, frame_count.to(raw.dtype), config.frames, perturbation)
        # Time 0 is prepended, because the first frame may define the centre and the orientation.
        times = first_frame + nn.functional.pad(times, (1, 0))
        samples, mask = interpolate_keypoints(raw, is_visible, times, fill=config.fill)
        first_pose = samples[:, 0, 0, :, : self.dimensions]
        return samples[:, 1:], mask[:, 1:], first_pose

    def _compute_centre(self, x: Tensor, mask: Tensor, first_pose: Tensor) -> Tensor:
        clip_mean = x.sum(_CLIP_AXES, keepdim=True) / mask.sum(_CLIP_AXES, keepdim=True).clamp(min=1)
        centre_weights = self.body_weights[:1]
        match self.config.centre:
            case "clip":
                return clip_mean
            case "first_frame":
                has_centre = centre_weights @ mask[:, :, 0].amax(1) > 0.99  # all of its joints are visible
                first_centre = centre_weights @ first_pose
                return torch.where(has_centre[:, None, None], first_centre[:, None, None], clip_mean)
            case "each_frame":
                return centre_weights @ x[:, :, :1]
            case "none":
                return x.new_zeros(())
            case point:
                return x.new_tensor([*point, 0][: self.dimensions])

    def _compute_scale(self, x: Tensor, mask: Tensor) -> Tensor:
        scale = self.config.scale
        if scale == "bones":
            return self._compute_mean_bone_length(x, mask)
        if isinstance(scale, str):
            return x.new_ones(())
        return x.new_tensor([*scale, 1][: self.dimensions])

    def _compute_mean_bone_length(self, x: Tensor, mask: Tensor) -> Tensor:
        """Return each clip's mean length (N, 1, 1, 1, 1) of visible bones, or 1 if that is zero."""
        start_joints = self.edges[0]
        end_joints = self.edges[1]
        bone_mask = mask.index_select(3, start_joints) * mask.index_select(3, end_joints)
        bones = x.index_select(3, start_joints) - x.index_select(3, end_joints)
        lengths = bones.square().sum(-1, keepdim=True).sqrt()
        total_length = (lengths * bone_mask).sum(_CLIP_AXES, keepdim=True)
        mean_length = total_length / bone_mask.sum(_CLIP_AXES, keepdim=True).clamp(min=1)
        return torch.where(mean_length > 0, mean_length, 1)

    def _compute_transform(
        self, x: Tensor, first_pose: Tensor, perturbation: Perturbation | None
    ) -> Tensor | None:
        """Return the linear maps (N, D, D) of alignment followed by augmentation, or None if neither applies."""
        augmentation = None if perturbation is None else perturbation.matrices
        if self.config.align == "none" or self.dimensions != 3:
            return augmentation
        reference_pose = first_pose if self.config.align == "first_frame" else x[:, :, 0].mean(1)
        body_vectors = self.body_weights @ reference_pose
        alignment = compute_alignment(spine=body_vectors[:, 1], shoulders=body_vectors[:, 2])
        return alignment if augmentation is None else alignment @ augmentation

    def _augment_joints(self, x: Tensor, mask: Tensor, perturbation: Perturbation) -> tuple[Tensor, Tensor]:
        """Apply bone growth, noise, the left-right swap and camera drift. Return the new `x` and `mask`."""
        joints = x[..., : self.dimensions]
        if perturbation.bone_growth is not None:
            joints = self._resize_bones(joints, mask, perturbation.bone_growth)
        if perturbation.noise is not None:
            bone_length = 1 if self.config.scale == "bones" else self._compute_mean_bone_length(joints, mask)
            joints = joints + bone_length * perturbation.noise[:, :, None] * mask
        x = torch.cat([joints, x[..., self.dimensions :]], -1)
        if perturbation.mirrored is not None:
            is_mirrored = perturbation.mirrored.bool().view(-1, 1, 1, 1, 1)
            x = torch.where(is_mirrored, x.index_select(3, self.opposite), x)
            mask = torch.where(is_mirrored, mask.index_select(3, self.opposite), mask)
        if perturbation.drift is not None:
            # The mask is the homogeneous coordinate, so that missing joints stay at zero.
            xy = torch.cat([x[..., :2], mask], -1) @ perturbation.drift[:, :, None]
            x = torch.cat([xy, x[..., 2:]], -1)
        return x, mask

    def _resize_bones(self, joints: Tensor, mask: Tensor, bone_growth: Tensor) -> Tensor:
        """Scale each bone by 1 + `bone_growth` (N, V), which also moves the joints that descend from it."""
        parents = self.streams.parents
        bones = (joints - joints.index_select(3, parents)) * mask * mask.index_select(3, parents)
        offsets = (self.ancestors * bone_growth[:, None]) @ bones.permute(0, 3, 1, 2, 4).flatten(2)
        offsets = offsets.unflatten(2, (*joints.shape[1:3], -1)).permute(0, 2, 3, 1, 4)
        return joints + offsets * mask


def _create_ancestor_matrix(layout: Layout) -> Tensor:
    """Return a matrix (V, V) whose row for a joint is 1 at the joint and at its ancestors, and 0 elsewhere."""
    ancestors = torch.eye(len(layout))
    for joint in np.argsort(layout.depths):
        ancestors[joint] = ancestors[joint].maximum(ancestors[layout.parents[joint]])
    return ancestors


def _apply_transform(x: Tensor, transform: Tensor | None) -> Tensor:
    return x if transform is None else (x.flatten(1, 3) @ transform).view(x.shape)


def _scale_to_box(x: Tensor, all_frames: Tensor, is_visible: Tensor) -> Tensor:
    """Scale each axis of `x` so that the bounding box of the visible joints in `all_frames` is -1 to 1."""
    low = torch.where(is_visible[..., None], all_frames, torch.inf).amin(_CLIP_AXES, keepdim=True)
    high = torch.where(is_visible[..., None], all_frames, -torch.inf).amax(_CLIP_AXES, keepdim=True)
    return torch.where(high > low, 2 * (x - low) / (high - low) - 1, 0)


def find_origin(clips: TrainingClips) -> int | None:
    """Return the index of the joint that `clips` are centred on, or None.

    That joint is the only one at zero in the first pose of most clips, and those poses have both signs.
    """
    dimensions = count_dimensions(clips.channels)
    rows = np.linspace(0, len(clips) - 1, min(len(clips), _ORIGIN_SAMPLE_CLIP_COUNT)).astype(np.int64)
    first_poses = np.stack([clips.load_batch([row])[0][0, :dimensions, 0, :, 0] for row in rows])  # (N, D, V)
    zero_fractions = (first_poses == 0).all(1).mean(0)
    candidates = np.flatnonzero(zero_fractions > _MIN_CENTRED_FRACTION)
    # A joint that is never detected is zero too, but image coordinates are not negative.
    centred_fraction = np.mean([(pose < 0).any() and (pose > 0).any() for pose in first_poses])
    return int(candidates[0]) if centred_fraction > _MIN_CENTRED_FRACTION and len(candidates) == 1 else None
