"""Converting clips to the joints and channels that the user or the model requires."""

from dataclasses import replace

import numpy as np

from gcnsearch.data.clip import Channels, Clip, Skeleton
from gcnsearch.data.layout import IMAGE_LAYOUTS, Layout, load_builtin_layouts
from gcnsearch.data.reading.reader import ReadContext
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.option_names import format_option


def select_target_skeleton(actual: Skeleton, context: ReadContext) -> Skeleton:
    """Return the skeleton to convert clips of skeleton `actual` to, or raise `InputError` if that is impossible."""
    requested_channels = context.options.sorted_channels
    expected = context.options.expected
    available_channels = set(actual.channels)
    if expected:
        available_channels.add("s")  # a model that was trained with scores also accepts data without them
    if requested_channels and not set(requested_channels) <= available_channels:
        raise InputError(
            f"has the channels {actual.channels}, not {requested_channels}",
            f"Request a subset of {actual.channels}.",
        )
    selected = Skeleton(actual.layout, requested_channels or actual.channels)
    if expected is None:
        return selected

    drops_depth = actual.layout.name in IMAGE_LAYOUTS and selected.dimensions > expected.dimensions
    has_model_dimensions = selected.dimensions == expected.dimensions or drops_depth
    if not (_has_required_joints(actual.layout, expected.layout) and has_model_dimensions):
        hint = "Use recordings with the model's joints and coordinates, or retrain the architecture on this data."
        if not requested_channels:
            hint += f" To train without depth, import with {format_option('channels', 'xy')}."
        raise InputError(f"has the layout {selected}, but the model takes {expected}", hint)
    if expected.layout.joints != actual.layout.joints or drops_depth:
        context.add_note(f"Converting the data's {selected} to the model's {expected}.")
    return expected


def _has_required_joints(actual: Layout, expected: Layout) -> bool:
    """Return whether the layouts have the same joints, or are both built in and `actual` has a superset."""
    if set(expected.joints) == set(actual.joints):
        return True
    are_builtin = all(layout in load_builtin_layouts().values() for layout in (expected, actual))
    return are_builtin and set(expected.joints) < set(actual.joints)


def sort_coordinates(clip: Clip, source_channels: str | None) -> Clip:
    """Return `clip` with its coordinates in x, y, z order, given their order in the source, such as `yxs`."""
    axes = (source_channels or "").rstrip("s")
    if axes in "xyz" or clip.has_sorted_axes:
        return clip
    indices = [*map(axes.index, sorted(axes)), *range(len(axes), clip.keypoints.shape[-1])]
    return replace(clip, keypoints=clip.keypoints[..., indices], unmasked_digest=None)


def convert_skeleton(clip: Clip, target: Skeleton) -> Clip:
    """Return `clip` with the joints and channels of `target`, a result of `select_target_skeleton`."""
    actual = clip.skeleton
    if actual is None or actual == target:
        return clip
    joint_indices = [actual.layout.joints.index(joint) for joint in target.layout.joints]
    keypoints = _convert_channels(clip.keypoints[:, :, joint_indices], actual.channels, target.channels)
    return replace(clip, keypoints=keypoints, skeleton=target, unmasked_digest=None)


def _convert_channels(values: np.ndarray, actual: Channels, target: Channels) -> np.ndarray:
    """Select the `target` channels. An absent score becomes 1, and a dropped score of 0 makes its joint NaN."""
    if "s" not in actual:
        values = np.concatenate([values, np.ones_like(values[..., :1])], -1)
    elif "s" not in target:
        values = np.where(values[..., -1:] <= 0, np.nan, values)
    channels = actual.rstrip("s") + "s"
    return values[..., [channels.index(channel) for channel in target]]
