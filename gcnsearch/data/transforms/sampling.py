"""Sampling a fixed number of frames from clips (N, T, M, V, C) that vary in length and have gaps."""

import torch
from torch import Tensor

from gcnsearch.data.transforms.augmentation import Perturbation


def find_visible_range(is_visible: Tensor) -> tuple[Tensor, Tensor]:
    """Return the start (N, 1) and length (N, 1) of the frame range that covers `is_visible` (N, T, ...)."""
    frame_indices = torch.arange(is_visible.shape[1], device=is_visible.device)
    is_occupied = is_visible.flatten(2).any(-1)
    last_frame = (frame_indices * is_occupied).amax(1, keepdim=True)
    first_frame = torch.where(is_occupied, frame_indices, last_frame).amin(1, keepdim=True)
    return first_frame, last_frame - first_frame + 1


def compute_sample_times(
    method: str, lengths: Tensor, sample_count: int, perturbation: Perturbation | None
) -> Tensor:
    """Return the fractional frame indices (N, sample_count) at which to sample clips of `lengths` (N, 1).

    `method` is a value of `PreprocessingConfig.sampling`. Only `pad` returns times past the end of a clip.
    """
    steps = torch.arange(sample_count, dtype=lengths.dtype, device=lengths.device)
    start = 0.0 if perturbation is None else perturbation.start
    span = 1.0 if perturbation is None else perturbation.span
    jitter = 0.5 if perturbation is None else perturbation.jitter

    if method == "resize" and perturbation is None:  # the central 95%, sampled as in bilinear image resizing
        margin = (lengths / 40).floor()
        crop_lengths = lengths - 2 * margin
        times = ((steps + 0.5) * crop_lengths / sample_count - 0.5).clamp(min=0)
        return margin + torch.minimum(times, crop_lengths - 1)
    if method in ("stretch", "resize", "nearest"):
        last_step = sample_count - 1
        positions = (steps + jitter - 0.5).clamp(0, last_step) * span + start * (1 - span) * last_step
        times = positions.clamp(0, last_step) * (lengths - 1) / last_step
        return times.floor() if method == "nearest" else times
    if method == "segments":
        looped_times = ((start * lengths).floor() + steps) % lengths
        segment_times = ((steps + jitter).clamp(min=0) * lengths / sample_count).floor().minimum(lengths - 1)
        return torch.where(lengths < sample_count, looped_times, segment_times)
    times = (start * (lengths - sample_count).clamp(min=0)).floor() + steps
    return times % lengths if method == "loop" else times


def interpolate_keypoints(
    x: Tensor, is_visible: Tensor, times: Tensor, *, fill: bool
) -> tuple[Tensor, Tensor]:
    """Sample each joint at `times`, by linear interpolation between the frames in which it is visible.

    Args:
        x: The keypoints (N, T, M, V, C).
        is_visible: A mask (N, T, M, V) of the joints that have a position.
        times: Fractional frame indices (N, frames).
        fill: Whether a joint that is visible in any frame is valid from its person's first frame to their
            last. Otherwise, a sample is valid only if the joint is visible in frame `floor(time)`.

    Returns:
        The samples (N, frames, M, V, C), which are zero where invalid, and a float mask (N, frames, M, V, 1)
        of the valid ones.
    """
    frame_indices = torch.arange(x.shape[1], device=x.device)
    times = times[..., None, None]
    sample_frames = times.long().clamp(max=x.shape[1] - 1).expand(-1, -1, *is_visible.shape[2:])

    # A joint's visible frames are ranked from 1. `frame_by_rank` maps a rank to its frame; rank 0 is unused.
    ranks = is_visible.cumsum(1)
    visible_counts = ranks[:, -1:]
    frame_by_rank = torch.zeros_like(torch.cat([visible_counts, ranks], 1))
    frame_by_rank = frame_by_rank.scatter(
        1, ranks * is_visible, frame_indices[:, None, None].expand_as(ranks)
    )
    previous_ranks = ranks.gather(1, sample_frames)
    previous_frames = frame_by_rank.gather(1, previous_ranks.clamp(min=1))
    next_frames = frame_by_rank.gather(1, torch.minimum(previous_ranks + 1, visible_counts).clamp(min=1))

    weights = ((times - previous_frames) / (next_frames - previous_frames).clamp(min=1)).clamp(0, 1)[
        ..., None
    ]
    previous_values = _gather_frames(x, previous_frames)
    next_values = _gather_frames(x, next_frames)
    if fill:
        is_valid = (visible_counts > 0) & _is_person_present(is_visible, times)
    else:
        is_valid = (previous_ranks > 0) & (previous_frames == times.long())
    samples = torch.where(is_valid[..., None], previous_values + weights * (next_values - previous_values), 0)
    return samples, is_valid[..., None].to(x.dtype)


def _gather_frames(x: Tensor, frames: Tensor) -> Tensor:
    """Return each joint of `x` (N, T, M, V, C) at its own `frames` (N, frames, M, V)."""
    return x.gather(1, frames[..., None].expand(-1, -1, -1, -1, x.shape[-1]))


def _is_person_present(is_visible: Tensor, times: Tensor) -> Tensor:
    """Return whether `times` (N, frames, 1, 1) are in each person's visible range, as (N, frames, M, 1)."""
    shape = (-1, 1, is_visible.shape[2], 1)
    first_frames, frame_counts = find_visible_range(is_visible.transpose(1, 2).flatten(0, 1))
    first_frames = first_frames.view(shape)
    return (times > first_frames - 1) & (times < first_frames + frame_counts.view(shape))
