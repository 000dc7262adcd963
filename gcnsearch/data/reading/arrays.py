"""Converting keypoint arrays, in files or in memory, to clips."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsearch.data.clip import Clip, Skeleton
from gcnsearch.data.reading.formats.values import to_float_array, to_text_column
from gcnsearch.data.reading.identify import infer_channels, layout_for
from gcnsearch.data.reading.names import parse_split_name
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.data.reading.schema.axes import infer_axes, transpose_clip
from gcnsearch.data.reading.schema.flat import identify_flat_format
from gcnsearch.data.store import create_no_clips_error
from gcnsearch.utils import progress
from gcnsearch.utils.errors import InputError

CHANNEL_SAMPLE_CLIP_COUNT = 32  # the number of leading clips from which the channels are inferred
_MAX_LENGTH_DIGITS = 9


def read_array_clips(
    name: str, keypoints: Any, metadata: Mapping[str, Any], context: ReadContext
) -> Iterator[Clip]:
    """Infer the axis order of `keypoints`, and return its clips lazily.

    Args:
        name: The base name of clips that `metadata` does not name.
        keypoints: A NumPy array, a `StoredArray`, or a list of clips that may differ in length.
        metadata: One value per clip under any of the keys `name`, `label`, `subject`, `split` and `length`.
        context: The read options and notes.
    """
    if isinstance(keypoints, list) or len(keypoints.shape) == 1:  # ragged: each clip has its own shape
        clips = map(to_float_array, keypoints)
        rows = (transpose_clip(clip, infer_axes(clip.shape, context, is_batch=False)) for clip in clips)
        return create_labelled_clips(name, rows, len(keypoints), metadata, context)

    has_several_clips = any(np.size(values) > 1 for values in metadata.values())
    # MoveNet outputs (1, 1, V, C) for each frame.
    has_movenet_shape = len(keypoints.shape) == 5 and keypoints.shape[1:3] == (1, 1)
    if has_movenet_shape and not has_several_clips and not context.options.axes:
        keypoints = np.stack([frame[0, 0] for frame in keypoints])
    axes = infer_axes(keypoints.shape, context, is_batch=True if has_several_clips else None)
    if "N" not in axes:
        keypoints = [keypoints if isinstance(keypoints, np.ndarray) else keypoints.read_all()]
    rows = (transpose_clip(to_float_array(clip), axes) for clip in keypoints)
    return create_labelled_clips(name, rows, len(keypoints), metadata, context)


def create_labelled_clips(
    name: str,
    rows: Iterable[NDArray[Any]],
    clip_count: int,
    metadata: Mapping[str, Any],
    context: ReadContext,
    skeleton: Skeleton | None = None,
) -> Iterator[Clip]:
    """Yield a clip with its `metadata` for each of the `clip_count` arrays in `rows`.

    Each row is (T, M, V, C), or (T, M, F) with flattened poses. Without `skeleton`, it is inferred from the
    first rows. The other arguments are those of `read_array_clips`.
    """
    columns = {key: to_text_column(values, key, clip_count) for key, values in metadata.items()}
    rows = iter(rows)
    first_rows = list(islice(rows, CHANNEL_SAMPLE_CLIP_COUNT))
    unflatten: Callable[[Any], NDArray[Any]] = np.asarray
    if skeleton is None:
        skeleton, unflatten = _infer_skeleton(first_rows, context)
    with progress.track("Reading", clip_count) as advance:
        for index, row in enumerate(chain(first_rows, rows)):
            _require_same_pose_shape(row, first_rows[0])
            fields = {key: column[index] for key, column in columns.items()}
            length = _parse_length(fields.get("length"), len(row))
            default_name = f"{name}_{index}" if clip_count > 1 else name
            yield Clip(
                name=fields.get("name") or default_name,
                keypoints=unflatten(row)[:length, ..., : len(skeleton.channels)],
                label=fields.get("label"),
                subject=fields.get("subject"),
                split=parse_split_name(fields.get("split")),
                skeleton=skeleton,
            )
            advance(1)


def _parse_length(text: str | None, frame_count: int) -> int:
    if not text:
        return frame_count
    if not (text.isdecimal() and len(text) <= _MAX_LENGTH_DIGITS and int(text) <= frame_count):
        raise InputError(
            f"length must be an integer from 0 to the clip's frame count ({frame_count}), got {text}",
            "Give each clip's number of frames before padding.",
        )
    return int(text)


def _infer_skeleton(
    rows: list[NDArray[Any]], context: ReadContext
) -> tuple[Skeleton, Callable[[Any], NDArray[Any]]]:
    """Return the skeleton of `rows`, and a function that reshapes a row to (T, M, V, C)."""
    if not rows:
        raise create_no_clips_error(None, [])
    for row in rows:
        _require_same_pose_shape(row, rows[0])
    poses = np.concatenate([row.reshape(-1, *row.shape[2:]) for row in rows])
    if poses.ndim == 2:
        flat_format = identify_flat_format(poses, context)
        return flat_format.skeleton, flat_format.unflatten
    layout = layout_for(poses.shape[1], context)
    return Skeleton(layout, infer_channels(poses, layout, context)), np.asarray


def _require_same_pose_shape(row: NDArray[Any], first_row: NDArray[Any]) -> None:
    if row.shape[2:] != first_row.shape[2:]:
        raise InputError(
            f"clips have different pose shapes: {first_row.shape[2:]} and {row.shape[2:]}",
            "Give every clip the same joints and channels.",
        )
